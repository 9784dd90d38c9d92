"""Explaining a split: each feature's best test at a node, and the target along it."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

import numpy as np

from graftwood.declaration import Option
from graftwood.errors import NotFoundError
from graftwood.trees.conditions import ABOVE_ALL, Condition
from graftwood.trees.counting import cases_at
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.recipe import Growth, Recipe
from graftwood.trees.table import Feature, Floats, Ints, Table
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree

OUTCOMES = {
    "won": "The best test won.",
    "edited": "A person made this node as it is.",
    "kept": "The rows here have changed since this test was chosen, and another would now win.",
    "grafted": "This test won among fewer cases, lower down, and a graft moved it here.",
    "searched": "Another test gains more here by itself, but this one makes the better tree.",
    "few_rows": "There are fewer than twice min_rows rows.",
    "no_room": "A test was possible, but its leaf would not pay or is better spent elsewhere.",
    "one_class": "All the cases have one class.",
    "one_value": "All the cases have one value.",
    "few_cases": "There are fewer than twice min_cases cases.",
    "no_winner": "No feature offers a test that the rules allow.",
    "max_depth": "The node is at max_depth.",
    "min_gain": "The best test gains less than min_gain.",
    "removed": "A test was possible, but it did not pay: it was collapsed or pruned.",
}


class SplitExplanation(TypedDict):
    node: int
    criterion: str
    cases: float
    counts: Annotated[list[float], Option("The target's sums over those cases.")]
    class_weighted: bool
    impurity: float
    feature: Annotated[str | None, Option("The one tested; null at a leaf.")]
    best: Annotated[str | None, Option("The best feature on these cases.")]
    mean_gain: float | None
    outcome: str
    detail: Annotated[str, Option("Why the node is what it is.")]
    features: Annotated[
        list[SplitCandidate], Option("Each one's best test, and any rule that excluded it.")
    ]


class SplitJson(SplitExplanation):
    stage: str


def explain_split(tree: Tree, node: int, table: Table, recipe: Recipe) -> SplitExplanation:
    """Say why a node has its test, or none, by asking the recipe's learner again.

    `table` holds the cases that the tree was grown on. The figures include any class weights.
    """
    if not 0 <= node < len(tree):
        detail = f"The tree has no node {node}; its nodes are 0 to {len(tree) - 1}."
        raise NotFoundError("node_not_found", detail)
    growth, cases = recipe.growth, cases_at(tree, node, table)
    survey = _survey(cases, table.weighted(tree.target), growth)
    target, sums, outcome = tree.target, cases.sums()[None], _outcome(tree, node, growth, survey)
    weight = float(target.weight(sums)[0])
    return {
        "node": node,
        "criterion": growth.criterion,
        "cases": weight,
        "counts": sums[0].tolist(),
        "class_weighted": target.is_weighted,
        "impurity": float(target.impurity(sums, growth.criterion)[0]) / (weight or 1.0),
        "feature": None if tree.is_leaf[node] else tree.features[tree.feature[node]].name,
        "best": survey.best.feature if survey.best else None,
        "mean_gain": survey.mean_gain,
        "outcome": outcome,
        "detail": OUTCOMES[outcome],
        "features": list(survey.candidates),
    }


def _survey(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    from graftwood.trees.growing.learners import survey_splits  # late, since it loads the kernels

    return survey_splits(cases, table, growth)


def _outcome(tree: Tree, node: int, growth: Growth, survey: SplitSurvey) -> str:
    if node in tree.edited:
        return "edited"
    if survey.unsplittable:
        return survey.unsplittable
    from graftwood.trees.growing.learners import LEARNERS

    searches = LEARNERS[growth.algorithm].searches
    if not tree.is_leaf[node]:
        is_best = survey.best and survey.best.feature == tree.features[tree.feature[node]].name
        if tree.edited and not (is_best or searches or tree.grafted[node]):
            return "kept"
        return "grafted" if tree.grafted[node] else "won" if is_best or not searches else "searched"
    if survey.best is None:
        return "no_winner"
    if growth.max_depth is not None and tree.depth[node] >= growth.max_depth:
        return "max_depth"
    if searches:
        return "no_room"
    gain = survey.best.gain
    return "min_gain" if gain is not None and gain < growth.min_gain - TIE else "removed"


# For the editor: the tests that a person could put at a node, and the target along a feature.

BINS = 10


@dataclass(frozen=True)
class Band:
    """The cases in one range of a feature, or with one value. No `condition` means missing."""

    condition: Condition | None
    cases: float
    sums: Floats


def rank_tests(cases: Table, table: Table, growth: Growth) -> list[SplitCandidate]:
    """Every feature's best test of the `cases` at a node, the learner's own choice first.

    Both tables have any class weights multiplied in. Features with no test come last.
    """
    survey = _survey(cases, table, growth)
    candidates = survey.candidates or [
        SplitCandidate(feature.name, known=0.0) for feature in cases.features
    ]

    def place(candidate: SplitCandidate) -> tuple[bool, bool, float]:
        return (
            candidate != survey.best,
            candidate.excluded is not None,
            -(merit(candidate, growth) or 0.0),
        )

    return sorted(candidates, key=place)


def merit(candidate: SplitCandidate, growth: Growth) -> float | None:
    """The figure by which the learner compares tests; higher is better."""
    return candidate.gain_ratio if growth.criterion == "gain_ratio" else candidate.gain


def bands(cases: Table, index: int, target: Target, threshold: float | None = None) -> list[Band]:
    """A tree's true sums along one feature, with missing values last. No band is empty.

    An ordered feature is binned at its quantiles, and at `threshold`.
    """
    feature, cells, weights = cases.features[index], cases.cells[index], cases.case_weights()
    known = ~np.isnan(cells)
    if feature.type == "categorical":
        found, places = _by_value(feature, cells[known])
    else:
        found, places = _by_range(feature, cells[known], weights[known], threshold)
    band_of = np.full(len(cases), len(found))
    band_of[known] = places
    sums = target.true_sums(target.group_sums(cases.y, weights, band_of, len(found) + 1))
    every = map(Band, [*found, None], target.weight(sums).tolist(), sums)
    return [band for band in every if band.cases]


def _by_value(feature: Feature, cells: Floats) -> tuple[list[Condition], Ints]:
    codes, places = np.unique(cells.astype(np.intp), return_inverse=True)
    return [Condition(feature, values=(feature.values[code],)) for code in codes], places


def _by_range(
    feature: Feature, cells: Floats, weights: Floats, threshold: float | None
) -> tuple[list[Condition], Ints]:
    edges = np.unique(cells)
    if len(edges) > BINS:
        shares = np.arange(1, BINS) / BINS
        edges = np.quantile(cells, shares, weights=weights, method="inverted_cdf")
    if threshold is not None:  # it takes the place of an edge that parts the cases as it does
        same = cells[cells <= threshold].max(initial=-np.inf)
        edges = np.union1d(edges[edges != same], [threshold])
    edges = edges[edges < cells.max(initial=-np.inf)]
    lows, highs = [None, *edges.tolist()], [*edges.tolist(), ABOVE_ALL[feature.type]]
    ranges = [Condition(feature, low, high) for low, high in zip(lows, highs, strict=True)]
    return ranges, np.searchsorted(edges, cells)
