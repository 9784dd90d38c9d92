"""Learning classes: class weights, the compact learner's objective, and training errors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from graftwood.trees.decision import Costs, Decision, parse_decision
from graftwood.trees.evaluation.report import TrainingErrors
from graftwood.trees.growing.compact.bins import Bins
from graftwood.trees.kernels.constants import LOG_LOSS
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Monotonic, class_label, parse_class_weights
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.records import LeafJson
from graftwood.trees.resources import blocks
from graftwood.trees.table import Floats, Ints, Table, are_counts
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.targets.learning import BoosterTask, Learning, Objective
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

MOST_NAMED = 5
MOST_GUIDED_CLASSES = 32
"""A booster grows a tree for each class in every round, so more than this go unguided."""


@dataclass(frozen=True)
class ClassLearning(Learning):
    target: Classes

    answer_noun = "class"
    path_pruner = "ebp"
    is_pessimistic = True

    def weighted_by(self, class_weights: object, table: Table) -> Classes:
        """A class that is not listed, or has no case to balance, weighs 1.

        Listed weights are scaled so that the lightest class weighs 1, unless they are whole.
        """
        given = parse_class_weights(class_weights, self.target.classes)
        if given is None:
            return self.target.plain()
        if isinstance(given, str):
            totals = table.sums()
            even = totals.sum() / np.count_nonzero(totals)
            weights = even / np.where(totals > 0, totals, even)
        else:
            weights = np.array([given.get(name, 1.0) for name in self.target.classes])
            weights = weights if are_counts(weights) else weights / weights.min()
        return replace(self.target, weights=weights).deciding_by(None)

    def objective(self, name: str, decision: object, bins: Bins) -> Objective:
        scale = self.target.weighted_sums(np.ones(len(self.target.classes)))
        scale = scale.astype(np.float32).astype(float)  # rid of the noise in their sums
        rule = parse_decision(decision, self.target.classes)
        return ClassObjective(bins, scale, None if name == "log_loss" else _mistakes(scale, rule))

    def search_rows(self, table: Table) -> tuple[Ints, int, Floats]:
        return table.y, len(self.target.classes), np.empty((len(table), 0))

    @property
    def takes_guidance(self) -> bool:
        return len(self.target.classes) <= MOST_GUIDED_CLASSES

    def booster_task(self, table: Table) -> BoosterTask:
        return BoosterTask("log_loss", table.y)

    def guide(self, table: Table, boosted: Floats) -> Floats:
        return boosted

    def held_out_losses(
        self, tree: Tree, cut_at: Ints, trees: int, table: Table, monitor: Monitor
    ) -> Floats:
        from graftwood.trees.pruning.pruners import errors_by_tree  # it loads the kernels

        sums = errors_by_tree(tree, cut_at, trees, table, monitor)
        return sums.take([0, 1, 1], axis=0)  # a loss of 0 or 1 is its own square

    def monotonic_place(self, rule: Monotonic, types: Mapping[str, str]) -> int:
        rule.check(types, self.target.classes)
        return class_label("growth.monotonic.class", rule.class_name, self.target.classes)

    def describe_value(self, place: int) -> tuple[str, str, str]:
        return repr(self.target.classes[place]), "its rate", ".1%"

    def describe_constant(self, table: Table) -> str | None:
        return f"the class {self.target.classes[table.y[0]]!r}" if table.is_constant else None

    def label_of(self, name: str) -> int:
        return class_label("`class`", name, self.target.classes)

    def training_figures(self, tree: Tree, table: Table | None) -> TrainingErrors:
        if table is None:
            cases, errors = (float(each[tree.is_leaf].sum()) for each in (tree.weight, tree.loss))
        else:
            cases, errors = float(tree.weight[0]), _misclassified(tree, table)
        expected = self.expected_loss(tree)
        return {
            "cases": cases,
            "errors": errors,
            "error_rate": errors / cases,
            "pessimistic_errors": expected,
            "pessimistic_error_rate": expected / cases,
        }

    def leaf_records(self, tree: Tree) -> list[LeafJson]:
        nodes = np.flatnonzero(tree.is_leaf)
        columns = nodes, tree.weight[nodes], tree.loss[nodes], _upper_error_rates(tree)
        return [
            {"node": node, "cases": cases, "errors": errors, "upper_error_rate": rate}
            for node, cases, errors, rate in zip(*(c.tolist() for c in columns), strict=True)
        ]

    def path_figures(self, tree: Tree, loss: float, expected: float) -> dict[str, Any]:
        return {"training_error_rate": loss, "estimated_error_rate": expected}

    def expected_loss(self, tree: Tree) -> float:
        """The pessimistic estimate of its errors."""
        return float(tree.weight[tree.is_leaf] @ _upper_error_rates(tree))

    def warnings(self, tree: Tree) -> list[str]:
        """A warning, with the remedy, if a class has training cases and no leaf."""
        classes = self.target.classes
        answered = np.bincount(tree.label[tree.is_leaf], minlength=len(classes)) > 0
        lost = np.flatnonzero((tree.sums[0] > 0) & ~answered)
        if not len(lost):
            return []
        lost = lost[np.argsort(-tree.sums[0, lost], kind="stable")]
        shares = [
            f"{classes[label]!r} ({100 * tree.values[0, label]:.3g}% of the cases)"
            for label in lost
        ]
        named = listed(shares, MOST_NAMED)
        if len(lost) == 1:
            subject, them = f"class {named} is", "it"
        else:
            subject, them = f"classes {named} are", "them"
        if tree.target.is_weighted:
            remedy = f"give {them} more weight in class_weights, prune less, or change the decision"
        elif len(tree) == 1:
            remedy = 'train with class_weights "balanced", or prune less'
        else:
            remedy = (
                'train with class_weights "balanced", or set a decision: a lower cutoff, or costs'
            )
        return [f"The {subject} never predicted. To find {them}, {remedy}."]


def _misclassified(tree: Tree, table: Table) -> float:
    """Sum the weight of the misclassified cases, a block at a time to save memory."""
    predictor, parts = Predictor(tree), blocks(len(table), tree.target.sum_count)
    labels = np.concatenate([predictor.predict(table.cells[:, rows]).labels for rows in parts])
    return float(table.case_weights()[labels != table.y].sum())


def _upper_error_rates(tree: Tree) -> Floats:
    """float64 (leaves,)."""
    upper_error_rate = cache(tree.estimate.upper_error_rate)  # many leaves have the same counts
    weights, errors = tree.weight[tree.is_leaf].tolist(), tree.loss[tree.is_leaf].tolist()
    return np.array(list(map(upper_error_rate, weights, errors)))


ERRORS_A_LEAF = 2.0
TIE_BREAK = 1e-6
"""The weight of log loss as a tie-break: of trees with equal errors, the purer one wins."""
MOST_ORDERINGS = 8
"""With over two classes, a category's values are sorted by each of this many heaviest classes."""
GUIDED_SHARE = 0.1
"""About how much of the real rows' noise is left in a guide."""
TILT = 0.5
"""With a guide, each class is weighted by one over this power of its share."""
RANKING, CURVE_STEPS = 2.0, 2**14
"""The weight of `_ranking_curve` beside log loss, and how finely it is drawn."""
_TINY = 1e-300


class ClassObjective(Objective):
    """Log loss in nats or, given `mistakes` as float64 (actual, answered), what mistakes cost."""

    kernel_loss = LOG_LOSS

    def __init__(self, bins: Bins, scale: Floats, mistakes: Floats | None) -> None:
        self.curve = np.empty(0)
        self.scale, self._bins, self._mistakes = scale, bins, mistakes
        # Twice a chance saving is chi-squared, with a degree of freedom for each class but one.
        self._noise_a_class = bins.one_row(scale) / 2
        self.noise = self.price = self._noise_a_class * (1 + math.log(bins.starts[-1] + 2))
        if mistakes is not None:
            self.price = ERRORS_A_LEAF * bins.one_row(mistakes.max(axis=1))

    def values(self, sums: Floats) -> Floats:
        return self._bins.target.values(sums)

    def weight(self, sums: Floats) -> Floats:
        return self._bins.target.weight(sums)

    def for_guide(self) -> Objective:
        """In log loss, rare classes count for more, and with two classes so does a good ranking."""
        bins, scale, curve = self._bins, self.scale, self.curve
        if self._mistakes is None:
            totals = bins.target.sums(bins.places, bins.weights) * scale
            tilt = np.where(totals > 0, totals, totals.sum()) ** -TILT
            scale = (scale * tilt * totals.sum() / (totals @ tilt)).astype(np.float32).astype(float)
            if len(scale) == 2:
                curve = RANKING * totals.sum() / bins.weights.sum() * _ranking_curve(bins)
        guided = ClassObjective(bins, scale, self._mistakes)
        guided.curve = curve
        guided.noise, guided.price = GUIDED_SHARE * guided.noise, GUIDED_SHARE * guided.price
        return guided

    def loss(self, sums: Floats) -> Floats:
        weighted = sums * self.scale
        shares = weighted / np.maximum(weighted.sum(axis=-1, keepdims=True), _TINY)
        loss: Floats = -(weighted * np.log(np.maximum(shares, _TINY))).sum(axis=-1)
        if len(self.curve):
            weight = sums.sum(axis=-1)
            places = sums[..., 1] / np.maximum(weight, _TINY) * (len(self.curve) - 1)
            below = np.minimum(places.astype(np.intp), len(self.curve) - 2)
            low, high = self.curve[below], self.curve[below + 1]
            loss = loss + weight * (low + (places - below) * (high - low))
        return loss

    def cost(self, sums: Floats) -> Floats:
        if self._mistakes is None:
            return self.loss(sums)
        cost: Floats = (sums @ self._mistakes).min(axis=-1) + TIE_BREAK * self.loss(sums)
        return cost

    def ranking_cost(self, true: Floats, guide: Floats) -> float:
        """One less the AUC of the leaves' real rates, which are what the tree will answer with."""
        ranks = np.unique(true[:, 1] / true.sum(axis=1), return_inverse=True)[1]
        first, second = (np.bincount(ranks, column) for column in guide.T)
        return float(first @ (second.cumsum() - second / 2) / first.sum() / second.sum())

    def extra_noise(self, sums: Floats) -> float:
        """Each class at a node beyond two adds to it."""
        further = np.maximum(np.count_nonzero(sums, axis=1) - 2, 0)
        return self._noise_a_class * int(further.sum())

    def orderings(self, sums: Floats) -> Ints:
        heaviest, present = np.argsort(-sums * self.scale, kind="stable"), np.count_nonzero(sums)
        return heaviest[: 1 if present <= 2 else min(present, MOST_ORDERINGS)]


def _ranking_curve(bins: Bins) -> Floats:
    """About the AUC that a leaf loses for a unit of its weight, by its share of the second class.

    AUC grows with the mean distance between two rows' scores. So this falls as a share lies further
    from the guide's own scores, and tests gain most where those are crowded.
    """
    weight, scores = bins.weights.sum(), bins.dense[:, 1] / bins.weights
    mean = bins.dense[:, 1].sum() / weight
    places = np.rint(scores * CURVE_STEPS).astype(np.intp)
    below = np.bincount(places, bins.weights, CURVE_STEPS + 1).cumsum() / weight
    distance = np.append(0.0, (2 * below[:-1] - 1).cumsum()) / CURVE_STEPS
    chord = np.linspace(0.0, distance[-1], CURVE_STEPS + 1)  # so that a pure leaf loses nothing
    curve: Floats = (chord - distance) / (2 * mean * (1 - mean))
    return curve


def _mistakes(class_weights: Floats, decision: Decision | None) -> Floats:
    """Build a cost matrix under which the cheapest class is the one that the tree will predict."""
    if isinstance(decision, Costs):
        return decision.matrix
    wrong = 1.0 - np.eye(len(class_weights))
    if decision is None:
        return wrong * class_weights[:, None]
    wrong[decision.label] *= 2 * (1 - decision.cutoff)
    wrong[:, decision.label] *= 2 * decision.cutoff
    return wrong
