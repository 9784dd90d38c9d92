"""What a command is given: tables, from files, standard input or queries, and saved trees."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import click
import orjson

from graftwood.cli.flags import STANDARD_INPUT, Query, Table
from graftwood.cli.terminal import warn
from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import AskedType, Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.schemas import load
from graftwood.settings import Settings
from graftwood.trees.document.validate import import_warnings, read_untrusted
from graftwood.trees.tree import Tree


@dataclass(frozen=True)
class Source:
    """A table's file, and how to read it. `names` is a C4.5 names file."""

    path: Path
    names: Path | None
    options: ReadOptions

    @classmethod
    def of(cls, table: Table, names: Path | None, reading: dict[str, Any]) -> Self:
        """A C4.5 data file finds its names file beside it, as it does in C4.5."""
        options = read_options(reading)
        path, types = as_file(table)
        beside = path.with_suffix(".names")
        if path.suffix in (".data", ".test") and "format" not in reading and beside.is_file():
            names = names or beside
        return cls(path, names, replace(options, types={**types, **options.types}))

    def companion(self, table: Table) -> Self:
        """The source for a test file. It shares these options if it is the same kind of file."""
        path, types = as_file(table)
        is_alike = path.suffix == self.path.suffix or (self.names and path.suffix == ".test")
        options = replace(self.options if is_alike else ReadOptions(), types=types)
        return type(self)(path, self.names if is_alike else None, options)

    def read(self) -> tuple[Grid, ReadOptions]:
        return read_grid(self.path, self.path.name, self.names, self.options, limits())


def read_options(reading: dict[str, Any]) -> ReadOptions:
    return load(ReadOptions, reading, whole="flag --read")


def as_file(table: Table) -> tuple[Path, dict[str, AskedType]]:
    """The table's file, and the reading option `types` for what only its database knows."""
    if isinstance(table, Query):
        from graftwood.cli.work.queries import save

        path = scratch_folder() / f"{table.name}.parquet"
        return path, save(table, path)
    if table != STANDARD_INPUT:
        return table, {}
    path, allowed = scratch_folder() / "standard-input", limits()
    with path.open("wb") as file:
        while chunk := sys.stdin.buffer.read(1 << 20):
            allowed.check("upload_bytes", file.tell() + len(chunk), "Standard input")
            file.write(chunk)
    return path, {}


def scratch_folder() -> Path:
    """A private folder that is removed when the command ends."""
    folder = TemporaryDirectory(prefix="graftwood-table-")
    return Path(click.get_current_context().with_resource(folder))


def limits() -> Limits:
    return Settings.from_environment().limits


def load_tree(path: Path) -> Tree:
    if not path.is_file():
        detail = f"There is no file {str(path)!r}. For a model on a server, give --url."
        raise InputError("invalid_tree", detail)
    try:
        document = orjson.loads(path.read_bytes())
    except orjson.JSONDecodeError as error:
        raise InputError("invalid_tree", f"{str(path)!r} is not a saved tree: {error}.") from None
    tree = read_untrusted(document)
    warn(import_warnings(document, tree))
    return tree
