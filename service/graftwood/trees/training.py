"""Training a tree: growing it, pruning it, and reporting metrics and warnings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.evaluation.report import TrainingMetrics
from graftwood.trees.growing.learners import GrownTree, grow_for
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import Recipe, refuse_class_only
from graftwood.trees.pruning.cutting import Outcome, PruningProblem, keep_to_budget
from graftwood.trees.pruning.pruners import PRUNERS, prune_edited
from graftwood.trees.pruning.records import PruningRecord
from graftwood.trees.table import Ints, Table
from graftwood.trees.targets.target import Target
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

__all__ = ["GrownTree", "TrainedTree", "grow_for", "prune_again", "train"]


@dataclass(frozen=True, eq=False)
class TrainedTree:
    """What training gives: a tree before and after pruning.

    `grown` and `pruned` have true sums, and the `target` with its decision rule.
    `outcome` is as the pruner saw it, class-weighted.
    """

    source: GrownTree
    outcome: Outcome
    target: Target

    @cached_property
    def grown(self) -> Tree:
        tree = replace(self.source.tree, estimate=self.outcome.tree.estimate)
        return self._with_own_answers(tree.relabelled(self.target))

    @cached_property
    def pruned(self) -> Tree:
        return self._with_own_answers(self.outcome.tree.unweighted(self.target))

    def _with_own_answers(self, tree: Tree) -> Tree:
        if (edited := self.source.edited) is None:
            return tree
        sources = _sources_of(tree, edited)
        own = edited.is_set_by_hand[sources]
        return replace(tree, label=np.where(own, edited.label[sources], tree.label))

    @property
    def cases(self) -> Ints:
        """The cases of the table that the tree was grown on."""
        return self.source.cases

    @property
    def warnings(self) -> list[str]:
        learning = self.target.learning
        if (edited := self.source.edited) is not None:
            return [*self._undone(edited), *learning.warnings(self.pruned)]
        if len(self.source.table) == 1:
            return ["There is only one row to learn from, so the tree is a single leaf."]
        if only := learning.describe_constant(self.source.grown_on):
            rows = "row" if len(self.cases) == len(self.source.table) else "row not set aside"
            return [f"Every {rows} has {only}, so the tree is a single leaf."]
        growth, count = self.source.recipe.growth, self.source.grown_on.row_count()
        if growth.algorithm == "compact" and count < 2 * growth.min_rows:
            return [
                f"{count:,} rows are too few for two leaves of {growth.min_rows:,}, so "
                "the tree is a single leaf. Lower `min_rows`."
            ]
        return learning.warnings(self.pruned)

    def _undone(self, edited: Tree) -> list[str]:
        """Warn if pruning undid manual edits or broke the tree's `monotonic` constraint."""
        sources = _sources_of(self.pruned, edited)
        intact = sources[self.pruned.is_leaf == edited.is_leaf[sources]]
        lost = edited.edited.difference(intact.tolist()) | (edited.names.keys() - sources.tolist())
        breach = breach_of(self.pruned, self.source.recipe.growth.monotonic)
        warnings = [breach] if breach else []
        if lost:
            warnings.append(f"Pruning undid the edits at these nodes: {listed(sorted(lost))}.")
        return warnings

    def pruning_record(self) -> PruningRecord:
        """Each step that the pruner took, the leaves, and whatever else that pruner shows."""
        decisions = self.outcome.steps.as_rows(self.source.tree)
        leaves = self.target.learning.leaf_records(self.pruned)
        return {"decisions": decisions, "leaves": leaves, **self.outcome.details}

    def metrics(self) -> TrainingMetrics:
        """The tree's size before and after pruning, and how it does on its own cases."""
        tree, table = self.pruned, self.source.grown_on
        return {
            "size": {"grown": self.source.tree.size(), "pruned": tree.size()},
            "training": self.target.learning.training_figures(tree, table),
        }


def _sources_of(pruned: Tree, whole: Tree) -> Ints:
    """For each node of a tree that was cut from `whole`, its id there."""
    sources = [0]
    for is_leaf in pruned.is_leaf[:-1].tolist():
        sources.append(int(whole.end[sources[-1]]) if is_leaf else sources[-1] + 1)
    return np.array(sources)


def train(
    table: Table,
    recipe: Recipe,
    monitor: Monitor | None = None,
    holdout: Table | None = None,
    target: Target | None = None,
) -> TrainedTree:
    """Grow a tree and prune it.

    `holdout` has other cases for the method rep, so that the tree can grow on all of `table`. A
    `target` brings an existing tree's class weights, in place of the recipe's.
    """
    monitor, pruning = monitor or Monitor(), recipe.pruning
    _check(recipe, table, holdout)  # a mistake should not wait for the tree to grow
    table.target.deciding_by(recipe.decision)
    growing = 0.1 if pruning.method == "ccp" and pruning.options["alpha"] is None else 0.7
    grown = grow_for(
        table, recipe, monitor.part(0, growing), all_cases=holdout is not None, target=target
    )
    return prune_again(grown, recipe, monitor.part(growing, 1), holdout)


def prune_again(
    grown: GrownTree, recipe: Recipe, monitor: Monitor | None = None, holdout: Table | None = None
) -> TrainedTree:
    """Apply the recipe's pruning, budget and decision. The rest was settled in growing."""
    _check(recipe, grown.table, holdout)
    monitor, target = monitor or Monitor(), grown.tree.target.deciding_by(recipe.decision)
    sized = grown.for_budget(recipe, monitor.part(0, 0.5))
    pruning = monitor if sized is grown else monitor.part(0.5, 1)
    problem = PruningProblem(sized, recipe.pruning.options, pruning, holdout)
    method = recipe.pruning.method
    whole = PRUNERS[method](problem) if grown.edited is None else prune_edited(method, problem)
    outcome = keep_to_budget(whole, recipe.max_leaves)
    monitor.report(1.0)
    return TrainedTree(sized, outcome, target)


def prune_each_size(
    grown: GrownTree, recipe: Recipe, monitor: Monitor, holdout: Table | None = None
) -> dict[int, TrainedTree]:
    """Prune for every `max_leaves` that the search covered. Equal trees share one result."""
    budgets = range(1, grown.recipe.search_budget + 1)
    by_budget: dict[int, TrainedTree] = {}
    for budget in budgets:
        part = monitor.part((budget - 1) / len(budgets), budget / len(budgets))
        own = replace(recipe, max_leaves=budget)
        sized, before = grown.for_budget(own, part), by_budget.get(budget - 1)
        if before and before.source.tree is sized.tree:
            by_budget[budget] = before
        else:
            by_budget[budget] = prune_again(sized, own, part, holdout)
    return by_budget


def _check(recipe: Recipe, table: Table, holdout: Table | None) -> None:
    refuse_class_only(replace(recipe, task=table.target.task).as_dict(), table.target.task)
    if holdout is not None and (method := recipe.pruning.method) != "rep":
        detail = f"A dataset to prune with belongs to the method rep, not to {method}."
        raise InputError("invalid_option", detail)
    if holdout is not None and not len(holdout):
        raise InputError("invalid_option", "The dataset to prune with has no row with a class.")
