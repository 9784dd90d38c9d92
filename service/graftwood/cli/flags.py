"""Flags that several commands share."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from graftwood.declaration import Field
from graftwood.trees.kernels.constants import MISSING_RULES

Assignments = tuple[tuple[str, Any], ...]
Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Query:
    """A table that is the result of `sql` in the user's database. `name` is for its dataset."""

    url: str = field(repr=False)  # it may hold a password
    sql: str
    name: str

    @property
    def file(self) -> Path | None:
        """The database's file, if it is SQLite's."""
        found = re.match(r"sqlite[+\w]*:///(?:file:)?([^?]+)", self.url)
        return Path(found[1]) if found else None


Table = Path | Query
"""Where a command's rows come from: a file, `STANDARD_INPUT` or a query."""


class _TableFile(click.Path):
    def __init__(self) -> None:
        super().__init__(exists=True, dir_okay=False, allow_dash=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if "://" in str(value):
            self.fail("this is a URL. For a database, give --from URL --query SQL.", param, ctx)
        return super().convert(value, param, ctx)


class Assignment(click.ParamType[tuple[str, Any]]):
    """NAME=VALUE, where the value is JSON if it can be read as that, and else text."""

    name = "NAME=VALUE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, equals, text = value.partition("=")
        if not equals:
            self.fail(f"{value!r} has no '='.", param, ctx)
        if name == "sheet":  # a sheet may be called 2024
            return name, text
        if name == "keep_spellings" and text != "null":  # as text, `no` would count as true
            return name, click.BOOL.convert(text, param, ctx)
        try:
            return name, json.loads(text)
        except ValueError:
            return name, text


def _holdout(_context: click.Context, _flag: object, text: str | None) -> dict[str, Any] | None:
    """The request's `holdout`, from the flag's text."""
    if text is None:
        return None
    if text.startswith("last:") and text.count(":") > 1:
        _, share_text, column = text.split(":", 2)
        return {"column": column, **(_holdout(_context, _flag, f"last:{share_text}") or {})}
    column, is_from, start = text.rpartition(">=")
    if is_from:
        return {"column": column.strip(), "from": start.strip()}
    with suppress(ValueError):
        if 0 < (share := float(text.removeprefix("last:"))) < 1:
            return {"last" if text.startswith("last:") else "fraction": share}
    raise click.BadParameter(
        "give a share between 0 and 1, as in 0.3, last:0.3 or last:0.3:COLUMN, or "
        "'COLUMN>=VALUE' in quotes."
    )


alias = click.option("--alias", default="production", show_default=True, help="The alias to move.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
holdout = click.option(
    "--holdout",
    metavar="ROWS",
    callback=_holdout,
    help="Set rows aside to evaluate on: 0.3 at random, last:0.3 of the file, "
    "last:0.2:opened for the latest by a column, or 'opened>=2024-01-01'.",
)
names = click.option("--names", type=FILE, help="The names file of a C4.5 data file.")
reading = click.option(
    "--read",
    "reading",
    type=Assignment(),
    multiple=True,
    help="How to read FILE, where a guess is wrong: such as separator=';', sheet=2, "
    "date_order=day_first or missing='[\"-999\"]'. Repeat it for more.",
)
optional_url = click.option(
    "--url", metavar="URL", help="Work on this server, with the key in GRAFTWOOD_KEY."
)
url = click.option(
    "--url",
    metavar="URL",
    envvar="GRAFTWOOD_URL",
    default="http://127.0.0.1:8045",
    show_default=True,
    show_envvar=True,
    help="The server. Its key is read from GRAFTWOOD_KEY.",
)


def table(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command FILE, --from, --query, --names and --read. Its `file` is then a `Table`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("file", type=_TableFile(), required=False)
        @click.option(
            "--from",
            "database",
            metavar="URL",
            help="Your database, such as postgresql://USER@HOST/NAME or sqlite:///FILE. "
            "Its password is read from GRAFTWOOD_FROM_PASSWORD.",
        )
        @click.option(
            "--query",
            metavar="SQL",
            help="With --from: a SELECT whose rows take the place of FILE. "
            "For standard input, give - as FILE.",
        )
        @names
        @reading
        @wraps(command)
        def run(database: str | None, **given: Any) -> None:
            queries = {"file": given.pop("query"), "test": given.pop("test_query", None)}
            if bool(database) != any(queries.values()):
                raise click.UsageError("--from and --query go together.")
            if queries["file"] and given["file"]:
                raise click.UsageError("Give FILE or --query, not both.")
            if queries["test"] and given["test"]:
                raise click.UsageError("Give --test or --test-query, not both.")
            for name, label in (("file", "query"), ("test", "test-query")):
                if database and queries[name]:
                    given[name] = Query(database, queries[name], label)
            if given["names"] and queries["file"]:
                raise click.UsageError("--names goes with a C4.5 data file, not with --query.")
            if required and not given["file"]:
                raise click.UsageError("Give FILE, - for standard input, or --from and --query.")
            if given["file"] == given.get("test") == STANDARD_INPUT:
                raise click.UsageError("Only one table can come from standard input.")
            command(**given)

        return run

    return decorate


def test(about: str) -> Callable[[Command], Command]:
    """A second table, for a command that has `table`. Its `test` is then a `Table`."""
    file = click.option("--test", type=_TableFile(), help=about)
    query = click.option("--test-query", metavar="SQL", help="With --from: in place of --test.")
    return lambda command: file(query(command))


def declared(flag: str, field: Field) -> Callable[[Command], Command]:
    """A flag for a declared option. Its value is None unless given, and is checked in training."""
    (kind,), about = field.types, field.description
    if kind is bool:
        return click.option(flag, is_flag=True, default=None, help=about)
    if field.choices:
        return click.option(flag, metavar=f"[{'|'.join(field.choices)}]", help=about)
    if kind in (int, float, str):
        return click.option(flag, type=kind, help=about)
    return click.option(flag, type=json.loads, metavar="JSON", help=about)


def missing(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--missing",
        type=click.Choice(MISSING_RULES),
        help="At a test for which a row has no value: blend every branch, stop there, or follow "
        f"the most common branch. {default}",
    )


def output(about: str) -> Callable[[Command], Command]:
    path = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option("-o", "--output", type=path, help=about, callback=_in_a_folder)


def _in_a_folder(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Refuse a path whose folder is absent, before any training is spent on it."""
    if path and not path.absolute().parent.is_dir():
        raise click.BadParameter(f"There is no folder {str(path.parent)!r}.")
    return path


def refuse_overwrite(output: Path | None, *inputs: Table | None) -> None:
    paths = [each.file if isinstance(each, Query) else each for each in inputs]
    files = [each for each in paths if each and each != STANDARD_INPUT and each.is_file()]
    if output and output.exists() and any(map(output.samefile, files)):
        raise click.UsageError(f"--output would overwrite {str(output)!r}, which is an input.")
