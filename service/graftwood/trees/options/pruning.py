"""How to prune: the options, their defaults, and which go together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.options.declaration import Option, check_options
from graftwood.trees.options.growth import Growth

METHODS: dict[str, dict[str, Any]] = {
    "ebp": {"confidence": 0.25, "grafting": True, "bound": "c45"},
    "pep": {},
    "ccp": {"alpha": None, "one_standard_error": False},
    "rep": {},
    "mep": {"prior_weight": 2.0},
    "cvp": {"critical_value": None},
    "none": {},
}
"""Each pruner's options, with their defaults."""

DEFAULT_METHOD = {"c45": "ebp", "id3": "none", "cart": "ccp"}

PRUNING_OPTIONS = {
    "method": Option(
        "string", "The pruner. Default ebp for c45, none for id3, ccp for cart.", tuple(METHODS)
    ),
    "confidence": Option(
        "number", "ebp: lower values prune more. Default 0.25.", most=1, exclusive=True
    ),
    "grafting": Option("boolean", "ebp: let a test's largest branch replace it. Default true."),
    "bound": Option(
        "string",
        "ebp: how a leaf's error rate is bounded. Default c45.",
        ("c45", "exact", "wilson"),
    ),
    "alpha": Option("number", "ccp: the price of a leaf. Default chosen by cross-validation."),
    "one_standard_error": Option(
        "boolean", "ccp without alpha: take the smallest tree within a standard error of the best."
    ),
    "prior_weight": Option("number", "mep: higher values prune more. Default 2."),
    "critical_value": Option("number", "cvp: the gain that a test must reach. Required."),
}


@dataclass(frozen=True)
class Pruning:
    """`options` holds every option of `method`, and no other."""

    method: str
    options: Mapping[str, Any]

    def as_dict(self) -> dict[str, Any]:
        return {"method": self.method, **self.options}


def parse_pruning(given: Mapping[str, Any] | None, growth: Growth) -> Pruning:
    options = check_options("pruning", given, PRUNING_OPTIONS)
    method = options.pop("method", DEFAULT_METHOD[growth.algorithm])
    for name in options:
        if name not in METHODS[method]:
            owner = next(other for other, names in METHODS.items() if name in names)
            detail = f"pruning.{name} belongs to the method {owner}, not to {method}."
            raise InputError("invalid_option", detail)
    if method == "cvp" and not options:
        raise InputError("invalid_option", "The method cvp needs pruning.critical_value.")
    if "alpha" in options and options.get("one_standard_error"):
        detail = "pruning.one_standard_error chooses alpha, so it cannot go with pruning.alpha."
        raise InputError("invalid_option", detail)
    return Pruning(method, METHODS[method] | options)
