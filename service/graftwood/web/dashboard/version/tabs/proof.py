"""The Proof tab: one report's leaves, gains, calibration, cutoffs and groups, for one class.

All but `context` work from a tree and a report alone, so the printed report draws the same.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from flask import request

from graftwood.registry import datasets
from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.evaluation.interest import class_of_interest, detailed_classes
from graftwood.trees.evaluation.proof import ending_weight
from graftwood.trees.evaluation.report import ClassPerformance, LeafPerformance, Report
from graftwood.trees.targets.classes.metrics import class_rate
from graftwood.trees.tree import Tree
from graftwood.web.context import transaction
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.version.subject import VersionPage
from graftwood.web.dashboard.version.tabs.accuracy import measurements
from graftwood.web.dashboard.wording import percent

MOST_EVALUATIONS = 20
QUARTERS = (0, 0.25, 0.5, 0.75, 1)
DIAGONAL = Line([Point(0, 0), Point(1, 1)], "faint")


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
    """What the macros of `proof_parts.html` draw. `plots` are by caption."""

    tree: Tree
    report: Report
    label: int
    figures: ClassPerformance
    leaves: list[LeafProof]
    plots: dict[str, Plot]


def context(subject: VersionPage) -> dict[str, Any]:
    with transaction() as session:
        measured = measurements(session, subject.version, MOST_EVALUATIONS)
        common = {"datasets": datasets.list_datasets(session).items, "measurements": measured}
    if not measured:
        return common
    chosen = next((each for each in measured if each.key == request.args.get("report")), None)
    chosen = chosen or next((each for each in measured if "brier" in each.report), measured[0])
    report = chosen.report
    labels = {report["classes"][label]: label for label in detailed_classes(report)}
    proof = proof_of(subject.tree, report, labels.get(request.args.get("class", "")))
    return common | {"chosen": chosen, "classes": list(labels), "proof": proof}


def proof_of(tree: Tree, report: Report, label: int | None = None) -> Proof | None:
    """A report's proof for a class. It is None for a report of 0.1.0, which lacks the figures."""
    if "brier" not in report:
        return None
    label = class_of_interest(tree, report) if label is None else label
    figures = report["per_class"][label]
    return Proof(
        tree, report, label, figures, leaf_rows(tree, report, label), plots(figures, label)
    )


def leaf_rows(tree: Tree, report: Report, label: int) -> list[LeafProof]:
    """The report's leaves, those with the most of the class in training first."""
    leaves, total = report.get("leaves") or [], float(tree.weight[0])
    shares = ending_weight(tree) / (total or 1.0)
    rest = 1 - sum(shares[leaf["node"]] for leaf in leaves if leaf["node"] is not None)

    def row(leaf: LeafPerformance) -> LeafProof:
        node = leaf["node"]
        rate, interval = class_rate(leaf["counts"], leaf["effective_rows"], label)
        is_known = node is not None and tree.weight[node] > 0 and label < len(tree.classes)
        return LeafProof(
            node=node,
            rule=[] if node is None else conditions(tree, node),
            rows=leaf["rows"],
            share=sum(leaf["counts"]) / report["cases"],
            training_share=float(max(rest, 0) if node is None else shares[node]) if total else None,
            rate=rate,
            interval=interval,
            training_rate=float(tree.probabilities[node, label]) if is_known else None,
        )

    return sorted(map(row, leaves), key=lambda r: (r.node is None, -(r.training_rate or 0)))


def plots(figures: ClassPerformance, label: int) -> dict[str, Plot]:
    """Each plot that a class has the figures for, by its caption."""
    style = class_style(label)
    return _gains(figures, style) | _separation(figures, style) | _calibration(figures, style)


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
    axes = Axis("False positive rate", QUARTERS, True), Axis("True positive rate", QUARTERS, True)
    caption = "KS: the ROC curve's widest gap from chance."
    return {caption: Plot(*axes, lines=[DIAGONAL, Line(curve, style), gap])}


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
