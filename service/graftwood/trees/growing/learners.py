"""Growing a tree with the learner that a recipe names.

A new learner is a row of `LEARNERS`, and its defaults in `options.recipe`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from graftwood.trees.estimate import Estimate
from graftwood.trees.growing import greedy
from graftwood.trees.growing.compact import grow as compact_grow
from graftwood.trees.growing.ordered import as_groups, as_ranks, survey_as_groups
from graftwood.trees.growing.split_candidates import SplitSurvey
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Growth, Recipe
from graftwood.trees.table import Ints, Table
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree


class Learner(NamedTuple):
    """A way of growing trees.

    grow(table, recipe, target, monitor): unpruned trees with that target and true sums, the
        smallest first. A learner that `searches` gives one of each size worth having, others one.
    survey(cases, table, growth): each feature's best test of the `cases` at a node of a tree
        grown on `table`. Both have any class weights multiplied in.
    """

    grow: Callable[[Table, Recipe, Target, Monitor], list[Tree]]
    survey: Callable[[Table, Table, Growth], SplitSurvey]
    searches: bool = False


def _grow_greedily(table: Table, recipe: Recipe, target: Target, monitor: Monitor) -> list[Tree]:
    return [greedy.grow(table.weighted(target), recipe.growth, monitor).unweighted(target)]


GREEDY = Learner(_grow_greedily, greedy.survey)

LEARNERS: dict[str, Learner] = {
    "c45": GREEDY,
    "id3": GREEDY,
    "cart": GREEDY,
    "compact": Learner(compact_grow.grow, compact_grow.survey, searches=True),
}


def grow_trees(table: Table, recipe: Recipe, target: Target, monitor: Monitor) -> list[Tree]:
    """Grow with the learner that the recipe names. Class weights shape a tree, not its sums."""
    trees = LEARNERS[recipe.growth.algorithm].grow(as_ranks(table), recipe, target, monitor)
    return [as_groups(tree, table.features) for tree in trees]


def survey_splits(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    """Each feature's best test of these cases, by the learner that `growth` names."""
    survey = LEARNERS[growth.algorithm].survey(as_ranks(cases), as_ranks(table), growth)
    return survey_as_groups(survey, table.features)


def largest_within(trees: Sequence[Tree], max_leaves: int | None) -> Tree:
    """Of a learner's trees, the last that keeps to the budget; failing that, the first."""
    fitting = (tree for tree in reversed(trees) if tree.is_leaf.sum() <= (max_leaves or np.inf))
    return next(fitting, trees[0])


# A grown tree with the cases behind it, which is what every pruner starts from.


@dataclass(frozen=True, eq=False)
class GrownTree:
    """An unpruned tree, and what a pruner may need to know of how it was grown.

    `tree` was grown on the `cases` of `table`. It has true sums, and no decision but the one
    that its class weights imply. Pruners keep in `cache` what their next call can use again.
    `edited` is the tree as a person left it, with their answers. No learner may replace that.
    """

    tree: Tree
    table: Table
    cases: Ints
    recipe: Recipe
    cache: dict[str, Any] = field(default_factory=dict, repr=False)
    edited: Tree | None = None

    @classmethod
    def from_stored(
        cls, tree: Tree, table: Table, recipe: Recipe, cases: Ints | None = None
    ) -> Self:
        """Make a stored unpruned tree ready to be pruned again.

        `table` is the whole training table, and `cases` those grown on (default all).
        """
        plain = tree.weighted().unweighted(tree.target.deciding_by(None))
        cases = np.arange(len(table)) if cases is None else np.asarray(cases)
        return cls(replace(plain, estimate=Estimate()), table, cases, recipe)

    @classmethod
    def from_edited(cls, tree: Tree, table: Table, recipe: Recipe, cases: Ints) -> Self:
        """Make an edited tree ready to be pruned. Pruning uses sums, not answers set by hand."""
        label = np.where(tree.has_own_class, tree.labels_by(tree.target.plain()), tree.label)
        return replace(
            cls.from_stored(replace(tree, label=label), table, recipe, cases), edited=tree
        )

    @property
    def has_sizes(self) -> bool:
        """Whether its learner searches, and so has a tree of its own for each budget."""
        return self.edited is None and LEARNERS[self.recipe.growth.algorithm].searches

    def sizes(self, monitor: Monitor) -> list[Tree]:
        """List the learner's trees, the smallest first. For a stored version, search again."""
        if "sizes" not in self.cache:
            self.cache["sizes"] = grow_trees(self.grown_on, self.recipe, self.tree.target, monitor)
        trees: list[Tree] = self.cache["sizes"]
        return trees

    def for_budget(self, recipe: Recipe, monitor: Monitor) -> "GrownTree":
        """Pick the tree to prune for this recipe. A learner that searches has one per budget."""
        if not self.has_sizes or recipe.max_leaves == self.recipe.max_leaves:
            return self
        own = replace(self.recipe, max_leaves=recipe.max_leaves)
        is_covered = own.search_budget <= self.recipe.search_budget
        searched = self if is_covered else replace(self, recipe=own, cache={})
        sizes = searched.sizes(monitor)
        cache = {"sizes": sizes, "folds": searched.cache.setdefault("folds", {})}
        return replace(self, tree=largest_within(sizes, own.max_leaves), recipe=own, cache=cache)

    def without_fold(self, fold: int, rest: Ints, monitor: Monitor) -> Tree:
        """Grow the same way on the `rest` of the cases. One search serves all its budgets."""
        kept = self.cache.setdefault("folds", {}) if self.has_sizes else {}
        if (key := (fold, self.recipe.search_budget)) not in kept:
            table = self.grown_on.take(rest)
            kept[key] = grow_trees(table, self.recipe, self.tree.target, monitor)
        return largest_within(kept[key], self.recipe.max_leaves)

    @cached_property
    def grown_on(self) -> Table:
        return self.table if len(self.cases) == len(self.table) else self.table.take(self.cases)

    @cached_property
    def set_aside(self) -> Table:
        return self.table.take(np.delete(np.arange(len(self.table)), self.cases))

    @cached_property
    def weighted_tree(self) -> Tree:
        return self.tree.weighted()

    @cached_property
    def weighted_table(self) -> Table:
        return self.grown_on.weighted(self.tree.target)


def grow_for(
    table: Table,
    recipe: Recipe,
    monitor: Monitor | None = None,
    *,
    all_cases: bool = False,
    target: Target | None = None,
) -> GrownTree:
    """Grow on every case, or on two thirds if the recipe's pruner needs the rest.

    A `target` brings an existing tree's class weights, in place of the recipe's.
    """
    target = target or table.target.learning.weighted_by(recipe.class_weights, table)
    cases, part = np.arange(len(table)), table
    if recipe.sets_aside and not all_cases:
        cases = np.flatnonzero(table.folds(3, recipe.seed) < 2)
        part = table.take(cases)
    sizes = grow_trees(part, recipe, target, monitor or Monitor())
    return GrownTree(
        largest_within(sizes, recipe.max_leaves), table, cases, recipe, {"sizes": sizes}
    )
