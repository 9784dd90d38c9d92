"""`graftwood train`: growing a tree in a file or, with --url, on a server."""

from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags
from graftwood.trees.options.budget import MAX_LEAVES
from graftwood.trees.options.growth import GROWTH_OPTIONS
from graftwood.trees.options.pruning import PRUNING_OPTIONS

SHORTHANDS = {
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

SETTABLE = ("growth", "pruning", "weight", "class_weights", "decision", "seed", "max_leaves")


def _shorthand_flags(command: flags.Command) -> flags.Command:
    groups = {"growth": GROWTH_OPTIONS, "pruning": PRUNING_OPTIONS}
    for flag, path in reversed(SHORTHANDS.items()):  # Click lists the last one added first
        group, name = path.split(".")
        command = flags.declared(f"--{flag.replace('_', '-')}", groups[group][name])(command)
    return command


@click.command()
@click.argument("file", type=flags.FILE)
@flags.names
@flags.reading
@click.option("--target", help="The column to predict. By default, the last.")
@click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="Leave a column out. Repeat it for more."
)
@flags.declared("--max-leaves", MAX_LEAVES)
@_shorthand_flags
@click.option(
    "--set",
    "settings",
    type=flags.Assignment(),
    multiple=True,
    help="Any other option, such as pruning.grafting=false or class_weights=balanced.",
)
@click.option("--test", type=flags.FILE, help="Evaluate on this file.")
@flags.holdout
@click.option(
    "--group",
    multiple=True,
    metavar="COLUMN",
    help="Break the evaluation down by this column's values. Repeat it for more.",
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
    file: Path,
    names: Path | None,
    reading: flags.Assignments,
    settings: flags.Assignments,
    test: Path | None,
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
    if given["max_leaves"] is not None:
        shorthands.append(("max_leaves", given["max_leaves"]))
    request = _nest([*shorthands, *settings])
    folds = (0 if test or holdout else 10) if folds is None else folds
    request |= {"target": given["target"], "ignore": list(given["ignore"]), "folds": folds or None}
    if holdout:
        request["holdout"] = holdout
    if group:
        request["groups"] = list(group)

    from graftwood.cli.work.sources import Source
    from graftwood.cli.work.summary import show_training

    source = Source.of(file, names, dict(reading))
    if url and model:
        from graftwood.cli.work import remote

        tree, version = remote.train(url, model, source, test, request | {"promote": promote})
    else:
        from graftwood.cli.work import local

        tree, version = local.train(source, test, request)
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


COMMANDS = (train,)
