"""Why this split: what every feature offered at a node, in figures that can be checked by hand."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from graftwood.errors import NotFoundError
from graftwood.trees.conditions import show_threshold
from graftwood.trees.counting import cases_at
from graftwood.trees.growing.greedy.columns import counts_in_mean
from graftwood.trees.growing.greedy.survey import survey
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import EPSILON, TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.state import Scores
from graftwood.trees.options.growth import Growth
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree

EXCLUSIONS = {
    state.ONE_VALUE: ("one_value", "It has fewer than two values."),
    state.FEW_KNOWN: ("few_known", "Too few cases here have a value."),
    state.NO_CUT: ("no_cut", "No cut leaves enough cases on each hand."),
    state.NO_GAIN: ("no_gain", "Its best test gains nothing, after any cost of the cut."),
    state.SMALL_BRANCHES: ("small_branches", "Fewer than two branches would have min_cases."),
    state.NO_SPLIT: ("no_split", "Nearly all the cases would take one branch."),
    state.BELOW_MEAN: ("below_mean_gain", "Its gain is below the mean gain of the candidates."),
}
OFFERED = (state.CANDIDATE, state.NO_SPLIT, state.BELOW_MEAN)

OUTCOMES = {
    "won": "The best test won.",
    "grafted": "This test won among fewer cases, lower down, and a graft moved it here.",
    "one_class": "All the cases have one class.",
    "few_cases": "There are fewer than twice min_cases cases.",
    "no_winner": "No feature offers a test that the rules allow.",
    "max_depth": "The node is at max_depth.",
    "min_gain": "The best test gains less than min_gain.",
    "removed": "A test was possible, but it did not pay: it was collapsed or pruned.",
}


def explain_split(tree: Tree, node: int, table: Table, recipe: Recipe) -> dict[str, Any]:
    """`table` holds the cases that the tree was grown on. Weights include any class weights."""
    if not 0 <= node < len(tree):
        detail = f"The tree has no node {node}; its nodes are 0 to {len(tree) - 1}."
        raise NotFoundError("node_not_found", detail)
    if tree.class_weights is not None:
        table = replace(table, weights=table.case_weights() * tree.class_weights[table.labels])
    growth, cases = recipe.growth, cases_at(tree, node, table)
    counts, in_mean = cases.class_totals(), counts_in_mean(table, growth)
    offers, best, gains = [], -1, []
    if counts.sum() - counts.max() <= (EPSILON if growth.algorithm == "c45" else TIE):
        outcome = "one_class"
    elif counts.sum() < 2 * growth.min_cases - TIE:
        outcome = "few_cases"
    else:
        scores, best, _ = survey(cases, growth, in_mean)
        offers = [_offer(f, cases, table, growth, scores) for f in range(len(table.features))]
        gains = scores.gain[np.isin(scores.status, OFFERED) & in_mean].tolist()
        outcome = _outcome(tree, node, growth, best, scores)
    return {
        "node": node,
        "criterion": growth.criterion,
        "cases": float(counts.sum()),
        "counts": counts.tolist(),
        "class_weighted": tree.class_weights is not None,
        "impurity": _impurity(counts, growth),
        "feature": None if tree.is_leaf[node] else tree.features[tree.feature[node]].name,
        "best": None if best < 0 else tree.features[best].name,
        "mean_gain": sum(gains) / len(gains)
        if gains and growth.criterion == "gain_ratio"
        else None,
        "outcome": outcome,
        "detail": OUTCOMES[outcome],
        "features": offers,
    }


def _outcome(tree: Tree, node: int, growth: Growth, best: int, scores: Scores) -> str:
    if not tree.is_leaf[node]:
        return "grafted" if tree.grafted[node] else "won"
    if best < 0:
        return "no_winner"
    if growth.max_depth is not None and tree.depth[node] >= growth.max_depth:
        return "max_depth"
    return "min_gain" if scores.gain[best] < growth.min_gain - TIE else "removed"


def _impurity(counts: Floats, growth: Growth) -> float:
    """The Gini index, or the entropy in bits."""
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ (1 - shares if growth.criterion == "gini" else np.log2(1 / shares)))


def _offer(
    index: int, cases: Table, table: Table, growth: Growth, scores: Scores
) -> dict[str, Any]:
    feature, status = table.features[index], int(scores.status[index])
    known = ~np.isnan(cases.cells[index])
    counts = np.bincount(cases.labels[known], cases.case_weights()[known]).astype(float)
    weight, gain, split = float(cases.case_weights().sum()), scores.gain[index], scores.split[index]
    rule, detail = EXCLUSIONS.get(status, (None, None))
    offer: dict[str, Any] = {"feature": feature.name, "known": float(counts.sum())}
    offer |= dict.fromkeys(("gain", "split_information", "gain_ratio", "gini", "threshold"))
    offer |= dict.fromkeys(("cuts", "cut_cost", "groups")) | {"excluded": rule, "detail": detail}
    if math.isnan(gain) or (growth.criterion == "gini" and status == state.SMALL_BRANCHES):
        return offer

    offer |= {"gain": float(gain), "split_information": max(float(split), 0.0)}
    if growth.criterion != "gini":
        offer["gain_ratio"] = float(gain / split) if split > TIE else None
    elif growth.missing == "fractional" or known.all():
        offer["gini"] = max(_impurity(counts, growth) - float(gain * weight / counts.sum()), 0.0)
    if feature.type != "categorical":
        low, high, cuts = scores.low[[index]], scores.high[[index]], int(scores.cuts[index])
        threshold = place_thresholds(table, index, low, high, growth)[0]
        cost = math.log2(cuts) / weight if growth.algorithm == "c45" else 0.0
        offer |= {"threshold": show_threshold(feature, threshold), "cuts": cuts, "cut_cost": cost}
    elif status in OFFERED and (growth.subsets or growth.algorithm == "cart"):
        alone = replace(cases, features=(feature,), cells=cases.cells[[index]])
        groups = survey(alone, growth, np.ones(1, np.bool_)).groups
        offer["groups"] = [[feature.values[value] for value in group] for group in groups] or None
    return offer
