"""Letting every learner cut an ordered category, such as a grade, in its order.

The learner sees each value's rank as a number, and its thresholds then become groups of values. So
a finished tree has only ordinary tests of a category, which pruners and exports already know.
"""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey
from graftwood.trees.kernels.constants import SUBSET
from graftwood.trees.table import Feature, Table
from graftwood.trees.tree import Tree, starts

# The same table gives the same object, by which a guided search finds its booster again.
_RANKED: WeakKeyDictionary[Table, Table] = WeakKeyDictionary()


def as_ranks(table: Table) -> Table:
    """The table with each ordered category as a number. It stays marked as `ordered`."""
    if not any(each.ordered for each in table.features):
        return table
    if table not in _RANKED:
        ranks = (replace(f, type="numeric", values=()) if f.ordered else f for f in table.features)
        _RANKED[table] = replace(table, features=tuple(ranks))
    return _RANKED[table]


def as_groups(tree: Tree, features: tuple[Feature, ...]) -> Tree:
    """A tree that was grown on `as_ranks` of a table, with that table's own features."""
    if not any(each.ordered for each in features):
        return tree
    is_cut = np.isin(tree.feature, [at for at, each in enumerate(features) if each.ordered])
    groups = np.split(tree.group_values, tree.group_start[1:-1])
    for node in np.flatnonzero(is_cut).tolist():
        feature = features[tree.feature[node]]
        ranks = np.arange(len(feature.values), dtype=np.int32)
        first, second = tree.children(node)
        groups[first], groups[second] = np.split(ranks, [_below(feature, tree.threshold[node])])
    return replace(
        tree,
        features=features,
        test=np.where(is_cut, SUBSET, tree.test).astype(np.int8),
        threshold=np.where(is_cut, np.nan, tree.threshold),
        group_start=starts(np.array([len(group) for group in groups])),
        group_values=np.concatenate(groups),
    )


def survey_as_groups(survey: SplitSurvey, features: tuple[Feature, ...]) -> SplitSurvey:
    """As `as_groups`, for the best tests at a node."""
    ordered = {each.name: each for each in features if each.ordered}

    def grouped(test: SplitCandidate) -> SplitCandidate:
        feature = ordered.get(test.feature)
        if feature is None or (test.threshold, test.missing_child) == (None, None):
            return test
        below = _below(feature, math.inf if test.threshold is None else float(test.threshold))
        groups = [list(feature.values[:below]), list(feature.values[below:])]
        return replace(test, threshold=None, groups=groups)

    candidates = list(map(grouped, survey.candidates))
    return replace(survey, candidates=candidates, best=survey.best and grouped(survey.best))


def _below(feature: Feature, threshold: float) -> int:
    """How many of its values are up to a threshold on their ranks."""
    return math.floor(min(threshold + 1, len(feature.values)))
