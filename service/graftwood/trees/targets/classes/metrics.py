"""How classes are measured: accuracy, AUC, log loss, confusion matrices and McNemar's test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from graftwood.declaration import Invalid
from graftwood.trees.decision import Costs, Cutoff
from graftwood.trees.evaluation.groups import Sample, ratio_interval
from graftwood.trees.evaluation.metrics import (
    SIGNIFICANCE,
    Evaluator,
    GradedCases,
    Metric,
    RequiredKeys,
    ratio_of,
    wilson_interval,
)
from graftwood.trees.evaluation.proof import NOISE, GroupSums
from graftwood.trees.evaluation.report import (
    ClassFigures,
    ClassLeafFigures,
    ClassPerformance,
    Figures,
    GroupClass,
    GroupFigures,
    LeafFigures,
    PairedTest,
    Report,
    RocPoints,
)
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.predictor import Predictions
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.targets.classes.candidates import default_candidates
from graftwood.trees.targets.classes.cutoffs import (
    CutoffTables,
    calibration,
    cost_matrix,
    gains,
)
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.tree import Tree

EPSILON = float(np.finfo(np.float64).eps)
"""Log loss counts a probability of zero as this, as scikit-learn does."""
MOST_DETAILED = 30
ALL_POINTS, FEWEST_POINTS, MOST_POINTS = 2_000, 11, 101
"""The classes' ROC curves have `ALL_POINTS` points in all, within these bounds for each."""


@dataclass(frozen=True, eq=False)
class Roc:
    """The ROC curve of one class against the rest.

    Point i + 1 predicts the class where its probability reaches `cutoffs[i]`.
    """

    false_positive_rate: Floats
    true_positive_rate: Floats
    cutoffs: Floats

    @classmethod
    def of(cls, probabilities: Floats, positive: Flags, weights: Floats) -> Self:
        levels, level = np.unique(-probabilities, return_inverse=True)
        false, true = (
            np.concatenate(([0.0], np.bincount(level, weights * side).cumsum()))
            for side in (~positive, positive)
        )
        return cls(false / false[-1], true / true[-1], -levels)

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic: the widest gap between the two rates."""
        return float(np.abs(self.true_positive_rate - self.false_positive_rate).max())

    def as_dict(self, most: int = MOST_POINTS) -> RocPoints:
        """The curve as JSON, thinned evenly to at most `most` points. The first has no cutoff."""
        along = self.false_positive_rate + self.true_positive_rate
        kept = np.arange(len(along))
        if len(kept) > most:
            kept = np.unique(np.searchsorted(along, np.linspace(0, 2, most)))
        return {
            "false_positive_rate": self.false_positive_rate[kept].tolist(),
            "true_positive_rate": self.true_positive_rate[kept].tolist(),
            "cutoff": [None, *self.cutoffs[kept[1:] - 1].tolist()],
        }


def roc_of(graded: GradedCases, label: int) -> Roc | None:
    """One class against the rest, or None if either has no case."""
    positive = graded.actual == label
    if positive.all() or not positive.any():
        return None
    return Roc.of(graded.values[:, label], positive, graded.weights)


def error_rate(graded: GradedCases) -> float:
    return graded.mean(graded.actual != graded.answered)


def auc(graded: GradedCases) -> float | None:
    """The area under the ROC curve: a plain mean over the classes that have one."""
    labels = [1] if graded.values.shape[1] == 2 else np.unique(graded.actual).tolist()
    areas = [roc.area for label in labels if (roc := roc_of(graded, label))]
    return float(np.mean(areas)) if areas else None


def log_loss(graded: GradedCases) -> float:
    return graded.mean(-np.log(np.clip(_given_to_truth(graded), EPSILON, 1 - EPSILON)))


def brier(graded: GradedCases) -> float:
    """The mean squared error of the probabilities, halved for two classes as is usual."""
    squares = np.einsum("nk,nk->n", graded.values, graded.values)
    score = max(graded.mean(squares - 2 * _given_to_truth(graded) + 1), 0.0)
    return score / 2 if graded.values.shape[1] == 2 else score


def _given_to_truth(graded: GradedCases) -> Floats:
    return graded.values[np.arange(len(graded.actual)), graded.actual]


def cost(graded: GradedCases) -> float | None:
    """The mean cost of an answer, if the tree decides by costs."""
    if not isinstance(classes_of(graded).decision, Costs):
        return None
    return graded.mean(cost_matrix(graded)[graded.actual, graded.answered])


ACCURACY = Metric(
    "accuracy",
    "accuracy",
    "accuracy",
    lambda graded: 1 - error_rate(graded),
    higher_is_better=True,
    is_share=True,
)
ERROR = Metric("error", "error_rate", "error", error_rate, is_share=True)
AUC = Metric(
    "auc",
    "auc",
    "AUC",
    auc,
    higher_is_better=True,
    undefined="No fold holds two classes",
    worth_doubling=0.005,
)
LOG_LOSS = Metric("log_loss", "log_loss", "log loss", log_loss)
COST = Metric("cost", "cost", "cost", cost, undefined="No candidate has costs")


class ClassEvaluator(Evaluator):
    metrics: ClassVar = {each.name: each for each in (ACCURACY, ERROR, AUC, LOG_LOSS, COST)}
    headline, loss, further = ACCURACY, ERROR, (AUC, LOG_LOSS)
    required = RequiredKeys(
        report=tuple(ClassFigures.__annotations__),
        leaf=tuple(ClassLeafFigures.__annotations__),
        group=("error_rate", "per_class"),
        training=("errors", "pessimistic_errors", "pessimistic_error_rate"),
    )

    @property
    def compared(self) -> list[Metric]:
        return [ERROR, AUC, LOG_LOSS, COST]  # accuracy only mirrors the error

    @property
    def by_size(self) -> list[Metric]:
        return [ERROR, AUC, LOG_LOSS]

    def grade(self, tree: Tree, test: Table, predictions: Predictions | None = None) -> GradedCases:
        """A test table's classes are the tree's, then any that are new to the tree."""
        graded, classes = super().grade(tree, test, predictions), classes_of(test).classes
        if new := len(classes) - graded.values.shape[1]:
            target = replace(classes_of(tree), classes=classes)
            return replace(graded, target=target, values=np.pad(graded.values, ((0, 0), (0, new))))
        return graded

    def losses(self, graded: GradedCases) -> Floats:
        return np.not_equal(graded.actual, graded.answered).astype(float)

    def paired(self, before: Floats, after: Floats, repeats: Ints | None = None) -> PairedTest:
        kinds = (2 * before + after).astype(np.intp)
        counts = np.bincount(kinds, repeats, 4).astype(int).tolist()
        return paired_counts(sum(counts), *counts[:3])

    def figures(self, graded: GradedCases, tree: Tree, cells: Floats | None) -> Figures:
        figures, cutoffs = overall_figures(graded), CutoffTables(graded, tree, cells)
        detailed = set(_commonest_classes(graded)) & set(range(tree.target.sum_count))
        for label, each in enumerate(figures["per_class"]):
            each["gains"] = gains(graded, label) if label in detailed else None
            each["calibration"] = calibration(graded, label) if label in detailed else None
            each["cutoffs"] = cutoffs.of_class(label) if label in detailed else None
        return figures

    def leaf_figures(self, tree: Tree, node: int | None, sums: Floats, rows: float) -> LeafFigures:
        counts, name, rate, interval, training_rate = sums.tolist(), None, None, None, None
        if node is not None:
            label = int(tree.label[node])
            name, (rate, interval) = (
                classes_of(tree).classes[label],
                class_rate(counts, rows, label),
            )
            training_rate = float(tree.values[node, label]) if tree.weight[node] > 0 else None
        return {
            "counts": counts,
            "class": name,
            "rate": rate,
            "interval": interval,
            "training_rate": training_rate,
        }

    def group_figures(self, graded: GradedCases, groups: GroupSums) -> list[GroupFigures]:
        sample, members = Sample(graded.weights, graded.group_ids), groups.members()
        wrong = np.not_equal(graded.actual, graded.answered)
        by_class = [_of_groups(graded, groups, members, x) for x in _commonest_classes(graded)]
        return [
            {
                "error_rate": sample.mean(rows, wrong),
                "error_interval": sample.share(rows, wrong).interval,
                "per_class": per_class,
            }
            for rows, *per_class in zip(members, *by_class, strict=True)
        ]

    def figures_a_group(self, graded: GradedCases) -> int:
        return min(graded.values.shape[1], MOST_DETAILED)

    def check_report(self, report: Report, tree: Tree) -> None:
        super().check_report(report, tree)
        own, classes = classes_of(tree).classes, report["classes"]
        if tuple(classes[: len(own)]) != own:  # test rows may hold classes that it never saw
            raise Invalid("must be the tree's classes, and then any others", "classes")
        if {len(report["confusion"]), *map(len, report["confusion"])} != {len(classes)}:
            raise Invalid("must be a row and a column for each class", "confusion")
        if [each["class"] for each in report["per_class"]] != classes:
            raise Invalid("must be an entry for each class, in order", "per_class")
        # Release 0.1.0 made reports with none of these.
        given = {key in report for key in ("brier", "leaves", "stability", "groups")}
        if len(given | {"ks" in each for each in report["per_class"]}) > 1:
            raise Invalid("must come with leaves, stability, groups and each ks, or none", "brier")
        for at, each in enumerate(report["per_class"]):
            if (roc := each["roc"]) and {
                len(roc["false_positive_rate"]),
                len(roc["true_positive_rate"]),
            } != {len(roc["cutoff"])}:
                raise Invalid("must be three lists of one length", f"per_class[{at}].roc")
        for at, leaf in enumerate(report.get("leaves") or []):
            if len(leaf["counts"]) != len(classes):
                raise Invalid("must be one for each class", f"leaves[{at}].counts")
            if leaf["class"] not in own and (leaf["class"], leaf["node"]) != (None, None):
                raise Invalid("must be one of the tree's classes", f"leaves[{at}].class")
        for at, breakdown in enumerate(report.get("groups", [])):
            named = {each["class"] for group in breakdown["groups"] for each in group["per_class"]}
            if not named <= set(classes):
                raise Invalid("must be of the report's classes", f"groups[{at}]")

    def candidates(self, table: Table, metric: str, shared: Mapping[str, Any]) -> list[Recipe]:
        options = {name: given for name, given in shared.items() if name != "task"}
        return default_candidates(table, metric, **options)


def overall_figures(graded: GradedCases) -> Figures:
    """A report's figures, less the tables that only the commonest classes get."""
    target, weights, error = classes_of(graded), graded.weights, error_rate(graded)
    confusion = target.group_sums(graded.answered, weights, graded.actual, len(target.classes))
    total = float(confusion.sum())
    per_class = [_of_class(graded, confusion, label) for label in range(len(confusion))]
    areas = [each["auc"] for each in per_class if each["auc"] is not None]
    effective = graded.effective_rows(np.not_equal(graded.actual, graded.answered).astype(float))
    return {
        "errors": float(weights[graded.actual != graded.answered].sum()),
        "error_rate": error,
        "accuracy": 1 - error,
        "accuracy_interval": wilson_interval(1 - error, effective),
        "majority_accuracy": float(confusion.sum(axis=1).max()) / total,
        "kappa": _kappa(confusion / total),
        "log_loss": log_loss(graded),
        "brier": brier(graded),
        "auc": float(np.mean(areas)) if areas else None,
        "cost": cost(graded),
        "classes": list(target.classes),
        "confusion": confusion.tolist(),
        "per_class": per_class,
    }


def _of_class(graded: GradedCases, confusion: Floats, label: int) -> ClassPerformance:
    right, actual = confusion[label, label], confusion[label].sum()
    answered, roc = confusion[:, label].sum(), roc_of(graded, label)
    others = graded.actual != label
    rejected = graded.weights[others & (graded.answered != label)].sum()
    points = min(max(ALL_POINTS // len(confusion), FEWEST_POINTS), MOST_POINTS)
    return {
        "class": classes_of(graded).classes[label],
        "cases": float(actual),
        "precision": ratio_of(right, answered),
        "recall": ratio_of(right, actual),
        "specificity": ratio_of(rejected, graded.weights[others].sum()),
        "f1": ratio_of(2 * right, actual + answered),
        "auc": roc.area if roc else None,
        "roc": roc.as_dict(points) if roc else None,
        "ks": roc.ks if roc else None,
    }


def _kappa(shares: Floats) -> float | None:
    mistakes = 1 - np.eye(len(shares))
    by_chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    ratio = ratio_of((shares * mistakes).sum(), (by_chance * mistakes).sum())
    return None if ratio is None else 1 - ratio


def _commonest_classes(graded: GradedCases) -> list[int]:
    """The classes that a report goes into detail on, in their order."""
    cases = graded.target.sums(graded.actual, graded.weights)
    return sorted(np.argsort(-cases, kind="stable")[:MOST_DETAILED].tolist())


def _of_groups(
    graded: GradedCases, groups: GroupSums, members: list[Ints], label: int
) -> list[GroupClass]:
    chosen, positive = graded.answered == label, graded.actual == label
    sample, given = Sample(graded.weights, graded.group_ids), graded.values[:, label]
    highest_rows, passed_over = groups.highest(chosen), ~chosen
    highest = sample.share(highest_rows, chosen)

    def figures(rows: Ints) -> GroupClass:
        share, observed = sample.share(rows, chosen), sample.share(rows, positive)
        false = sample.share(rows[~positive[rows]], chosen)
        missed = sample.share(rows[positive[rows]], passed_over)
        area, is_highest = sample.auc(rows, given, positive), np.array_equal(rows, highest_rows)
        assert share.figure is not None
        return {
            "class": classes_of(graded).classes[label],
            "share": share.figure,
            "share_interval": share.interval,
            "ratio": ratio_of(share.figure, highest.figure or 0.0),
            "ratio_interval": None if is_highest else ratio_interval(share, highest),
            "false_positive_rate": false.figure,
            "false_positive_interval": false.interval,
            "false_negative_rate": missed.figure,
            "false_negative_interval": missed.interval,
            "auc": area.figure,
            "auc_interval": area.interval,
            "predicted": sample.mean(rows, given),
            "observed": observed.figure,
            "observed_interval": observed.interval,
        }

    return list(map(figures, members))


def class_for_groups(report: Report, favourable: str | None, otherwise: str) -> str:
    """The class to compare groups by: the `favourable` one, if they have figures for it."""
    named = {report["classes"][label] for label in detailed_classes(report)}
    return favourable if favourable is not None and favourable in named else otherwise


def class_rate(
    counts: list[float], effective_rows: float, label: int
) -> tuple[float | None, list[float] | None]:
    """A class's rate among a leaf's counts, and its interval, if any row came there."""
    if not (cases := sum(counts)):
        return None, None
    rate = counts[label] / cases
    return rate, wilson_interval(rate, max(effective_rows, NOISE))


def detailed_classes(report: Report) -> list[int]:
    """The classes for which a report has gains, calibration and cutoffs."""
    return [label for label, each in enumerate(report["per_class"]) if each.get("calibration")]


def class_of_interest(tree: Tree, report: Report) -> int:
    """The class of the tree's cutoff, or else the rarer of two, or the commonest of more."""
    target = classes_of(tree)
    labels = detailed_classes(report) or list(range(len(target.classes)))
    if isinstance(target.decision, Cutoff) and target.decision.label in labels:
        return target.decision.label
    choose = min if len(target.classes) == 2 else max
    return choose(labels, key=lambda label: report["per_class"][label]["cases"])


def paired_counts(rows: int, both_right: int, only_from: int, only_to: int) -> PairedTest:
    """McNemar's exact test, given how many rows each side got right."""
    p_value = mcnemar(only_from, only_to)
    return {
        "rows": rows,
        "both_right": both_right,
        "only_from_right": only_from,
        "only_to_right": only_to,
        "better": None if only_from == only_to else "from" if only_from > only_to else "to",
        "p_value": p_value,
        "could_be_chance": p_value >= SIGNIFICANCE,
    }


def mcnemar(wins: int, losses: int) -> float:
    """The chance that a fair coin splits `wins + losses` tosses at least this unevenly."""
    tosses, fewer = wins + losses, min(wins, losses)
    if abs(wins - losses) <= 1:
        return 1.0
    log_ways = math.lgamma(tosses + 1) - math.lgamma(wins + 1) - math.lgamma(losses + 1)
    exactly = math.exp(log_ways - tosses * math.log(2))
    # Each more uneven split's chance, as a share of this one's, so that nothing overflows.
    heads = np.arange(fewer, 0, -1)
    rarer = np.cumprod(heads / (tosses - heads + 1))
    return min(1.0, 2 * exactly * (1 + float(rarer.sum())))
