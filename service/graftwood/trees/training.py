"""Training a tree: growing it, pruning it, and reporting metrics and warnings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import Decision, parse_decision
from graftwood.trees.editing.nodes import own_classes
from graftwood.trees.estimate import training_figures
from graftwood.trees.evaluation.report import TrainingMetrics
from graftwood.trees.evaluation.training import leaf_error_bounds, leaf_records, training_errors
from graftwood.trees.growing.grown import GrownTree, grow_for
from graftwood.trees.inspection.rare_classes import never_predicted
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.budget import keep_to_budget
from graftwood.trees.pruning.outcome import Outcome, PruningProblem
from graftwood.trees.pruning.pruners import PRUNERS, prune_edited, sources_of
from graftwood.trees.table import Feature, Floats, Ints, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import true_view, with_decision
from graftwood.trees.wording import listed

__all__ = ["GrownTree", "TrainedTree", "grow_for", "prune_again", "train", "warm_up"]


@dataclass(frozen=True, eq=False)
class TrainedTree:
    """What training gives: a tree before and after pruning.

    `grown` and `pruned` have true counts. `outcome` is as the pruner saw it, class-weighted.
    """

    source: GrownTree
    outcome: Outcome
    decision: Decision | None

    @cached_property
    def grown(self) -> Tree:
        tree = replace(self.source.tree, estimate=self.outcome.tree.estimate)
        return self._with_own_classes(with_decision(tree, self.decision))

    @cached_property
    def pruned(self) -> Tree:
        tree = true_view(self.outcome.tree, self.source.tree.class_weights)
        return self._with_own_classes(with_decision(tree, self.decision))

    def _with_own_classes(self, tree: Tree) -> Tree:
        if (edited := self.source.edited) is None:
            return tree
        sources = sources_of(tree, edited)
        own = own_classes(edited)[sources]
        return replace(tree, label=np.where(own, edited.label[sources], tree.label))

    @property
    def cases(self) -> Ints:
        """The cases of the table that the tree was grown on."""
        return self.source.cases

    @property
    def warnings(self) -> list[str]:
        if (edited := self.source.edited) is not None:
            return [*self._undone(edited), *never_predicted(self.pruned)]
        if len(self.source.table) == 1:
            return ["There is only one row to learn from, so the tree is a single leaf."]
        if len(present := np.flatnonzero(self.pruned.counts[0])) == 1:
            rows = "row" if len(self.cases) == len(self.source.table) else "row not set aside"
            only = self.pruned.classes[present[0]]
            return [f"Every {rows} has the class {only!r}, so the tree is a single leaf."]
        growth, count = self.source.recipe.growth, self.source.grown_on.row_count()
        if growth.algorithm == "compact" and count < 2 * growth.min_rows:
            return [
                f"{count:,} rows are too few for two leaves of {growth.min_rows:,}, so "
                "the tree is a single leaf. Lower `min_rows`."
            ]
        return never_predicted(self.pruned)

    def _undone(self, edited: Tree) -> list[str]:
        """Warn if pruning undid manual edits or broke the tree's `monotonic` constraint."""
        sources = sources_of(self.pruned, edited)
        intact = sources[self.pruned.is_leaf == edited.is_leaf[sources]]
        lost = edited.edited.difference(intact.tolist()) | (edited.names.keys() - sources.tolist())
        breach = breach_of(self.pruned, self.source.recipe.growth.monotonic)
        warnings = [breach] if breach else []
        if lost:
            warnings.append(f"Pruning undid the edits at these nodes: {listed(sorted(lost))}.")
        return warnings

    @cached_property
    def _bounds(self) -> Floats:
        return leaf_error_bounds(self.pruned)

    def pruning_record(self) -> dict[str, Any]:
        """Each step that the pruner took, the leaves, and whatever else that pruner shows."""
        decisions = self.outcome.steps.as_rows(self.source.tree)
        leaves = leaf_records(self.pruned, self._bounds)
        return {"decisions": decisions, "leaves": leaves, **self.outcome.details}

    def metrics(self) -> TrainingMetrics:
        """The tree's size before and after pruning, and its errors on its own cases."""
        tree, table = self.pruned, self.source.grown_on
        cases, errors = float(tree.weight[0]), training_errors(tree, table)
        estimated = float(tree.weight[tree.is_leaf] @ self._bounds)
        return {
            "size": {"grown": self.source.tree.size(), "pruned": tree.size()},
            "training": training_figures(cases, errors, estimated),
        }


def train(
    table: Table, recipe: Recipe, monitor: Monitor | None = None, holdout: Table | None = None
) -> TrainedTree:
    """Grow a tree and prune it.

    `holdout` has other cases for the method rep, so that the tree can grow on all of `table`.
    """
    monitor, pruning = monitor or Monitor(), recipe.pruning
    _check(recipe, table, holdout)  # a mistake should not wait for the tree to grow
    growing = 0.1 if pruning.method == "ccp" and pruning.options["alpha"] is None else 0.7
    grown = grow_for(table, recipe, monitor.part(0, growing), all_cases=holdout is not None)
    return prune_again(grown, recipe, monitor.part(growing, 1), holdout)


def prune_again(
    grown: GrownTree, recipe: Recipe, monitor: Monitor | None = None, holdout: Table | None = None
) -> TrainedTree:
    """Apply the recipe's pruning, budget and decision. The rest was settled in growing."""
    monitor, decision = monitor or Monitor(), _check(recipe, grown.table, holdout)
    sized = grown.for_budget(recipe, monitor.part(0, 0.5))
    pruning = monitor if sized is grown else monitor.part(0.5, 1)
    problem = PruningProblem(sized, recipe.pruning.options, pruning, holdout)
    method = recipe.pruning.method
    whole = PRUNERS[method](problem) if grown.edited is None else prune_edited(method, problem)
    outcome = keep_to_budget(whole, recipe.max_leaves)
    monitor.report(1.0)
    return TrainedTree(sized, outcome, decision)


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


def _check(recipe: Recipe, table: Table, holdout: Table | None) -> Decision | None:
    if holdout is not None and (method := recipe.pruning.method) != "rep":
        detail = f"A dataset to prune with belongs to the method rep, not to {method}."
        raise InputError("invalid_option", detail)
    if holdout is not None and not len(holdout):
        raise InputError("invalid_option", "The dataset to prune with has no row with a class.")
    return parse_decision(recipe.decision, table.classes)


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that the first job need not."""
    cells, labels = np.arange(8.0)[None], np.arange(8, dtype=np.int32) // 4
    table = Table((Feature("x", "numeric"),), cells, Classes("y", ("a", "b")), labels)
    for pruning in ({"method": "ccp"}, {"method": "rep"}, {"method": "cvp", "critical_value": 0}):
        train(table, parse_recipe({"pruning": pruning}))
    predictor = Predictor(train(table, parse_recipe({})).pruned)
    for layout in (np.zeros((1, 2)), np.zeros((1, 4))[:, ::2]):
        predictor.predict(layout)
