"""The options of a comparison of recipes. Checking them needs neither cases nor kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.options.choices import METRICS, MOST_COMPACT_LEAVES
from graftwood.trees.options.declaration import Option
from graftwood.trees.options.growth import parse_growth
from graftwood.trees.options.recipe import Recipe, parse_recipe

METRIC = Option(
    "string",
    "What candidates are ranked by. The default is error; or cost if `decision` has costs; or else "
    "auc if there is a cutoff or there are `class_weights`.",
    METRICS,
)
FOLDS = Option(
    "integer",
    "Cross-validate in this many folds, to measure a tree on rows that it has not seen.",
    least=2,
    most=100,
)
MOST_CANDIDATES = 500
CANDIDATE_KEYS = ("growth", "pruning", "class_weights", "max_leaves")
MANY_ROWS = 50_000


def default_folds(rows: int) -> int:
    """The folds of a comparison. With many rows, five rank as well as ten, in half the time."""
    return 5 if rows >= MANY_ROWS else 10


def check_metric(metric: object, decision: object = None, class_weights: object = None) -> str:
    """The metric that was asked for, or else the one that suits the user's other options."""
    has_costs = isinstance(decision, Mapping) and "costs" in decision
    if metric is None:
        # Error counts all mistakes alike, so it would pick the tree that misses the favoured class.
        return "cost" if has_costs else "auc" if decision or class_weights else "error"
    name: str = METRIC.check("metric", metric)
    if name == "cost" and not has_costs:
        detail = 'The metric cost needs a decision of the form {"costs": {ACTUAL: COST}}.'
        raise InputError("invalid_option", detail)
    return name


def parse_candidates(
    given: object,
    classes: Sequence[str] | None,
    class_weights: object = None,
    decision: object = None,
    seed: int = 0,
    max_leaves: int | None = None,
) -> list[Recipe]:
    """Parse the user's candidates. `class_weights` and `max_leaves` are defaults for them."""
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= MOST_CANDIDATES:
        detail = f"candidates must be a list of 1 to {MOST_CANDIDATES} objects."
        raise InputError("invalid_option", detail)
    shared: dict[str, Any] = {"class_weights": class_weights, "decision": decision, "seed": seed}
    # So that a fault here is not blamed on a candidate.
    parse_recipe(shared | {"max_leaves": max_leaves}, classes)
    recipes = []
    for index, candidate in enumerate(given):
        place = f"candidates[{index}]"
        if not isinstance(candidate, Mapping):
            raise InputError("invalid_option", f"{place} must be an object.")
        for name in candidate:
            if name not in CANDIDATE_KEYS:
                detail = f"{place} has no option {name!r:.100}. It has {', '.join(CANDIDATE_KEYS)}."
                raise InputError("unknown_option", detail)
        try:
            recipes.append(parse_within({**shared, **candidate}, classes, max_leaves))
        except InputError as error:
            raise InputError(error.code, f"{place}: {error.detail}") from error
    return recipes


def parse_within(
    candidate: Mapping[str, Any], classes: Sequence[str] | None, max_leaves: int | None
) -> Recipe:
    """A candidate's recipe, held to the comparison's `max_leaves` unless its own is smaller."""
    if max_leaves is None:
        return parse_recipe(candidate, classes)
    if candidate.get("max_leaves") is None:
        is_compact = parse_growth(candidate.get("growth")).algorithm == "compact"
        budget = min(max_leaves, MOST_COMPACT_LEAVES) if is_compact else max_leaves
        candidate = {**candidate, "max_leaves": budget}
    recipe = parse_recipe(candidate, classes)
    if recipe.max_leaves and recipe.max_leaves > max_leaves:
        detail = f"max_leaves may not be more than the comparison's own, which is {max_leaves}."
        raise InputError("invalid_option", detail)
    return recipe
