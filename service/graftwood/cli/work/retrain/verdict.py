"""Whether a new version is no worse than the current one, on the same test rows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import click

from graftwood.cli.terminal import show_json, show_table
from graftwood.errors import InputError
from graftwood.ingest.wording import counted
from graftwood.registry.contents import Assessment

TITLES = {"error": "error", "auc": "AUC", "log_loss": "log loss", "cost": "cost"}


@dataclass(frozen=True)
class Rule:
    """When an alias moves. With no `metric`, the current version's own is used."""

    alias: str
    metric: str | None
    tolerance: float
    reason: str
    no_promote: bool


@dataclass(frozen=True)
class Measured:
    """A version's figures on the test rows. `held_out` is None if that is not known."""

    version: int
    leaves: int
    held_out: bool | None
    figures: dict[str, float | None]  # by metric


@dataclass(frozen=True)
class Verdict:
    """What `--json` prints. `summary` is the comparison in a sentence."""

    model: str
    alias: str
    metric: str
    rows: int
    old: Measured
    new: Measured
    no_worse: bool
    summary: str
    promoted: bool = False


def measured(version: Mapping[str, Any], report: Assessment, metric: str) -> Measured:
    figures = {
        "error": report["error_rate"],
        "auc": report["auc"],
        "log_loss": report["log_loss"],
        "cost": report["cost"],
    }
    if figures[metric] is None:
        need = "a decision with costs" if metric == "cost" else "test rows of at least two classes"
        detail = f"Version {version['version']} has no {TITLES[metric]}, which needs {need}."
        raise InputError("invalid_option", detail)
    held_out = None if report.get("overlap") is None else report["held_out"]
    return Measured(version["version"], version["size"]["pruned"]["leaves"], held_out, figures)


def check_same_rows(old: Measured, new: Measured, before: int, after: int) -> None:
    if before != after:
        raise InputError(
            "rows_differ",
            f"Version {old.version} reads {counted(before, 'test row')} and version {new.version} "
            f"reads {after:,}, so they cannot be compared. Nothing was promoted.",
        )


def judge(
    model: str, rule: Rule, metric: str, report: Assessment, old: Measured, new: Measured
) -> Verdict:
    """`report` is the new version's."""
    rows = report["rows"]
    before, after = old.figures[metric], new.figures[metric]
    assert before is not None
    assert after is not None
    loss = before - after if metric == "auc" else after - before
    no_worse = loss <= rule.tolerance or math.isclose(loss, rule.tolerance, abs_tol=1e-12)
    winner = new if no_worse else old
    # Rows that a version learned from flatter it, so a loss on them stands but a win does not.
    # Tests that both versions share flatter both.
    is_shared = no_worse and report.get("held_out_from_regrowth")
    if winner.held_out is False and not is_shared:
        raise InputError(
            "not_held_out",
            f"Version {winner.version} learned from these test rows, so its figures on them prove "
            "nothing. Nothing was promoted. Test on rows that are new to both versions.",
        )
    finding = "no worse than" if no_worse else "worse than"
    allowing = f", allowing {rule.tolerance:g}" if rule.tolerance else ""
    summary = (
        f"Version {new.version} is {finding} version {old.version}{allowing}: {TITLES[metric]} "
        f"{_figure(new, metric)} against {_figure(old, metric)} on {counted(rows, 'test row')}."
    )
    return Verdict(model, rule.alias, metric, rows, old, new, no_worse, summary)


def show(verdict: Verdict, as_json: bool) -> None:
    if as_json:
        return show_json(asdict(verdict))
    sides = verdict.old, verdict.new
    metrics = [name for name in TITLES if all(each.figures[name] is not None for each in sides)]
    heads = ["VERSION", "LEAVES", *(TITLES[name].upper() for name in metrics)]
    lines = [
        [each.version, each.leaves, *(_figure(each, name) for name in metrics)] for each in sides
    ]
    show_table([heads, *lines])
    where = f"{verdict.model}@{verdict.alias}"
    if verdict.promoted:
        return click.echo(f"{verdict.summary}\nPromoted: {where} is version {verdict.new.version}.")
    return click.echo(f"{verdict.summary}\nKept: {where} is still version {verdict.old.version}.")


def _figure(side: Measured, metric: str) -> str:
    return format(side.figures[metric], ".2%" if metric == "error" else ".4f")
