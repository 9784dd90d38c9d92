"""Commands that manage a server's models: listing, promoting, importing and retraining."""

import math
from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags
from graftwood.trees.options.choices import METRICS

# Commands that manage a server's models.

reason = click.option("--reason", help="Why, for the history.")


@click.command()
@click.argument("model", required=False)
@flags.url
@flags.as_json
def models(model: str | None, url: str, as_json: bool) -> None:
    """List a server's models, or the versions of MODEL."""
    from graftwood.cli.work.production import models

    if model is None:
        models.list_models(url, as_json)
    else:
        models.list_versions(url, model, as_json)


@click.command()
@click.argument("model")
@click.argument("version", type=int)
@flags.alias
@reason
@flags.url
@flags.as_json
def promote(
    model: str, version: int, alias: str, reason: str | None, url: str, as_json: bool
) -> None:
    """Point an alias, such as production, at a version.

    Callers of the alias are then answered by that version, and any canary ends.
    """
    from graftwood.cli.work.production.models import set_alias

    set_alias(url, model, alias, {"version": version}, reason, as_json)


@click.command()
@click.argument("model")
@flags.alias
@reason
@flags.url
@flags.as_json
def rollback(model: str, alias: str, reason: str | None, url: str, as_json: bool) -> None:
    """End an alias's canary, or else undo its last promotion."""
    from graftwood.cli.work.production.models import roll_back

    roll_back(url, model, alias, reason, as_json)


@click.command()
@click.argument("model")
@click.argument("version", type=int, required=False)
@click.option("--share", type=float, help="How much of the traffic it answers: 0.1 is a tenth.")
@click.option("--end", is_flag=True, help="Give the alias's own version all the traffic again.")
@flags.alias
@reason
@flags.url
@flags.as_json
def canary(
    model: str,
    version: int | None,
    share: float | None,
    end: bool,
    alias: str,
    reason: str | None,
    url: str,
    as_json: bool,
) -> None:
    """Send a share of an alias's traffic to another version."""
    from graftwood.cli.work.production.models import set_alias

    starts = version is not None and share is not None and not end
    ends = end and version is None and share is None
    if not (starts or ends):
        raise click.UsageError("Give VERSION and --share, or --end alone.")
    if share is not None and not 0 < share <= 1:
        raise click.UsageError("--share must be above 0 and at most 1: 0.1 is a tenth.")
    wanted = None if end else {"version": version, "share": share}
    set_alias(url, model, alias, {"canary": wanted}, reason, as_json)


@click.command("import")
@click.argument("tree", type=flags.FILE)
@click.argument("model")
@click.option("--promote", metavar="ALIAS", help="Point this alias at the new version.")
@flags.url
@flags.as_json
def import_tree(tree: Path, model: str, promote: str | None, url: str, as_json: bool) -> None:
    """Add a saved tree or a bundle to a server.

    It becomes the next version of MODEL.
    """
    from graftwood.cli.work.production.models import import_tree

    import_tree(url, tree, model, promote, as_json)


# `graftwood retrain`: training on new rows, and promoting the result if it is no worse.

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

    from graftwood.cli.work.retrain import Rows, Rule, retrain, show

    rows = Rows(file, dataset, names, dict(reading), test, holdout)
    verdict = retrain(url, model, rows, Rule(**rule))
    show(verdict, as_json)
    if not verdict.no_worse:
        raise click.exceptions.Exit(KEPT)


COMMANDS = (
    models,
    promote,
    rollback,
    canary,
    import_tree,
    retrain,
)
