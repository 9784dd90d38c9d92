"""A recipe: all the options that, with the table, determine which tree is learned."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.decision import by_class, parse_decision
from graftwood.trees.options.choices import COMPACT_LEAVES, MAX_LEAVES, MOST_COMPACT_LEAVES
from graftwood.trees.options.declaration import Option, declared, options_of
from graftwood.trees.options.growth import Growth, parse_growth
from graftwood.trees.options.pruning import Pruning, parse_pruning

ClassWeights = str | Mapping[str, float] | None

CLASS_WEIGHT = Option("number", "", exclusive=True)
SEED = Option("integer", "Settles which cases fall in which fold.", most=2**63 - 1, default=0)


@dataclass(frozen=True)
class Recipe:
    """The checked options of one training.

    `class_weights` and `decision` are JSON, whose class names are resolved in training.
    `settled_weights` says that the class weights are an existing tree's, and not to be scaled.
    """

    growth: Growth
    pruning: Pruning
    class_weights: ClassWeights = None
    decision: Mapping[str, Any] | None = None
    seed: int = declared(SEED)
    max_leaves: int | None = declared(MAX_LEAVES)
    settled_weights: bool = False

    @property
    def search_budget(self) -> int:
        """The leaves that the compact learner searches up to. Smaller budgets share one search."""
        return max(self.max_leaves or 0, COMPACT_LEAVES)

    @property
    def sets_aside(self) -> bool:
        """Whether a third of the cases is kept from growing, unless others are given to prune."""
        return self.pruning.method == "rep"

    @property
    def growing_key(self) -> Hashable:
        """Recipes with equal keys can prune one grown tree."""
        weights = self.class_weights
        named = frozenset(weights.items()) if isinstance(weights, Mapping) else weights
        key = self.growth, named, self.sets_aside, self.seed
        is_compact = self.growth.algorithm == "compact"
        return (*key, self.search_budget, repr(self.decision)) if is_compact else key

    def as_dict(self) -> dict[str, Any]:
        return {
            "growth": self.growth.as_dict(),
            "pruning": self.pruning.as_dict(),
            "class_weights": self.class_weights,
            "decision": self.decision,
            **{name: getattr(self, name) for name in RECIPE_OPTIONS},
        }


RECIPE_OPTIONS = options_of(Recipe)
"""The options that stand at the top of a request, outside `growth` and `pruning`."""


def parse_recipe(given: Mapping[str, Any], classes: Sequence[str] | None = None) -> Recipe:
    """Read a recipe's keys, and no others. Without `classes`, any text passes for a class."""
    weights, decision = given.get("class_weights"), given.get("decision")
    if classes is None:
        classes = [*_names(weights, 1), *_names(decision, 3)]
    growth = parse_growth(given.get("growth"))
    decided = parse_decision(decision, classes)
    declared_values = {
        name: option.check(name, given[name])
        for name, option in RECIPE_OPTIONS.items()
        if given.get(name) is not None
    }
    if growth.algorithm == "compact":
        leaves = declared_values.setdefault("max_leaves", COMPACT_LEAVES)
        if leaves > MOST_COMPACT_LEAVES:
            detail = f"max_leaves may be at most {MOST_COMPACT_LEAVES} with the algorithm compact."
            raise InputError("invalid_option", detail)
    return Recipe(
        growth,
        parse_pruning(given.get("pruning"), growth),
        parse_class_weights(weights, classes),
        decided.as_dict() if decided else None,
        **declared_values,
    )


def parse_class_weights(given: object, classes: Sequence[str]) -> ClassWeights:
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, Mapping):
        detail = f'class_weights must be "balanced" or {{CLASS: WEIGHT}}, not {given!r:.100}.'
        raise InputError("invalid_option", detail)
    named = by_class("class_weights", given, classes).items()
    return {name: CLASS_WEIGHT.check(f"class_weights[{name!r}]", w) for name, w in named} or None


def _names(given: object, depth: int) -> list[str]:
    """Collect all text that could be a class name, so that an option is checked without a table."""
    if isinstance(given, Mapping) and depth:
        parts = [*given, *given.values()]
        return [name for part in parts for name in _names(part, depth - 1)]
    return [given] if isinstance(given, str) else []
