"""Commands that manage a server's models: to list, promote, import, validate and retrain."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

import click

from graftwood.cli import flags
from graftwood.cli.terminal import printable, show_json, show_result, show_table, warn
from graftwood.cli.work.remote import pass_server, upload
from graftwood.client import Client
from graftwood.client.transport import path_of
from graftwood.resources import CanaryJson, ModelJson, VersionJson
from graftwood.trees.evaluation.report import Bootstrap, Validation
from graftwood.trees.options.request import METRICS

if TYPE_CHECKING:
    from graftwood.trees.evaluation.metrics import Metric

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
        _show_versions(items)


def _model_row(model: ModelJson) -> tuple[str, str]:
    canaries = model["canaries"]
    return model["name"], ", ".join(
        f"{alias}={number}" + (f" ({_traffic(canaries[alias])})" if alias in canaries else "")
        for alias, number in model["aliases"].items()
    )


def _show_versions(versions: list[VersionJson]) -> None:
    from graftwood.trees.evaluation.metrics import DEFAULT_TASK, evaluator_for

    options = versions[0]["options"] if versions else {}  # they share one kind of target
    loss = evaluator_for(options.get("task") or DEFAULT_TASK).loss
    rows = [["VERSION", "CREATED", "LEAVES", f"HELD-OUT {loss.title.upper()}", "ALIASES"]]
    for each in versions:
        held_out, figure = each["held_out"], "-"
        if held_out and not held_out["optimistic"]:
            imported = " (imported)" if "origin" in each["metrics"] else ""
            figure = loss.written(loss.of(held_out)) + imported
        made, leaves = str(each["created_at"])[:10], each["size"]["pruned"]["leaves"]
        rows.append([str(each["version"]), made, str(leaves), figure, ", ".join(each["aliases"])])
    show_table(rows)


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
    moved = server.promote(model, version, alias, reason=reason)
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


@click.command()
@click.argument("model")
@flags.table(required=False)
@click.option("--dataset", metavar="ID", help="Measure on this stored dataset, in place of FILE.")
@pass_server
@flags.as_json
def validate(
    server: Client,
    model: str,
    file: flags.Table | None,
    dataset: str | None,
    names: Path | None,
    reading: flags.Assignments,
    as_json: bool,
) -> None:
    """Say what a tree gives up, and how steady it is.

    MODEL may end in @VERSION or @ALIAS. Its tree is set beside an additive model and a booster, and
    is refitted on 30 resamples. With no FILE, it is measured on its own held-out rows or folds.
    """
    if file and dataset:
        raise click.UsageError("Give a FILE to measure on or --dataset, but not both.")
    if (names or reading) and not file:
        raise click.UsageError("--names and --read go with FILE.")

    from graftwood.cli.work.sources import Source
    from graftwood.trees.document.format import target_of
    from graftwood.trees.evaluation.metrics import evaluator_for

    chosen = server.signature(model)
    if file:
        dataset = upload(server, Source.of(file, names, dict(reading)))
    path = path_of(chosen["model"], "versions", chosen["version"], "validate")
    found = cast(Validation, server.submit(path, {"dataset": dataset}, "Validating")["result"])
    warn(found["warnings"])
    if as_json:
        show_json(found)
    else:
        click.echo(f"{chosen['model']}@{chosen['version']}, {_measured_on(found)}:")
        evaluator = evaluator_for(target_of(chosen).task)
        _show_yardsticks(found, evaluator.compared)
        _show_bootstrap(found["bootstrap"], evaluator.otherwise)


def _measured_on(found: Validation) -> str:
    rows = f"{found['rows']:,} {'held-out ' if found['held_out'] else ''}rows"
    where = printable(found["dataset_name"] or "its dataset")
    folds = f", in {found['folds']} folds" if found["folds"] else ""
    return f"on {rows} of {where}{folds}{' (which may flatter it)' if found['optimistic'] else ''}"


def _show_yardsticks(found: Validation, metrics: "list[Metric]") -> None:
    sides = found["yardsticks"]
    rows = [["", "TREE", "ADDITIVE", "DIFFERENCE (95%)", "BOOSTING", "DIFFERENCE (95%)"]]
    for metric in metrics:
        if (own := metric.of(sides["tree"])) is None:
            continue
        rows.append(row := [metric.heading, metric.written(own)])
        for side in (sides["additive"], sides["boosting"]):
            gap = side["differences"].get(metric.key)
            ends = " to ".join(map(metric.signed, gap["interval"] or ())) if gap else ""
            text = metric.signed(gap["difference"]) if gap else "-"
            row += [metric.written(metric.of(side)), f"{text} ({ends})" if ends else text]
    show_table(rows)


def _show_bootstrap(found: Bootstrap, by_how_much: str) -> None:
    click.echo(
        f"\nRefitted on {found['refits']} resamples, it answers {found['changed']:.1%} of the rows "
        f"otherwise{by_how_much}. Two refits differ on {found['between_refits']:.1%}.\n"
    )
    uses = [
        (each["feature"], "yes" if each["tested"] else "no", f"{each['used']:.0%}")
        for each in found["features"]
        if each["tested"] or each["used"]
    ]
    show_table([("FEATURE", "IN THE TREE", "IN REFITS"), *uses])
    spreads = [
        (
            each["node"],
            each["feature"],
            _threshold(each["threshold"]),
            f"{each['found']:.0%}",
            f"{_threshold(each['low'])} to {_threshold(each['high'])}" if each["found"] else "-",
        )
        for each in found["thresholds"]
    ]
    if spreads:
        click.echo()
        show_table([("NODE", "FEATURE", "THRESHOLD", "IN REFITS", "MIDDLE 80%"), *spreads])


def _threshold(value: float | str | None) -> str:
    return f"{value:.10g}" if isinstance(value, int | float) else value or "-"


KEPT = 4
"""The exit code when the new version is worse. 1, 2 and 3 mean failures, as for every command."""
MOST_REASON = 500  # as the job takes, but checked before any upload


@click.command()
@click.argument("model")
@flags.table(required=False)
@click.option("--dataset", metavar="ID", help="Train on this stored dataset, in place of FILE.")
@flags.test("Measure both versions on this file.")
@flags.holdout
@click.option(
    "--metric",
    type=click.Choice(METRICS),
    help="What must be no worse. By default, what the current version was chosen by, "
    "or else cost if it has costs, or else error, rmse or deviance.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    default=0.0,
    help="How much worse still counts as no worse, over all runs together: 0.01 is one point of "
    "error. By default, 0.",
)
@flags.alias
@click.option("--reason", default="", help="Kept in the history, before the figures.")
@click.option("--no-promote", is_flag=True, help="Train and measure, but move nothing.")
@pass_server
@flags.as_json
def retrain(
    server: Client,
    model: str,
    file: flags.Table | None,
    dataset: str | None,
    names: Path | None,
    reading: flags.Assignments,
    test: flags.Table | None,
    holdout: dict[str, Any] | None,
    no_promote: bool,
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

    from graftwood.cli.work.retrain import show
    from graftwood.cli.work.sources import Source, as_file

    first = file or test
    source, given = Source.of(first, names, dict(reading)) if first else None, dict(reading)
    if source:
        given["names"] = source.names
    if source and isinstance(first, flags.Query):  # the version's types come before the database's
        own = {each["name"] for each in server.signature(f"{model}@{rule['alias']}")["features"]}
        types = {name: kind for name, kind in source.options.types.items() if name not in own}
        given["types"] = types | (given.get("types") or {})
    if source and file:
        rows, tested = source.path, as_file(test)[0] if test else None
    else:
        rows = server.call("GET", f"/datasets/{quote(str(dataset), safe='')}")
        tested = source.path if source else None
    rule |= {"holdout": holdout, "promote": not no_promote}
    verdict = server.retrain(model, rows, test=tested, reading=given, **rule)
    show(verdict, as_json)
    if not verdict["no_worse"]:
        raise click.exceptions.Exit(KEPT)


COMMANDS = (models, promote, rollback, canary, import_tree, validate, retrain)
