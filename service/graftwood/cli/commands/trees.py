"""`graftwood train`, `edit`, `predict` and `export`, on a file or, with --url, on a server."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags
from graftwood.cli.terminal import warn
from graftwood.declaration import fields_of
from graftwood.trees.options.recipe import (
    GROWTH_OPTIONS,
    PRUNING_OPTIONS,
    load_option,
    parse_recipe,
)
from graftwood.trees.options.request import CLASSIFICATION, Folds, TrainingOptions, asks_for_classes

# `graftwood train`: growing a tree in a file or, with --url, on a server.

SHORTHANDS = {
    "task": "task",
    "exposure": "exposure",
    "favourable": "favourable",
    "max_leaves": "max_leaves",
    "algorithm": "growth.algorithm",
    "min_cases": "growth.min_cases",
    "max_depth": "growth.max_depth",
    "subsets": "growth.subsets",
    "objective": "growth.objective",
    "min_rows": "growth.min_rows",
    "round": "growth.round",
    "monotonic": "growth.monotonic",
    "prune": "pruning.method",
    "confidence": "pruning.confidence",
}
"""The options that have a flag of their own. `--set` reaches these and all the others."""

OWN_FLAGS = ("target", "ignore", "holdout", "groups", "folds", "test_dataset", "pruning_dataset")
SETTABLE = [name for name in fields_of(TrainingOptions) if name not in OWN_FLAGS]


def _shorthand_flags(command: flags.Command) -> flags.Command:
    groups = {"": fields_of(TrainingOptions), "growth": GROWTH_OPTIONS, "pruning": PRUNING_OPTIONS}
    for flag, path in reversed(SHORTHANDS.items()):  # Click lists the last one added first
        group, _, name = path.rpartition(".")
        command = flags.declared(f"--{flag.replace('_', '-')}", groups[group][name])(command)
    return command


@click.command()
@flags.table(required=True)
@click.option("--target", help="The column to predict. By default, the last.")
@click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="Leave a column out. Repeat it for more."
)
@_shorthand_flags
@click.option(
    "--set",
    "settings",
    type=flags.Assignment(),
    multiple=True,
    help="Any other option, such as pruning.grafting=false or class_weights=balanced.",
)
@flags.test("Evaluate on this file.")
@flags.holdout
@click.option(
    "--keep-together",
    metavar="COLUMN",
    help="Keep the rows that share a value, such as a customer's id, on one side of every random "
    "holdout and fold. By default, a repeated identifier; --set keep_together=false turns it off.",
)
@click.option(
    "--group",
    multiple=True,
    metavar="COLUMN",
    help="Break the evaluation down by this column's values. Repeat it for more.",
)
@click.option(
    "--protected",
    multiple=True,
    metavar="COLUMN",
    help="Never test this column, and always compare its groups. Repeat it for more.",
)
@click.option(
    "--folds",
    type=int,
    help="Cross-validate in this many folds: 10 by default, or 0 with --test or --holdout.",
)
@flags.output("Save the tree, for `predict`, `export` and `import`.")
@flags.as_json
@flags.optional_url
@click.option("--model", help="With --url: the model that gains a version.")
@click.option("--promote", metavar="ALIAS", help="With --url: point this alias at the version.")
def train(
    file: flags.Table,
    names: Path | None,
    reading: flags.Assignments,
    settings: flags.Assignments,
    test: flags.Table | None,
    holdout: dict[str, Any] | None,
    group: tuple[str, ...],
    folds: int | None,
    output: Path | None,
    as_json: bool,
    url: str | None,
    model: str | None,
    promote: str | None,
    **given: Any,
) -> None:
    """Grow and prune a tree, and print it with its evaluation.

    FILE is a table: CSV, a workbook, Parquet, JSON, ARFF or C4.5 data. No server is needed.
    For a small tree, try `--algorithm compact`.
    """
    if bool(url) != bool(model) or (promote and not url):
        raise click.UsageError("--url and --model go together, and --promote needs both.")
    if test and holdout:
        raise click.UsageError("Give --holdout or --test, not both.")
    flags.refuse_overwrite(output, file, names, test)
    shorthands = [(to, given[flag]) for flag, to in SHORTHANDS.items() if given[flag] is not None]
    if given["keep_together"] is not None:
        shorthands.append(("keep_together", given["keep_together"]))
    if given["protected"]:
        shorthands.append(("protected", list(given["protected"])))
    request = _nest([*shorthands, *settings])
    folds = (0 if test or holdout else 10) if folds is None else folds
    request |= {"target": given["target"], "ignore": given["ignore"], "groups": group}
    request |= {"holdout": holdout, "folds": load_option(Folds, folds or None, "--folds")}
    options = load_option(TrainingOptions, request)
    # A mistake should not wait for the file, or leave a dataset behind. The task is not yet known.
    likely = CLASSIFICATION if asks_for_classes(options) else "regression"
    parse_recipe({"task": likely, **options})

    from graftwood.cli.work.sources import Source, read_options
    from graftwood.cli.work.summary import show_training

    source = Source.of(file, names, dict(reading))
    settled = {*read_options(dict(reading)).types, *given["ignore"], given["target"]}
    if texts := [name for name in source.options.types if name not in settled]:
        listed = ", ".join(map(repr, texts))
        warn([f"Text in the database, so not read as numbers: {listed}. CAST any that are."])
    tested = source.companion(test) if test else None
    if url and model:
        from graftwood.cli.work import remote

        tree, version = remote.train(url, model, source, tested, {**options, "promote": promote})
    else:
        from graftwood.cli.work import local

        tree, version = local.train(source, tested, options)
    show_training(tree, version, output, as_json)


def _nest(settings: list[tuple[str, Any]]) -> dict[str, Any]:
    """A train request from pairs such as ("growth.min_cases", 5)."""
    request: dict[str, Any] = {}
    for name, value in settings:
        group, dot, option = name.partition(".")
        if group not in SETTABLE:
            raise click.UsageError(f"--set takes {', '.join(SETTABLE)}, not {group!r}.")
        if dot and not isinstance(request.setdefault(group, {}), dict):
            raise click.UsageError(f"--set gives both {group} and {name}.")
        if dot:
            request[group][option] = value
        else:
            request[group] = value
    return request


# `graftwood edit`: steering a tree in a file or, with --url, on a server.


@click.command()
@click.argument("tree")
@flags.table(required=False)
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
@click.option("--reason-codes", type=flags.FILE, help="A JSON file of {FEATURE: {code, text}}.")
@click.option("--weight", metavar="COLUMN", help="Without --url: FILE's column of row weights.")
@flags.test("Evaluate on this file.")
@flags.output("Save the edited tree.")
@flags.as_json
@flags.optional_url
@click.option("--note", help="With --url: why it was edited, for the history.")
@click.option("--promote", metavar="ALIAS", help="With --url: point this alias at the version.")
def edit(
    tree: str,
    file: flags.Table | None,
    names: Path | None,
    reading: flags.Assignments,
    listed: Path | None,
    edits: tuple[str, ...],
    decision: str | None,
    reason_codes: Path | None,
    weight: str | None,
    test: flags.Table | None,
    output: Path | None,
    as_json: bool,
    url: str | None,
    **stored: str | None,
) -> None:
    """Change a tree by hand, and count FILE's rows in it.

    TREE is a saved tree or, with --url, MODEL, MODEL@VERSION or MODEL@ALIAS. A server has the
    version's own rows, so it needs FILE only to refit the tree on others.

    An edit's op is split, retest, merge, prune, graft, grow, set_class, set_value or name. Nodes
    are numbered in pre-order from 0, the root; `export --format json` lists them in that order.
    """
    if (url and weight) or (not url and any(stored.values())):
        raise click.UsageError("--note and --promote need --url, and --weight goes without it.")
    if not (url or file) and (listed or edits or test):
        raise click.UsageError("Give FILE, the rows to count in the tree.")
    flags.refuse_overwrite(output, file, names, test, listed, reason_codes)
    first = _json("--edits", listed.read_bytes()) if listed else []
    if not isinstance(first, list):
        raise click.UsageError("--edits must hold a JSON list.")
    request: dict[str, Any] = {"edits": [*first, *(_json("--edit", each) for each in edits)]}
    if decision is not None:
        request["decision"] = _json("--decision", decision)
    if reason_codes:
        request["reason_codes"] = _json("--reason-codes", reason_codes.read_bytes())

    from graftwood.cli.work.sources import Source
    from graftwood.cli.work.summary import show_training

    source = Source.of(file, names, dict(reading)) if file else None
    tested = None
    if test:
        tested = source.companion(test) if source else Source.of(test, names, dict(reading))
    if url:
        from graftwood.cli.work import remote

        edited, version = remote.edit(url, tree, source, tested, request | stored)
    else:
        from graftwood.cli.work import local

        edited, version = local.edit(Path(tree), source, tested, request, weight)
    show_training(edited, version, output, as_json)


def _json(flag: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{flag} must be JSON: {error}.") from None


# `graftwood predict`: answering rows by a tree in a file or, with --url, on a server.


@click.command()
@click.argument("tree")
@flags.table(required=True)
@flags.missing("By default, as the tree says.")
@click.option(
    "--reasons",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Add each row's N strongest reasons.",
)
@click.option(
    "--reasons-for",
    metavar="CLASS",
    help="Give only the reasons that moved a row towards this class: 4, or --reasons.",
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
@click.option(
    "--into",
    metavar="TABLE",
    help="With --from: write the rows and their answers to a new TABLE or SCHEMA.TABLE there.",
)
@click.option("--append", is_flag=True, help="With --into: add to the table if it exists.")
@click.option("--replace", is_flag=True, help="With --into: replace the table if it exists.")
@flags.as_json
@flags.optional_url
def predict(
    tree: str,
    file: flags.Table,
    names: Path | None,
    reading: flags.Assignments,
    missing: str | None,
    reasons: int | None,
    reasons_for: str | None,
    node: bool,
    segment: bool,
    log: bool,
    output: Path | None,
    into: str | None,
    append: bool,
    replace: bool,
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
    if into is not None and (output or not isinstance(file, flags.Query)):
        raise click.UsageError("--into needs --from and --query, and goes without --output.")
    if append + replace > (into is not None):
        raise click.UsageError("--into takes --append or --replace, and they need --into.")
    flags.refuse_overwrite(output, file, names)

    from graftwood.cli.work.predict import answerer, predict_file, predict_into, predict_query
    from graftwood.cli.work.sources import Source, read_options
    from graftwood.output.scores import ExtraColumns

    options = read_options(dict(reading))
    additions = ExtraColumns(reasons, node, segment, reasons_for)
    with answerer(url, tree, missing, additions, log) as answer:
        if not isinstance(file, flags.Query):
            predict_file(answer, Source.of(file, names, dict(reading)), output, as_json)
        elif into is None:
            predict_query(answer, file, options, output, as_json)
        else:
            mode = "append" if append else "replace" if replace else "refuse"
            predict_into(answer, file, options, into, mode, as_json)


# `graftwood export`: another form of a tree in a file or, with --url, on a server.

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
@click.option(
    "--leaves", type=click.IntRange(1), help="For svg: fold a larger tree to this many leaves."
)
@click.option("--class", "class", help="For rules: give the short rules for this class.")
@click.option("--table", help="For sql: the table to read. By default, data.")
@click.option("--schema", help="For sql: the table's schema.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "postgresql", "duckdb"]),
    help="For sql: the database. By default, sqlite.",
)
@click.option(
    "--outputs",
    metavar="LIST",
    help="For sql: what to add, with commas: probabilities or range, node, segment, reasons.",
)
@click.option(
    "--reasons", type=click.IntRange(1, 20), help="For sql: how many reasons. By default, 4."
)
@click.option("--reasons-for", metavar="CLASS", help="For sql: only the reasons for this class.")
@click.option(
    "--columns", metavar="JSON", help="For sql: a JSON object from feature to column's name."
)
@click.option(
    "--cells",
    type=click.Choice(["typed", "text"]),
    help="For sql: take columns as they are, or parse text. A compact tree's are usually typed.",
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
        from graftwood.cli.work import local

        content = local.export(Path(tree), options)
        flags.refuse_overwrite(output, Path(tree))
    if output:
        output.write_bytes(content)
    else:
        click.echo(content, nl=False)


COMMANDS = (
    train,
    edit,
    predict,
    export,
)
