"""The learners by name. A new one is a row here, and its defaults in `options.growth`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graftwood.trees.growing.compact import grow as compact_grow
from graftwood.trees.growing.greedy import grow as greedy_grow
from graftwood.trees.growing.split_candidates import SplitSurvey
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import true_view, weigh_cases


class Learner(NamedTuple):
    """A way of growing trees.

    grow(table, recipe, class_weights, monitor): unpruned trees with true counts, the smallest
        first. A learner that `searches` gives a tree of each size worth having. Others give one.
    survey(cases, table, growth): each feature's best test of the `cases` at a node of a tree
        grown on `table`. Both have any class weights multiplied in.
    """

    grow: Callable[[Table, Recipe, Floats | None, Monitor], list[Tree]]
    survey: Callable[[Table, Table, Growth], SplitSurvey]
    searches: bool = False


def _grow_greedily(
    table: Table, recipe: Recipe, class_weights: Floats | None, monitor: Monitor
) -> list[Tree]:
    weighted = greedy_grow.grow(weigh_cases(table, class_weights), recipe.growth, monitor)
    return [true_view(weighted, class_weights)]


GREEDY = Learner(_grow_greedily, greedy_grow.survey)

LEARNERS: dict[str, Learner] = {
    "c45": GREEDY,
    "id3": GREEDY,
    "cart": GREEDY,
    "compact": Learner(compact_grow.grow, compact_grow.survey, searches=True),
}


def grow_trees(
    table: Table, recipe: Recipe, class_weights: Floats | None, monitor: Monitor
) -> list[Tree]:
    """Grow with the learner that the recipe names. Class weights shape a tree, not its counts."""
    return LEARNERS[recipe.growth.algorithm].grow(table, recipe, class_weights, monitor)


def largest_within(trees: Sequence[Tree], max_leaves: int | None) -> Tree:
    """Of a learner's trees, the last that keeps to the budget; failing that, the first."""
    fitting = (tree for tree in reversed(trees) if tree.is_leaf.sum() <= (max_leaves or np.inf))
    return next(fitting, trees[0])
