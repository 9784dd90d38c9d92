"""What only the pages of a tree of classes show. The macros in `templates/classification` call it.

All of it works from a tree and a report alone, so the printed report draws the same as the tabs.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.decision import Cutoff
from graftwood.trees.evaluation.proof import ending_weight
from graftwood.trees.evaluation.report import ClassPerformance, LeafPerformance, Report
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.table import Floats
from graftwood.trees.targets.classes.metrics import (
    class_for_groups,
    class_of_interest,
    class_rate,
    detailed_classes,
)
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.tree import Tree
from graftwood.trees.wording import percent_beside, whole_percent
from graftwood.versions.training.advice import rare_among
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.wording import count, figure, percent

MOST_CURVES, MOST_CONFUSIONS = 7, 5
QUARTERS = (0, 0.25, 0.5, 0.75, 1)
DIAGONAL = Line([Point(0, 0), Point(1, 1)], "faint")
ROC_AXES = Axis("False positive rate", QUARTERS, True), Axis("True positive rate", QUARTERS, True)
# In widths of a digit at 8 points: the page, less the matrix's row heads, and a cell's padding.
MATRIX_DIGITS, PADDING_DIGITS = 82, 1.5

# Nodes and answers.


def why_answer(tree: Tree, answer: Mapping[str, Any]) -> str | None:
    """`why_class`, for a prediction as the API gives it."""
    classes = classes_of(tree).classes
    probabilities = np.array([answer["probabilities"][name] for name in classes])
    return why_class(tree, classes.index(answer["class"]), probabilities)


def why_class(tree: Tree, label: int, probabilities: Floats) -> str | None:
    """A sentence on what chose the class `label`, or None if it is simply the likeliest."""
    target = classes_of(tree)
    likeliest, decision = int(probabilities.argmax()), target.decision
    if probabilities[label] >= probabilities[likeliest] - TIE:
        return None
    answer, other = f"“{target.classes[label]}”", f"“{target.classes[likeliest]}”"
    opening = f"{other} is likelier, at {percent(probabilities[likeliest])}, but"
    if decision is None or target.disagrees(probabilities[None], np.array([label]))[0]:
        return f"{opening} the tree is set to answer {answer} here."
    if isinstance(decision, Cutoff):
        cutoff = f"this version's cutoff of {whole_percent(decision.cutoff)}"
        if decision.label == label:
            share = percent_beside(probabilities[label], decision.cutoff, 1)
            return f"{opening} {answer}, at {share}, reaches {cutoff}."
        share = percent_beside(probabilities[likeliest], decision.cutoff, 1)
        return f"{other} is likelier, at {share}, but that falls short of {cutoff}."
    costs = probabilities @ decision.matrix
    basis = "class weights" if decision == target.deciding_by(None).decision else "costs"
    return (
        f"{opening} by this version's {basis}, answering {answer} is expected to cost "
        f"{figure(costs[label])}, against {figure(costs[likeliest])} for {other}."
    )


def focus_class(tree: Tree) -> int | None:
    """The class whose rate every node shows: that of the cutoff, or the rarer of two."""
    if isinstance(decision := classes_of(tree).decision, Cutoff):
        return decision.label
    return int(np.argmin(tree.sums[0])) if tree.target.sum_count == 2 else None


def leaf_rate(leaf: LeafPerformance, label: int) -> tuple[float | None, list[float] | None]:
    """A class's rate at a leaf of a report, and its interval."""
    return class_rate(leaf["counts"], leaf["effective_rows"], label)


# A report's mistakes.


class Confusion(NamedTuple):
    """One kind of mistake. `share` is of the actual class's cases."""

    actual: int
    answered: int
    cases: float
    share: float


def confusions(report: Report) -> list[Confusion]:
    """The commonest mistakes, the commonest first."""
    mistakes = (
        Confusion(actual, answered, cases, cases / sum(row))
        for actual, row in enumerate(report["confusion"])
        for answered, cases in enumerate(row)
        if cases and answered != actual
    )
    return heapq.nlargest(MOST_CONFUSIONS, mistakes, key=lambda each: (each.cases, each.share))


def matrix_parts(report: Report) -> list[range]:
    """The columns of a confusion matrix, in runs that each fit across a page."""
    classes = len(report["classes"])
    digits = max(len(str(classes)), *(len(count(x)) for row in report["confusion"] for x in row))
    parts = math.ceil(classes / max(MATRIX_DIGITS // (digits + PADDING_DIGITS), 1))
    width = math.ceil(classes / parts)
    return [range(start, min(start + width, classes)) for start in range(0, classes, width)]


def roc_plot(report: Report) -> tuple[Plot, list[int]]:
    """A plot of ROC curves, and the classes in it: the commonest, if there are many."""
    curved = [label for label, each in enumerate(report["per_class"]) if each["roc"]]
    labels = sorted(heapq.nlargest(MOST_CURVES, curved, lambda c: report["per_class"][c]["cases"]))
    lines = [DIAGONAL]
    for label in labels:
        roc = report["per_class"][label]["roc"]
        assert roc is not None
        points = map(Point, roc["false_positive_rate"], roc["true_positive_rate"])
        lines.append(Line(list(points), class_style(label)))
    return Plot(*ROC_AXES, lines=lines), labels


# A report's proof for one class: its leaves, gains, separation and calibration.


class LeafProof(NamedTuple):
    """A leaf's share of the cases and its rate of one class, in a report and in training."""

    node: int | None
    rule: list[Condition]
    rows: float
    share: float
    training_share: float | None
    rate: float | None
    interval: list[float] | None
    training_rate: float | None

    @property
    def differs(self) -> bool:
        """Whether training's rate lies outside the interval."""
        if self.interval is None or self.training_rate is None:
            return False
        return not self.interval[0] <= self.training_rate <= self.interval[1]


@dataclass(frozen=True)
class Proof:
    """What the macros of `proof.html` draw. `plots` are by caption."""

    tree: Tree
    report: Report
    classes: list[str]  # those that may be chosen
    figures: ClassPerformance
    leaves: list[LeafProof]
    plots: dict[str, Plot]

    @property
    def own_cutoff(self) -> float | None:
        """The version's own cutoff, if it is for the class that is shown."""
        target = classes_of(self.tree)
        if isinstance(own := target.decision, Cutoff):
            return own.cutoff if target.classes[own.label] == self.figures["class"] else None
        return None

    @property
    def costs(self) -> str:
        """Which costs the table of cutoffs goes by."""
        costs = classes_of(self.tree).costs_in_words()
        if self.report["cost"] is None or not costs:
            return "every mistake costs 1"
        return f"the version's own costs apply: {costs}"

    def group_class(self, favourable: str | None) -> str:
        return class_for_groups(self.report, favourable, self.figures["class"])


def proof_of(tree: Tree, report: Report, query: Mapping[str, str]) -> Proof | None:
    """A report's proof for a class. It is None for a report of 0.1.0, which lacks the figures."""
    if "brier" not in report:
        return None
    labels = {report["classes"][label]: label for label in detailed_classes(report)}
    label = labels.get(query.get("class", ""), class_of_interest(tree, report))
    figures, style = report["per_class"][label], class_style(label)
    plots = _gains(figures, style) | _separation(figures, style) | _calibration(figures, style)
    return Proof(tree, report, list(labels), figures, _leaves(tree, report, label), plots)


def _leaves(tree: Tree, report: Report, label: int) -> list[LeafProof]:
    """The report's leaves, those with the most of the class in training first."""
    leaves, total = report.get("leaves") or [], float(tree.weight[0])
    shares = ending_weight(tree) / (total or 1.0)
    rest = 1 - sum(shares[leaf["node"]] for leaf in leaves if leaf["node"] is not None)

    def row(leaf: LeafPerformance) -> LeafProof:
        node = leaf["node"]
        rate, interval = leaf_rate(leaf, label)
        is_known = node is not None and tree.weight[node] > 0 and label < tree.target.sum_count
        return LeafProof(
            node=node,
            rule=[] if node is None else conditions(tree, node),
            rows=leaf["rows"],
            share=sum(leaf["counts"]) / report["cases"],
            training_share=float(max(rest, 0) if node is None else shares[node]) if total else None,
            rate=rate,
            interval=interval,
            training_rate=float(tree.values[node, label]) if is_known else None,
        )

    return sorted(map(row, leaves), key=lambda r: (r.node is None, -(r.training_rate or 0)))


def _gains(figures: ClassPerformance, style: str) -> dict[str, Plot]:
    if not (gains := figures.get("gains")):
        return {}
    taken = Axis("Share of cases, likeliest first", QUARTERS, True)
    captured = [Point(0, 0), *(Point(each["share"], each["captured"]) for each in gains)]
    lifts = [Point(each["share"], each["lift"]) for each in gains]
    return {
        "Gains: how much of the class is found. Dashed is chance.": Plot(
            taken, Axis("Share found", QUARTERS, True), lines=[DIAGONAL, Line(captured, style)]
        ),
        "Lift: how many times better than chance.": Plot(
            taken,
            Axis.covering("Lift", [0, *(point.y for point in lifts)]),
            lines=[Line([Point(0, 1), Point(1, 1)], "faint"), Line(lifts, style)],
        ),
    }


def _separation(figures: ClassPerformance, style: str) -> dict[str, Plot]:
    if not (roc := figures["roc"]):
        return {}
    false, true = roc["false_positive_rate"], roc["true_positive_rate"]
    curve = list(map(Point, false, true))
    widest = max(curve, key=lambda point: abs(point.y - point.x))
    gap = Line([Point(widest.x, widest.x), widest], "main")
    caption = "KS: the ROC curve's widest gap from chance."
    return {caption: Plot(*ROC_AXES, lines=[DIAGONAL, Line(curve, style), gap])}


def _calibration(figures: ClassPerformance, style: str) -> dict[str, Plot]:
    if not (bins := figures.get("calibration")):
        return {}
    dots, lines = [], [DIAGONAL]
    for each in bins:
        given, had = each["predicted"], each["observed"]
        text = f"{each['rows']:,} given {percent(given)} had {percent(had)}"
        dots.append(Point(given, had, text, style))
        lines.append(Line([Point(given, end) for end in each["interval"]], style))
    axes = Axis("Probability given", QUARTERS, True), Axis("Rate observed", QUARTERS, True)
    return {"Calibration, with 95% intervals. Dashed is perfect.": Plot(*axes, dots, lines)}


def rare_class(tree: Tree, report: Report) -> ClassPerformance | None:
    """The figures of the largest rare class, which accuracy says little of."""
    if not (rare := rare_among(tree.sums[0])):
        return None
    found = report["per_class"][rare[0]]
    return None if found["recall"] is None else found
