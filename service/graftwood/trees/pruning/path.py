"""How a tree shrinks as its pruning gets harder."""

from dataclasses import replace
from typing import Any

from graftwood.trees.evaluation.leaves import leaf_error_bounds
from graftwood.trees.growing.grown import Grown
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.pruning import METHODS, Pruning
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.pruning.sequence import sequence_of
from graftwood.trees.training import prune_again

CONFIDENCES = (0.75, 0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.01, 0.001)

NOTES = {
    "pessimistic": "Each error rate is the pessimistic estimate from the training rows at that "
    "confidence. It is not measured on held-out rows, and lower levels raise it by design.",
    "training": "Each error rate is that on the training rows, so it flatters larger trees. "
    "It is not measured on held-out rows.",
}


def pruning_path(grown: Grown, recipe: Recipe, monitor: Monitor | None = None) -> dict[str, Any]:
    """Steps from light pruning to hard: alphas if the recipe prunes by ccp, else ebp's levels.

    A step's `pruning` gives its tree. Error rates are weighted as the pruner saw them.
    """
    if recipe.pruning.method == "ccp":
        method, parameter, estimate, steps = "ccp", "alpha", "training", _by_alpha(grown)
    else:
        method, parameter, estimate = "ebp", "confidence", "pessimistic"
        steps = _by_confidence(grown, recipe, monitor or Monitor())
    note = NOTES[estimate]
    if grown.tree.class_weights is not None:
        note += " Errors are multiplied by the class weights."
    return {
        "method": method,
        "parameter": parameter,
        "estimate": estimate,
        "held_out": False,
        "note": note,
        "steps": steps,
    }


def _by_alpha(grown: Grown) -> list[dict[str, Any]]:
    sequence = sequence_of(grown)
    return [
        row | {"pruning": {"method": "ccp", "alpha": row["alpha"]}}
        for row in sequence.as_rows(estimated_error_rate=sequence.error_rates)
    ]


def _by_confidence(grown: Grown, recipe: Recipe, monitor: Monitor) -> list[dict[str, Any]]:
    options = recipe.pruning.options if recipe.pruning.method == "ebp" else METHODS["ebp"]
    levels, steps = sorted({*CONFIDENCES, options["confidence"]}, reverse=True), []
    for index, level in enumerate(levels):
        pruning = Pruning("ebp", {**options, "confidence": level})
        part = monitor.part(index / len(levels), (index + 1) / len(levels))
        tree = prune_again(grown, replace(recipe, pruning=pruning), part).outcome.tree
        cases, errors = tree.weight[tree.is_leaf], tree.errors[tree.is_leaf]
        estimated = cases @ leaf_error_bounds(tree)
        steps.append(
            {
                "confidence": level,
                "nodes": len(tree),
                "leaves": len(cases),
                "training_error_rate": float(errors.sum() / tree.weight[0]),
                "estimated_error_rate": float(estimated / tree.weight[0]),
                "pruning": pruning.as_dict(),
            }
        )
    return steps
