"""How to prune: the options, their defaults, and which go together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.options.declaration import Option, check_options
from graftwood.trees.options.growth import Growth

METHOD = Option(
    "string",
    "The pruner.",
    ("ebp", "pep", "ccp", "rep", "mep", "cvp", "none"),
    default="ebp",
    default_for={"id3": "none", "cart": "ccp", "compact": "none"},
)

PRUNING_OPTIONS = {
    "method": METHOD,
    "confidence": Option(
        "number", "Lower values prune more.", most=1, exclusive=True, default=0.25, owners=("ebp",)
    ),
    "grafting": Option(
        "boolean", "Let a test's largest branch replace it.", default=True, owners=("ebp",)
    ),
    "bound": Option(
        "string",
        "How a leaf's error rate is bounded.",
        ("c45", "exact", "wilson"),
        default="c45",
        owners=("ebp",),
    ),
    "alpha": Option(
        "number", "The price of a leaf. By default, cross-validation chooses it.", owners=("ccp",)
    ),
    "one_standard_error": Option(
        "boolean",
        "Without alpha, take the smallest tree within a standard error of the best.",
        default=False,
        owners=("ccp",),
    ),
    "prior_weight": Option("number", "Higher values prune more.", default=2.0, owners=("mep",)),
    "critical_value": Option(
        "number", "The gain that a test must reach. Required.", owners=("cvp",)
    ),
}

METHODS: dict[str, dict[str, Any]] = {
    method: {name: each.default for name, each in PRUNING_OPTIONS.items() if method in each.owners}
    for method in METHOD.choices
}
"""Each pruner's options, with their defaults."""


@dataclass(frozen=True)
class Pruning:
    """A pruner and its settings. `options` holds every option of `method`, and no other."""

    method: str
    options: Mapping[str, Any]

    def as_dict(self) -> dict[str, Any]:
        return {"method": self.method, **self.options}


def parse_pruning(given: Mapping[str, Any] | None, growth: Growth) -> Pruning:
    """Check a request's `pruning`, and fill in the pruner's defaults."""
    options = check_options("pruning", given, PRUNING_OPTIONS)
    method = options.pop("method", METHOD.default_with(growth.algorithm))
    for name in options:
        if name not in METHODS[method]:
            owner = " or ".join(PRUNING_OPTIONS[name].owners)
            detail = f"pruning.{name} belongs to the method {owner}, not to {method}."
            raise InputError("invalid_option", detail)
    if method == "cvp" and not options:
        raise InputError("invalid_option", "The method cvp needs pruning.critical_value.")
    if "alpha" in options and options.get("one_standard_error"):
        detail = "pruning.one_standard_error chooses alpha, so it cannot go with pruning.alpha."
        raise InputError("invalid_option", detail)
    return Pruning(method, METHODS[method] | options)
