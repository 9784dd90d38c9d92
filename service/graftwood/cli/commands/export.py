"""`graftwood export`: another form of a tree in a file or, with --url, on a server."""

import sys
from pathlib import Path

import click

from graftwood.cli import flags

TREE_FORMATS = ("text", "rules", "json", "svg", "dot", "sql", "python", "pmml", "onnx")
FORMATS = (*TREE_FORMATS, "report", "bundle")


@click.command()
@click.argument("tree")
@click.option(
    "--format",
    default="text",
    show_default=True,
    type=click.Choice(FORMATS),
    help="A report is one HTML file for readers, and a bundle is for `import` on another server.",
)
@click.option("--table", help="For sql: the table to read. By default, data.")
@click.option("--schema", help="For sql: the table's schema.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "postgresql", "duckdb"]),
    help="For sql: the database. By default, sqlite.",
)
@click.option(
    "--outputs",
    type=click.Choice(["probabilities"]),
    help="For sql: add a column with each class's probability.",
)
@click.option("--prefix", help="For sql: text to put before the name of each added column.")
@flags.missing("For rules, sql, python, pmml and onnx. By default, as the tree does.")
@flags.output("Write to this file instead of printing.")
@flags.optional_url
def export(tree: str, output: Path | None, url: str | None, **given: str | None) -> None:
    """Write a tree in another tool's form.

    TREE is a saved tree or, with --url, MODEL, MODEL@VERSION or MODEL@ALIAS. The formats
    report and bundle need --url.
    """
    options = {name: value for name, value in given.items() if value is not None}
    if options["format"] == "onnx" and not output and sys.stdout.isatty():
        raise click.UsageError("An ONNX model is binary: name a file with --output.")
    if url:
        from graftwood.cli.work import remote

        content = remote.export(url, tree, options)
    else:
        from graftwood.cli.work.export import export_saved

        content = export_saved(Path(tree), options)
        flags.refuse_overwrite(output, Path(tree))
    if output:
        output.write_bytes(content)
    else:
        click.echo(content, nl=False)


COMMANDS = (export,)
