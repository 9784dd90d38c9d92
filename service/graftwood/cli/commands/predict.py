"""`graftwood predict`: answering rows by a tree in a file or, with --url, on a server."""

from pathlib import Path

import click

from graftwood.cli import flags


@click.command()
@click.argument("tree")
@click.argument("file", type=flags.FILE)
@flags.names
@flags.reading
@flags.missing("By default, as the tree says.")
@click.option(
    "--reasons",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Add each row's N strongest reasons.",
)
@click.option("--node", is_flag=True, help="Add the number of the node that decided.")
@click.option(
    "--segment", is_flag=True, help="Add the name that an edit gave to the row's segment."
)
@click.option(
    "--log",
    is_flag=True,
    help="With --url, log the answers even if the version is not production's.",
)
@flags.output("Write a .csv, .xlsx or .parquet file instead of printing CSV.")
@flags.as_json
@flags.optional_url
def predict(
    tree: str,
    file: Path,
    names: Path | None,
    reading: flags.Assignments,
    missing: str | None,
    reasons: int | None,
    node: bool,
    segment: bool,
    log: bool,
    output: Path | None,
    as_json: bool,
    url: str | None,
) -> None:
    """Print FILE's rows with a class for each.

    TREE is a saved tree or, with --url, MODEL, MODEL@VERSION or MODEL@ALIAS.
    """
    if output and (as_json or output.suffix.lower() not in (".csv", ".xlsx", ".parquet")):
        raise click.UsageError("--output must end in .csv, .xlsx or .parquet, with no --json.")
    if log and not url:
        raise click.UsageError("--log needs --url, since only a server has a log.")
    flags.refuse_overwrite(output, file, names)

    from graftwood.cli.work.predict import predict
    from graftwood.cli.work.sources import Source
    from graftwood.output.scores import Additions

    source = Source.of(file, names, dict(reading))
    predict(url, tree, source, missing, Additions(reasons, node, segment), output, as_json, log)


COMMANDS = (predict,)
