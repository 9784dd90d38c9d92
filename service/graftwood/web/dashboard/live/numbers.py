"""The leaves of a numeric tree on live rows: what each predicted, against what came."""

from collections.abc import Sequence
from statistics import NormalDist

from graftwood.log.live.figures import IntervalSide, LiveLeaf
from graftwood.trees.evaluation.metrics import LEVEL
from graftwood.trees.tree import Tree
from graftwood.trees.wording import amount
from graftwood.web.dashboard.live.classes import FALSE_ALARMS, LeafRow, describe_leaf
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point

FEWEST_JUDGED = 30
"""With fewer outcomes, a skewed amount makes a leaf's interval too narrow to judge it by."""


def numeric_leaves(leaves: Sequence[LiveLeaf], tree: Tree | None) -> list[LeafRow]:
    """The table of leaves: first those that are clearly off, and then the busiest."""
    judged = sum(leaf["rows_with_outcome"] >= FEWEST_JUDGED for leaf in leaves)
    rows = [describe_leaf(leaf, _side(leaf, judged), tree) for leaf in leaves]
    return sorted(rows, key=lambda row: (not row.standing, -row.figures["rows_with_outcome"]))


def _side(leaf: LiveLeaf, judged: int) -> IntervalSide:
    """Where the outcomes lie against the prediction, if beyond chance among `judged` leaves."""
    predicted, actual, ends = leaf["predicted"], leaf["actual"], leaf["actual_interval"]
    if leaf["rows_with_outcome"] < FEWEST_JUDGED or predicted is None or actual is None or not ends:
        return None
    quantile = NormalDist().inv_cdf
    wider = quantile(FALSE_ALARMS / judged) / quantile((1 - LEVEL) / 2)  # Bonferroni's correction
    slack = 1e-9 * abs(predicted)
    if predicted + slack < actual - wider * (actual - ends[0]):
        return "above"
    return "below" if predicted - slack > actual + wider * (ends[1] - actual) else None


def predicted_against_actual(leaves: Sequence[LeafRow], fewest: int) -> Plot | None:
    """A plot of the leaves that have at least `fewest` outcomes."""
    dots, lines = [], []
    for leaf in reversed(leaves):  # so that those that are off are drawn on top
        each, style = leaf.figures, "short" if leaf.standing else "main"
        predicted, actual, ends = each["predicted"], each["actual"], each["actual_interval"]
        if each["rows_with_outcome"] < fewest or predicted is None or actual is None or not ends:
            continue
        name = "Blends" if each["node"] is None else f"Node {each['node']}"
        text = f"{name}: predicted {amount(predicted)}, actual {amount(actual)}"
        dots.append(Point(predicted, actual, text, style))
        lines.append(Line([Point(predicted, end) for end in ends], f"{style} thin"))
    if not dots:
        return None
    every = [each for line in lines for point in line.points for each in (point.x, point.y)]
    x, y = (Axis.of_amounts(title, every) for title in ("Predicted", "Actual"))
    diagonal = Line([Point(end, end) for end in (x.ticks[0], x.ticks[-1])], "faint")
    return Plot(x, y, dots, [diagonal, *lines])
