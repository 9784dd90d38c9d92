"""The recipes that are compared for classes when the user names none."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from graftwood.trees.decision import Costs, parse_decision
from graftwood.trees.options.recipe import (
    COMPACT_LEAVES,
    LARGEST,
    MOST_COMPACT_LEAVES,
    MaxLeaves,
    Recipe,
    load_option,
)
from graftwood.trees.options.request import check_metric, parse_within
from graftwood.trees.table import Table
from graftwood.trees.targets.classes.target import classes_of

Options = dict[str, Any]

UNPRUNED = {"method": "none"}
CONFIDENCES = (0.25, 0.1, 0.01)
LEAF_SIZES = (1.4, 1, 0.7, 0.5, 0.3, 0.15, 0.06, 0.02)
"""Values of `min_cases` for estimating probabilities, as multiples of `_sound_leaf`."""
LIGHT_PRICES = (0, 3)
"""The steps of `_by_cost_complexity` that are tried on large leaves: 0.6 and 4.8 cases a leaf."""
MOST_SUBSET_VALUES = 64
"""C4.5's search for subsets takes time that grows with the cube of a category's values."""
MOST_CART_WORK = 500_000
"""CART's search takes time that grows as a category's values times the classes squared."""
MOST_COMPACT_WORK = 60_000
"""Compact's search takes time that grows as the candidate cuts times the classes.

This is well within the learner's own limits.
"""
MOST_GUIDED_CLASSES = 2
"""Guidance fits a booster in every fold, and with more classes that has a tree for each."""
CUTS_A_NUMBER = 64
BUDGETS = {"error": (3, 6, 12), "log_loss": (2, 3, 4, 6, 8, 12, 24)}
"""The sizes of compact tree that are tried, by objective. Those up to 12 share one search."""
LARGE_TABLE = 1_000
"""From this many rows, a larger `min_cases` is tried too."""
UNEVEN = 2
"""Balancing is tried where one class outweighs another this many times."""


def default_candidates(
    table: Table,
    metric: str = "error",
    seed: int = 0,
    class_weights: object = None,
    decision: object = None,
    max_leaves: int | None = None,
) -> list[Recipe]:
    """Recipes worth trying on this table, for this metric.

    `class_weights`, `decision` and `max_leaves` are as the user gave them, and hold for all.
    """
    if max_leaves is not None:
        max_leaves = load_option(MaxLeaves, max_leaves, "max_leaves")
    check_metric(metric, decision)
    rule = parse_decision(decision, classes_of(table).classes)
    if metric == "error":
        grid = [*_for_classes(table), *_compact(table, "error", max_leaves)]
    elif metric == "cost" and isinstance(rule, Costs):
        weights = {"class_weights": _cost_weights(rule)}
        grid = [each | weights for each in _for_classes(table)]
        grid += _for_probabilities(table, balance=False)
        grid += _compact(table, "error", max_leaves)
    else:
        totals = table.sums()
        uneven = totals.max() >= UNEVEN * totals[totals > 0].min()
        grid = [{}, *_for_probabilities(table, balance=bool(uneven))]
        # Balanced, the search spends its leaves on ranking the rare class, and the tree answers it.
        balance = {"class_weights": "balanced"} if uneven and metric == "auc" else {}
        grid += [each | balance for each in _compact(table, "log_loss", max_leaves)]
    shared = {"decision": decision, "seed": seed}
    if class_weights is not None:
        shared["class_weights"] = class_weights
    recipes = [parse_within(each | shared, classes_of(table).classes, max_leaves) for each in grid]
    return list({repr(recipe.as_dict()): recipe for recipe in recipes}.values())


def _for_classes(table: Table) -> Iterator[Options]:
    """Candidates for predicting classes.

    First the default, then trees with few branches at each test, pruned from lightly to hard.
    """
    subsets = 2 < _most_values(table) <= MOST_SUBSET_VALUES
    finest = {"subsets": subsets, "min_cases": 1, "thresholds": "midpoint"}
    by_errors = [{"method": "ebp", "confidence": confidence} for confidence in CONFIDENCES]
    ladder: list[Options] = [*by_errors, {"method": "pep"}, *_by_cost_complexity(table)]
    families: list[tuple[Options, list[Options]]] = [
        ({}, by_errors[:1]),
        (finest, ladder),
        (finest | {"criterion": "gain"}, ladder),
        ({"algorithm": "cart"}, ladder if _suits_cart(table) else []),
    ]
    if len(table) >= LARGE_TABLE:
        families.append((finest | {"min_cases": round(math.sqrt(len(table)) / 8)}, by_errors))
    for growth, prunings in families:
        for pruning in prunings:
            yield {"growth": growth, "pruning": pruning}


def _for_probabilities(table: Table, balance: bool) -> Iterator[Options]:
    """Candidates for predicting probabilities: trees whose leaves are large enough to trust.

    C4.5 is no use here: it drops a test that changes no class, however well it ranks.
    """
    sound, weights = _sound_leaf(table), "balanced" if balance else None
    learner = "cart" if _suits_cart(table) else "id3"
    by_price = _by_cost_complexity(table)
    lightly = [pruning for step, pruning in enumerate(by_price) if step in LIGHT_PRICES]
    for min_cases in sorted({min(max(round(sound * size), 2), LARGEST) for size in LEAF_SIZES}):
        growth = {"algorithm": learner, "min_cases": min_cases}
        id3 = {"algorithm": "id3", "min_cases": min_cases}
        yield {"growth": growth, "pruning": UNPRUNED}
        yield {"growth": id3, "pruning": UNPRUNED, "class_weights": weights}
        for pruning in (UNPRUNED, *lightly):
            yield {"growth": growth, "pruning": pruning, "class_weights": weights}


def _compact(table: Table, objective: str, max_leaves: int | None) -> Iterator[Options]:
    """Compact trees of rising budgets, up to the user's own, and a guided one."""
    if not _suits_compact(table):
        return
    budgets = BUDGETS[objective]
    most = min(max_leaves or budgets[-1], MOST_COMPACT_LEAVES)
    growth = {"algorithm": "compact", "objective": objective}
    for budget in sorted({min(budget, most) for budget in (*budgets, most)}):
        yield {"growth": growth | {"guided": False}, "max_leaves": budget}
    if table.target.sum_count <= MOST_GUIDED_CLASSES:
        # One budget: a guided tree stops by itself where more leaves would fit noise.
        yield {"growth": growth, "max_leaves": most if max_leaves else COMPACT_LEAVES}


def _sound_leaf(table: Table) -> float:
    """How many cases a leaf needs for its class rates to be trusted.

    They are only as sure as its count of the rarer classes, so rarity enlarges it.
    With two even classes, this is the square root of the number of cases.
    """
    totals = table.sums()
    return float(totals.sum()) / math.sqrt(max(2 * float(totals.sum() - totals.max()), 1.0))


def _by_cost_complexity(table: Table) -> Iterator[Options]:
    """Candidates by alpha, which doubles from about half a case a leaf to the noise in a count.

    Giving alpha spares ccp a cross-validation of its own inside every fold.
    """
    price, rows = 0.6, len(table)
    while price < max(math.sqrt(rows) / 2, 1):
        yield {"method": "ccp", "alpha": float(f"{price / rows:.2g}")}
        price *= 2


def _cost_weights(costs: Costs) -> dict[str, float]:
    """Derive class weights from costs: what a mistake on a class costs beyond a right answer."""
    regret = (costs.matrix - costs.matrix.diagonal()[:, None]).clip(0).sum(axis=1)
    regret = np.maximum(regret / (regret.max() or 1.0), 1e-6)
    weights = (regret / regret.min()).round(3).tolist()
    return dict(zip(costs.classes, weights, strict=True))


def _suits_cart(table: Table) -> bool:
    return _most_values(table) * table.target.sum_count**2 <= MOST_CART_WORK


def _suits_compact(table: Table) -> bool:
    cuts = sum(len(feature.values) or CUTS_A_NUMBER for feature in table.features)
    return 0 < cuts * table.target.sum_count <= MOST_COMPACT_WORK


def _most_values(table: Table) -> int:
    """The most values that any category has among these cases."""
    columns = zip(table.features, table.cells, strict=True)
    present = (np.unique(cells[cells >= 0]) for feature, cells in columns if feature.values)
    return max(map(len, present), default=0)
