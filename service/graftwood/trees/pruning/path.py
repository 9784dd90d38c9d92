"""Pruning paths: the series of trees that ever harder pruning gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from graftwood.trees.evaluation.report import SizePerformance
from graftwood.trees.growing.learners import GrownTree
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import METHODS, Pruning, Recipe
from graftwood.trees.pruning.ccp import sequence_of
from graftwood.trees.pruning.cutting import BestSubtrees
from graftwood.trees.pruning.records import PathJson, PathMethod, PathParameter, PathStep
from graftwood.trees.table import Table
from graftwood.trees.training import prune_again, prune_each_size
from graftwood.trees.tree import Tree

CONFIDENCES = (0.75, 0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.01, 0.001)
BUDGETS = (*range(1, 33), 40, 48, 64, 100, 150, 250, 500, 1_000)
ALPHAS_OVER_BUDGET = 8
"""A tree that is over the budget has to be cut anew, so about this many of them are listed."""

PATHS: dict[PathMethod, tuple[PathParameter, str, str]] = {
    "ebp": (
        "confidence",
        "pessimistic",
        "Each error rate is the pessimistic estimate from the training rows at that confidence. "
        "It is not measured on held-out rows, and lower levels raise it by design.",
    ),
    "ccp": (
        "alpha",
        "training",
        "Each error rate is that on the training rows, so it flatters larger trees. "
        "It is not measured on held-out rows.",
    ),
    "size": (
        "max_leaves",
        "pessimistic",
        "Each estimated error rate is the pessimistic estimate from the training rows. "
        "It is not measured on held-out rows.",
    ),
}
"""Each kind of path's `parameter`, `estimate` and `note`."""
TRAINING_NOTE = (
    "Each figure is that on the training rows, so it flatters larger trees. "
    "It is not measured on held-out rows."
)
VALIDATED_NOTE = (
    " Each size's cross-validated figures are held out, but the best of them is optimistic for a "
    "size that is chosen by it."
)


def pruning_path(grown: GrownTree, recipe: Recipe, monitor: Monitor | None = None) -> PathJson:
    """List trees from light pruning to hard: by alpha for ccp, and otherwise by ebp's confidence.

    A step's `pruning` gives its tree. Error rates are weighted as the pruner saw them.
    """
    if "ccp" in (recipe.pruning.method, grown.tree.target.learning.path_pruner):
        return _path(grown, "ccp", _by_alpha(grown, recipe))
    return _path(grown, "ebp", _by_confidence(grown, recipe, monitor or Monitor()))


def size_path(
    grown: GrownTree,
    recipe: Recipe,
    validated: Sequence[SizePerformance] = (),
    holdout: Table | None = None,
) -> PathJson:
    """Steps from the largest tree to a single leaf, by `max_leaves` under the recipe's pruner.

    Budgets that give one tree are one step: the recipe's own if it is among them, else the least.
    """
    trees = _trees_by_budget(grown, recipe, holdout)
    budget_of = {}
    for budget, tree in trees.items():
        tests = tree.feature.tobytes(), tree.threshold.tobytes(), tree.group_values.tobytes()
        if tests not in budget_of or budget == recipe.max_leaves:
            budget_of[tests] = budget
    figures: dict[int, Any] = {
        each["max_leaves"]: {name: value for name, value in each.items() if name != "max_leaves"}
        for each in validated
    }
    steps: list[PathStep] = [
        {
            "max_leaves": budget,
            **_step(trees[budget], recipe.pruning),
            "cross_validation": figures.get(budget),
        }
        for budget in sorted(budget_of.values(), reverse=True)
    ]
    path = _path(grown, "size", steps)
    path["note"] += VALIDATED_NOTE if validated else ""
    return path


def _trees_by_budget(grown: GrownTree, recipe: Recipe, holdout: Table | None) -> dict[int, Tree]:
    """Trees as the pruner saw them, by rising budget."""
    if grown.has_sizes:
        by_budget = prune_each_size(grown, recipe, Monitor(), holdout)
        return {budget: trained.outcome.tree for budget, trained in by_budget.items()}
    whole = prune_again(grown, replace(recipe, max_leaves=None), holdout=holdout).outcome
    leaves = int(whole.tree.is_leaf.sum())
    most = min(leaves, BUDGETS[-1])
    budgets = {budget for budget in BUDGETS if budget < most} | {most, recipe.max_leaves or leaves}
    subtrees = BestSubtrees(whole, most)
    return {
        budget: whole.tree if budget >= leaves else subtrees.within(budget).tree
        for budget in sorted(budgets)
    }


def _path(grown: GrownTree, method: PathMethod, steps: list[PathStep]) -> PathJson:
    parameter, estimate, note = PATHS[method]
    if not grown.tree.target.learning.is_pessimistic:
        estimate, note = "training", TRAINING_NOTE
    if grown.tree.target.is_weighted:
        note += " Errors are multiplied by the class weights."
    return {
        "method": method,
        "parameter": parameter,
        "estimate": estimate,
        "held_out": False,
        "note": note,
        "steps": steps,
    }


def _by_alpha(grown: GrownTree, recipe: Recipe) -> list[PathStep]:
    sequence, learning = sequence_of(grown), grown.tree.target.learning
    losses = (sequence.error_rates * learning.loss_unit(grown.tree)).tolist()
    steps = [
        cast(
            PathStep,
            {
                **{key: row[key] for key in ("alpha", "nodes", "leaves")},
                **learning.path_figures(grown.tree, loss, loss),
                "pruning": {"method": "ccp", "alpha": row["alpha"]},
            },
        )
        for row, loss in zip(sequence.as_rows(), losses, strict=True)
    ]
    over = int((sequence.leaves > recipe.max_leaves).sum()) if recipe.max_leaves else 0
    stride = over // ALPHAS_OVER_BUDGET + 1
    return [_within_budget(grown, recipe, step) for step in steps[:over:stride]] + steps[over:]


def _within_budget(grown: GrownTree, recipe: Recipe, step: PathStep) -> PathStep:
    pruning = Pruning("ccp", METHODS["ccp"] | {"alpha": step["alpha"]})
    tree = prune_again(grown, replace(recipe, pruning=pruning)).outcome.tree
    return {**step, **_step(tree, pruning, is_estimated=False)}


def _by_confidence(grown: GrownTree, recipe: Recipe, monitor: Monitor) -> list[PathStep]:
    options = recipe.pruning.options if recipe.pruning.method == "ebp" else METHODS["ebp"]
    levels = sorted({*CONFIDENCES, options["confidence"]}, reverse=True)
    steps: list[PathStep] = []
    for index, level in enumerate(levels):
        pruning = Pruning("ebp", {**options, "confidence": level})
        part = monitor.part(index / len(levels), (index + 1) / len(levels))
        tree = prune_again(grown, replace(recipe, pruning=pruning), part).outcome.tree
        steps.append({"confidence": level, **_step(tree, pruning)})
    return steps


def _step(tree: Tree, pruning: Pruning, is_estimated: bool = True) -> PathStep:
    learning, cases = tree.target.learning, float(tree.weight[0])
    loss = float(tree.loss[tree.is_leaf].sum())
    expected = learning.expected_loss(tree) if is_estimated else loss
    sizes = {"nodes": len(tree), "leaves": int(tree.is_leaf.sum())}
    figures = learning.path_figures(tree, loss / cases, expected / cases)
    return cast(PathStep, {**sizes, **figures, "pruning": pruning.as_dict()})
