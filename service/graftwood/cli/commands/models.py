"""Commands that manage a server's models: listing, promoting, importing and retraining."""

import math
from pathlib import Path
from typing import Any

import click

from graftwood.cli import flags
from graftwood.cli.client import Client, pass_server, path_of
from graftwood.cli.terminal import show_json, show_result, show_table
from graftwood.resources import CanaryJson, ModelJson, VersionJson
from graftwood.trees.options.request import METRICS

reason = click.option("--reason", help="Why, for the history.")


@click.command()
@click.argument("model", required=False)
@pass_server
@flags.as_json
def models(server: Client, model: str | None, as_json: bool) -> None:
    """List a server's models, or the versions of MODEL."""
    items = list(server.items("/models" if model is None else path_of(model, "versions")))
    if as_json:
        show_json(items)
    elif model is None:
        show_table([("MODEL", "ALIASES"), *map(_model_row, items)])
    else:
        heads = "VERSION", "CREATED", "LEAVES", "HELD-OUT ERROR", "ALIASES"
        show_table([heads, *map(_version_row, items)])


def _model_row(model: ModelJson) -> tuple[str, str]:
    canaries = model["canaries"]
    return model["name"], ", ".join(
        f"{alias}={number}" + (f" ({_traffic(canaries[alias])})" if alias in canaries else "")
        for alias, number in model["aliases"].items()
    )


def _version_row(version: VersionJson) -> tuple[object, ...]:
    held_out, error = version["held_out"], "-"
    if held_out and not held_out["optimistic"]:
        imported = " (imported)" if "origin" in version["metrics"] else ""
        error = f"{held_out['error_rate']:.1%}{imported}"
    leaves, aliases = version["size"]["pruned"]["leaves"], ", ".join(version["aliases"])
    return version["version"], str(version["created_at"])[:10], leaves, error, aliases


def _traffic(canary: CanaryJson) -> str:
    return f"{canary['share'] * 100:g}% to version {canary['version']}"


@click.command()
@click.argument("model")
@click.argument("version", type=int)
@flags.alias
@reason
@pass_server
@flags.as_json
def promote(
    server: Client, model: str, version: int, alias: str, reason: str | None, as_json: bool
) -> None:
    """Point an alias, such as production, at a version.

    Callers of the alias are then answered by that version, and any canary ends.
    """
    move = {"version": version, "reason": reason}
    moved = server.call("PUT", path_of(model, "aliases", alias), json=move)
    show_result(moved, as_json, f"{model}@{alias} is now version {version}.")


@click.command()
@click.argument("model")
@flags.alias
@reason
@pass_server
@flags.as_json
def rollback(server: Client, model: str, alias: str, reason: str | None, as_json: bool) -> None:
    """End an alias's canary, or else undo its last promotion."""
    had_canary = alias in server.call("GET", path_of(model))["canaries"]
    path = path_of(model, "aliases", alias, "rollback")
    moved = server.call("POST", path, json={"reason": reason})
    done = f"Ended the canary. {model}@{alias} stays" if had_canary else f"{model}@{alias} is now"
    show_result(moved, as_json, f"{done} version {moved['version']}.")


@click.command()
@click.argument("model")
@click.argument("version", type=int, required=False)
@click.option("--share", type=float, help="How much of the traffic it answers: 0.1 is a tenth.")
@click.option("--end", is_flag=True, help="Give the alias's own version all the traffic again.")
@flags.alias
@reason
@pass_server
@flags.as_json
def canary(
    server: Client,
    model: str,
    version: int | None,
    share: float | None,
    end: bool,
    alias: str,
    reason: str | None,
    as_json: bool,
) -> None:
    """Send a share of an alias's traffic to another version."""
    starts = version is not None and share is not None and not end
    ends = end and version is None and share is None
    if not (starts or ends):
        raise click.UsageError("Give VERSION and --share, or --end alone.")
    if share is not None and not 0 < share <= 1:
        raise click.UsageError("--share must be above 0 and at most 1: 0.1 is a tenth.")
    move = {"canary": None if end else {"version": version, "share": share}, "reason": reason}
    moved = server.call("PUT", path_of(model, "aliases", alias), json=move)
    beside = "with no canary" if end else f"and sends {_traffic(moved['canary'])}"
    show_result(moved, as_json, f"{model}@{alias} is version {moved['version']}, {beside}.")


@click.command("import")
@click.argument("tree", type=flags.FILE)
@click.argument("model")
@click.option("--promote", metavar="ALIAS", help="Point this alias at the new version.")
@pass_server
@flags.as_json
def import_tree(server: Client, tree: Path, model: str, promote: str | None, as_json: bool) -> None:
    """Add a saved tree or a bundle to a server.

    It becomes the next version of MODEL.
    """
    version = server.call(
        "POST",
        path_of(model, "versions"),
        params={"promote": promote} if promote else {},
        content=tree.read_bytes(),
        headers={"Content-Type": "application/json"},
    )
    show_result(version, as_json, f"Imported as {model}@{version['version']}.")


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


COMMANDS = (models, promote, rollback, canary, import_tree, retrain)
