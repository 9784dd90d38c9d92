"""A comparison's candidates, drawn as score against size."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graftwood.trees.search.results import RankedCandidate
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.wording import method, percent

METRIC_NAMES = {"error": "error", "auc": "AUC", "log_loss": "log loss", "cost": "cost"}


def score_by_size(result: Mapping[str, Any]) -> Plot | None:
    """A dot for each candidate, and a line through those that beat every smaller one."""
    measured = [each for each in result.get("ranking", []) if each["score"] is not None]
    if not measured:
        return None
    metric = result["metric"]
    dots = [_dot(each, metric) for each in reversed(measured)]  # the winner is drawn on top
    best = [_dot(each, metric) for each in result.get("by_size", [])]  # 0.1.0 stored none
    plot = Plot.by_size(dots, f"Cross-validated {METRIC_NAMES[metric]}", [Line(best, "faint")])
    if metric == "error":
        return plot
    return replace(plot, y=_plain_axis(plot.y.title, [dot.y for dot in dots]))


def _dot(candidate: RankedCandidate, metric: str) -> Point:
    score, leaves = candidate["score"] or 0.0, candidate["leaves"] or 1.0
    shown = percent(score) if metric == "error" else f"{score:.3f}"
    label = f"{candidate['rank']}. {method(candidate)}: {shown} with {leaves:,.0f} leaves"
    style = "chosen" if candidate["rank"] == 1 else "near" if candidate["near_best"] else ""
    return Point(leaves, score, label, style)


def _plain_axis(title: str, scores: Sequence[float]) -> Axis:
    """An axis of plain numbers, whose ticks may be less than 1 apart."""
    return replace(Axis.covering(title, scores, is_percent=True), is_percent=False)
