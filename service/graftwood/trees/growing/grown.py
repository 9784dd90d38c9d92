"""A grown tree with the cases behind it: what every pruner starts from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from graftwood.trees.estimate import Estimate
from graftwood.trees.folds import stratified_folds
from graftwood.trees.growing.learners import LEARNERS, grow_trees, largest_within
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Ints, Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import resolve_weights, true_view, weigh_cases, weighted_view


@dataclass(frozen=True, eq=False)
class GrownTree:
    """An unpruned tree, and what a pruner may need to know of how it was grown.

    `tree` was grown on the `cases` of `table`. It has true counts, and no decision but the one
    that its class weights imply. Pruners keep in `cache` what their next call can use again.
    `edited` is the tree as a person left it, with their classes. No learner may replace that.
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
        plain = replace(true_view(weighted_view(tree), tree.class_weights), estimate=Estimate())
        cases = np.arange(len(table)) if cases is None else np.asarray(cases)
        return cls(plain, table, cases, recipe)

    @classmethod
    def from_edited(cls, tree: Tree, table: Table, recipe: Recipe, cases: Ints) -> Self:
        """Make an edited tree ready to be pruned. Pruning uses counts, not classes set by hand."""
        label = np.where(tree.has_own_class, tree.decided(None), tree.label)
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
            weights = self.tree.class_weights
            self.cache["sizes"] = grow_trees(self.grown_on, self.recipe, weights, monitor)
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
            kept[key] = grow_trees(table, self.recipe, self.tree.class_weights, monitor)
        return largest_within(kept[key], self.recipe.max_leaves)

    @cached_property
    def grown_on(self) -> Table:
        return self.table if len(self.cases) == len(self.table) else self.table.take(self.cases)

    @cached_property
    def set_aside(self) -> Table:
        return self.table.take(np.delete(np.arange(len(self.table)), self.cases))

    @cached_property
    def weighted_tree(self) -> Tree:
        return weighted_view(self.tree)

    @cached_property
    def weighted_table(self) -> Table:
        return weigh_cases(self.grown_on, self.tree.class_weights)


def grow_for(
    table: Table, recipe: Recipe, monitor: Monitor | None = None, *, all_cases: bool = False
) -> GrownTree:
    """Grow on every case, or on two thirds if the recipe's pruner needs the rest."""
    weights = resolve_weights(recipe.class_weights, table, recipe.settled_weights)
    cases, part = np.arange(len(table)), table
    if recipe.sets_aside and not all_cases:
        cases = np.flatnonzero(stratified_folds(table.labels, 3, recipe.seed) < 2)
        part = table.take(cases)
    sizes = grow_trees(part, recipe, weights, monitor or Monitor())
    return GrownTree(
        largest_within(sizes, recipe.max_leaves), table, cases, recipe, {"sizes": sizes}
    )
