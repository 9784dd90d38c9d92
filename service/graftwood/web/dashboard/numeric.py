"""What only the pages of a tree of amounts or of rates show. `templates/numbers` calls it.

All of it works from a tree and a report alone, so the printed report draws the same as the tabs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.evaluation.report import LeafPerformance, NumericPart, Report
from graftwood.trees.targets.numbers.target import Numeric
from graftwood.trees.tree import Tree
from graftwood.trees.wording import amount
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.wording import NONE

QUARTERS = (0, 0.25, 0.5, 0.75, 1)
STYLE = class_style(0)


def written(tree: Tree, value: float | None) -> str:
    """A value of the tree's target, with as many digits as its leaves need."""
    assert isinstance(tree.shown, Numeric)
    return NONE if value is None else tree.shown.amount(value)


def total(value: float | None) -> str:
    """A sum of events or of exposure, with all its whole digits."""
    if value is None:
        return NONE
    return f"{value:,.0f}" if value >= 1000 else amount(value)


def differs(part: NumericPart) -> bool:
    """Whether the prediction lies outside the interval of what happened."""
    interval, predicted = part["actual_interval"], part["predicted"]
    if interval is None or predicted is None:
        return False
    slack = 1e-9 * abs(predicted)  # equal values have an interval of no width
    return not interval[0] - slack <= predicted <= interval[1] + slack


class LeafProof(NamedTuple):
    rule: list[Condition]
    figures: LeafPerformance


@dataclass(frozen=True)
class Proof:
    """What the macros of `proof.html` draw. `plots` are by caption."""

    report: Report
    leaves: list[LeafProof]
    plots: dict[str, Plot]


def proof_of(tree: Tree, report: Report, query: Mapping[str, str]) -> Proof:
    leaves = sorted(report.get("leaves") or [], key=_highest_first)
    rules = [[] if each["node"] is None else conditions(tree, each["node"]) for each in leaves]
    listed = [each for each in leaves if each["node"] is not None]
    by = "leaf" if listed else "band of predictions"
    caption = f"Actual against predicted for each {by}, with 95% intervals. Dashed is perfect."
    plots = {caption: actual_by_predicted(tree, listed or report["bands"])}
    if curve := report.get("lorenz"):
        points = list(map(Point, curve["exposure"], curve["events"]))
        x = Axis("Share of exposure, lowest rate first", QUARTERS, True)
        lines = [Line([Point(0, 0), Point(1, 1)], "faint"), Line(points, STYLE)]
        caption = "Lorenz curve. The further below the dashes, the better it tells risks apart."
        plots[caption] = Plot(x, Axis("Share of events", QUARTERS, True), lines=lines)
    return Proof(report, list(map(LeafProof, rules, leaves)), plots)


def _highest_first(leaf: LeafPerformance) -> tuple[bool, float]:
    return leaf["node"] is None, -(leaf["predicted"] or 0.0)


def actual_by_predicted(tree: Tree, parts: Sequence[NumericPart]) -> Plot:
    """A dot for each part that any row came to. Both axes have one scale."""
    dots, intervals = [], []
    for part in parts:
        if (x := part["predicted"]) is not None and (y := part["actual"]) is not None:
            dots.append(
                Point(x, y, f"{written(tree, x)} predicted, {written(tree, y)} actual", STYLE)
            )
            intervals.append((x, part["actual_interval"] or []))
    seen = [each for dot in dots for each in (dot.x, dot.y)] or [0.0]
    # A leaf of a few rows has a vast interval, which runs off the plot to leave the rest room.
    reach = (max(seen) - min(seen)) / 4 or abs(seen[0])
    near = min(seen) - reach, max(seen) + reach
    seen += [end for _, ends in intervals for end in ends if near[0] <= end <= near[1]]
    x_axis, y_axis = Axis.of_amounts("Predicted", seen), Axis.of_amounts("Actual", seen)
    least, most = y_axis.ticks[0], y_axis.ticks[-1]
    lines = [
        Line([Point(x, min(max(end, least), most)) for end in ends], STYLE) for x, ends in intervals
    ]
    diagonal = Line([Point(least, least), Point(most, most)], "faint")
    return Plot(x_axis, y_axis, dots, [diagonal, *lines])
