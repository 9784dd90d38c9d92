"""`graftwood edit`: steering a tree in a file or, with --url, on a server."""

import json
from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags


@click.command()
@click.argument("tree")
@click.argument("file", type=flags.FILE, required=False)
@flags.names
@flags.reading
@click.option("--edits", "listed", type=flags.FILE, help="A file with a JSON list of edits.")
@click.option(
    "--edit",
    "edits",
    multiple=True,
    metavar="JSON",
    help='An edit, such as \'{"op": "prune", "node": 3}\'. These follow any --edits.',
)
@click.option(
    "--decision",
    metavar="JSON",
    help='How rates become a class: such as \'{"class": "bad", "cutoff": 0.2}\' or '
    '\'{"costs": {"bad": 5}}\'. With null, the likeliest class is answered.',
)
@click.option("--weight", metavar="COLUMN", help="Without --url: FILE's column of row weights.")
@click.option("--test", type=flags.FILE, help="Evaluate on this file.")
@flags.output("Save the edited tree.")
@flags.as_json
@flags.optional_url
@click.option("--note", help="With --url: why it was edited, for the history.")
@click.option("--promote", metavar="ALIAS", help="With --url: point this alias at the version.")
def edit(
    tree: str,
    file: Path | None,
    names: Path | None,
    reading: flags.Assignments,
    listed: Path | None,
    edits: tuple[str, ...],
    decision: str | None,
    weight: str | None,
    test: Path | None,
    output: Path | None,
    as_json: bool,
    url: str | None,
    **stored: str | None,
) -> None:
    """Change a tree by hand, and count FILE's rows in it.

    TREE is a saved tree or, with --url, MODEL, MODEL@VERSION or MODEL@ALIAS. A server has the
    version's own rows, so it needs FILE only to refit the tree on others.

    An edit's op is split, retest, merge, prune, graft, grow, set_class or name. Nodes are
    numbered in pre-order from 0, the root; `export --format json` lists them in that order.
    """
    if (url and weight) or (not url and any(stored.values())):
        raise click.UsageError("--note and --promote need --url, and --weight goes without it.")
    if not (url or file) and (listed or edits or test):
        raise click.UsageError("Give FILE, the rows to count in the tree.")
    flags.refuse_overwrite(output, file, names, test, listed)
    first = _json("--edits", listed.read_bytes()) if listed else []
    if not isinstance(first, list):
        raise click.UsageError("--edits must hold a JSON list.")
    request: dict[str, Any] = {"edits": [*first, *(_json("--edit", each) for each in edits)]}
    if decision is not None:
        request["decision"] = _json("--decision", decision)

    from graftwood.cli.work import edit as work
    from graftwood.cli.work.sources import Source
    from graftwood.cli.work.summary import show_training

    source = Source.of(file, names, dict(reading)) if file else None
    tested = None
    if test:
        tested = source.companion(test) if source else Source.of(test, names, dict(reading))
    if url:
        edited, version = work.on_server(url, tree, source, tested, request | stored)
    else:
        edited, version = work.locally(Path(tree), source, tested, request, weight)
    show_training(edited, version, output, as_json)


def _json(flag: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{flag} must be JSON: {error}.") from None


COMMANDS = (edit,)
