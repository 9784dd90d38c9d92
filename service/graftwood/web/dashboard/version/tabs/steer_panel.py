"""What the Steer tab shows of one node: its branches, the candidate tests, and one of them."""

from typing import Any

import numpy as np

from graftwood.errors import NotFoundError
from graftwood.trees.conditions import (
    ABOVE_ALL,
    Condition,
    condition_of,
    conditions,
    show_threshold,
)
from graftwood.trees.counting import cases_at
from graftwood.trees.document.format import parse_threshold
from graftwood.trees.growing.split_candidates import SplitCandidate
from graftwood.trees.inspection.splits import Band, bands, merit, rank_tests
from graftwood.trees.table import Feature, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import weigh_cases
from graftwood.versions.edits.editing import EditPreview

MOST_VALUES = 200  # that are pictured, and can be regrouped by hand


def panel(previewed: EditPreview, node: int, wanted: str | None) -> dict[str, Any]:
    """The template variables for one node's panel.

    The feature that is charted is the one `wanted`, else the one the node tests, else the best.
    """
    tree, growth = previewed.tree, previewed.recipe.growth
    cases = cases_at(tree, node, previewed.table)
    offers = rank_tests(cases, weigh_cases(previewed.table, tree.class_weights), growth)
    own = None if tree.is_leaf[node] else tree.features[tree.feature[node]].name
    name = wanted or own or offers[0].feature
    offer = next((each for each in offers if each.feature == name), None)
    if offer is None:
        raise NotFoundError("feature_not_found", f"The tree has no feature {name!r:.100}.")
    return {
        "tree": tree,
        "path": conditions(tree, node),
        "branches": [(child, condition_of(tree, child)) for child in tree.children(node).tolist()],
        "candidates": [(each, merit(each, growth)) for each in offers],
        "criterion": "Gain ratio" if growth.criterion == "gain_ratio" else "Gain",
        "test": _test(tree, node, cases, offer, is_own=name == own),
    }


def _test(
    tree: Tree, node: int, cases: Table, offer: SplitCandidate, is_own: bool
) -> dict[str, Any]:
    """A feature's picture, and the test that its form starts from: the node's own, or its best."""
    index = [feature.name for feature in tree.features].index(offer.feature)
    feature = tree.features[index]
    threshold = _threshold(tree, node, feature, offer, is_own)
    found = bands(cases, index, tree.target, threshold)
    groups = offer.groups or [list(band.condition.values or ()) for band in found if band.condition]
    if is_own:
        groups = [list(condition_of(tree, child).values or ()) for child in tree.children(node)]
    found = _with_absent(found, feature, groups)
    is_whole = len(found) <= MOST_VALUES
    if not is_whole:
        found = sorted(found, key=lambda band: -band.cases)[:MOST_VALUES]
    branch_of = {value: place for place, group in enumerate(groups, 1) for value in group}
    return {
        "feature": feature,
        "is_own": is_own,
        "is_whole": is_whole,
        "threshold": None if threshold is None else show_threshold(feature, threshold),
        "missing_child": _missing_child(tree, node) if is_own else offer.missing_child,
        "rows": [_row(band, branch_of, threshold) for band in found],
    }


def _with_absent(found: list[Band], feature: Feature, groups: list[list[str]]) -> list[Band]:
    """Add the test's values that no case here has, or regrouping would drop them unseen."""
    present = {band.condition.values for band in found if band.condition}
    absent = [(value,) for group in groups for value in group if (value,) not in present]
    return found + [Band(Condition(feature, values=values), 0.0, np.zeros(0)) for values in absent]


def _missing_child(tree: Tree, node: int) -> int | None:
    places = np.flatnonzero(tree.takes_missing[tree.children(node)])
    return int(places[0]) if len(places) else None


def _threshold(
    tree: Tree, node: int, feature: Feature, offer: SplitCandidate, is_own: bool
) -> float | None:
    if feature.type == "categorical":
        return None
    if is_own:
        return _if_bound(feature, float(tree.threshold[node]))
    return None if offer.threshold is None else parse_threshold(feature.type, offer.threshold)


def _if_bound(feature: Feature, threshold: float | None) -> float | None:
    """The threshold, or None if it lies above every value, and so is of no use to show or edit."""
    return threshold if threshold is not None and threshold < ABOVE_ALL[feature.type] else None


def _row(band: Band, branch_of: dict[str, int], threshold: float | None) -> dict[str, Any]:
    row = {
        "cases": band.cases,
        "mix": [(label, cases) for label, cases in enumerate(band.sums.tolist()) if cases],
    }
    if (condition := band.condition) is None:
        return row | {"is_missing": True}
    if condition.values:
        return row | {"text": condition.values[0], "branch": branch_of.get(condition.values[0], "")}
    edge = _if_bound(condition.feature, condition.up_to)
    if edge is None:
        return row | {"text": condition.test()}
    shown = show_threshold(condition.feature, edge)
    return row | {"text": f"≤ {condition.bound(edge)}", "edge": shown, "is_cut": edge == threshold}
