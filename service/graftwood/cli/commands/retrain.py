"""`graftwood retrain`: training on new rows, and promoting the result if it is no worse."""

import math
from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags
from graftwood.trees.options.metrics import METRICS

KEPT = 4
"""The exit code when the new version is worse. 1, 2 and 3 mean failures, as for every command."""
MOST_REASON = 500  # leaves room for the figures that follow it


@click.command()
@click.argument("model")
@click.argument("file", type=flags.FILE, required=False)
@click.option("--dataset", metavar="ID", help="Train on this stored dataset, in place of FILE.")
@flags.names
@flags.reading
@click.option("--test", type=flags.FILE, help="Measure both versions on this file.")
@flags.holdout
@click.option(
    "--metric",
    type=click.Choice(METRICS),
    help="What must be no worse. By default, what the current version was chosen by, "
    "or else cost if it has costs, or else error.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0.0,
    help="How much worse still counts as no worse: 0.01 is one point of error. By default, 0.",
)
@flags.alias
@click.option("--reason", default="", help="Kept in the history, before the figures.")
@click.option("--no-promote", is_flag=True, help="Train and measure, but move nothing.")
@flags.url
@flags.as_json
def retrain(
    model: str,
    file: Path | None,
    dataset: str | None,
    names: Path | None,
    reading: flags.Assignments,
    test: Path | None,
    holdout: dict[str, Any] | None,
    url: str,
    as_json: bool,
    **rule: Any,
) -> None:
    """Train MODEL again, and promote it if it is no worse.

    The new version learns from FILE as the one at --alias did, and both are measured on the same
    rows, which --test or --holdout gives.

    The exit code is 0 if it is no worse, 4 if it is worse, and 1, 2 or 3 if that is not known.
    """
    if bool(file) == bool(dataset):
        raise click.UsageError("Give a FILE to train on or --dataset, but not both.")
    if (test is None) == (holdout is None):
        raise click.UsageError("Give --test or --holdout, but not both.")
    if names and not file:
        raise click.UsageError("--names goes with FILE.")
    if reading and not (file or test):
        raise click.UsageError("--read goes with a file. A stored dataset has been read already.")
    if not math.isfinite(rule["tolerance"]):
        raise click.UsageError("--tolerance must be a finite number.")
    if len(rule["reason"]) > MOST_REASON or not rule["reason"].replace("\n", "").isprintable():
        raise click.UsageError(f"--reason takes up to {MOST_REASON} printable characters.")

    from graftwood.cli.work.retrain.steps import Rows, retrain
    from graftwood.cli.work.retrain.verdict import Rule, show

    rows = Rows(file, dataset, names, dict(reading), test, holdout)
    verdict = retrain(url, model, rows, Rule(**rule))
    show(verdict, as_json)
    if not verdict.no_worse:
        raise click.exceptions.Exit(KEPT)


COMMANDS = (retrain,)
