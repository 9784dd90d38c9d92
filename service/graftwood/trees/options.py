"""How to grow and how to prune: the options, their defaults, and which go together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.option import Option, check_options

ALGORITHMS: dict[str, dict[str, Any]] = {
    "c45": {"criterion": "gain_ratio", "min_cases": 2, "thresholds": "observed"},
    "id3": {"criterion": "gain", "min_cases": 1, "thresholds": "observed"},
    "cart": {"criterion": "gini", "min_cases": 1, "thresholds": "midpoint"},
}
"""Each learner's defaults."""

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

GROWTH_OPTIONS = {
    "algorithm": Option("string", "The learner. Default c45.", tuple(ALGORITHMS)),
    "criterion": Option(
        "string",
        "What chooses a test. Default gain_ratio for c45, gain for id3, gini for cart.",
        ("gain_ratio", "gain", "gini"),
    ),
    "min_cases": Option(
        "integer",
        "The cases that two branches of a test must have. Default 2 for c45, else 1.",
        least=1,
    ),
    "subsets": Option("boolean", "Let c45 group a category's values into fewer branches."),
    "thresholds": Option(
        "string",
        "Cut at a value seen in training, or halfway between two. Default midpoint for cart.",
        ("observed", "midpoint"),
    ),
    "max_depth": Option("integer", "The most tests on the way to a leaf. Default no limit."),
    "min_gain": Option("number", "A node stays a leaf if its best test gains less. Default 0."),
    "missing": Option(
        "string",
        "A case with no value takes every branch in part (default), or the commonest value's.",
        ("fractional", "most_common"),
    ),
}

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
class Growth:
    algorithm: str
    criterion: str
    min_cases: int
    thresholds: str
    subsets: bool = False
    max_depth: int | None = None
    min_gain: float = 0.0
    missing: str = "fractional"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Pruning:
    """`options` holds every option of `method`, and no other."""

    method: str
    options: Mapping[str, Any]

    def as_dict(self) -> dict[str, Any]:
        return {"method": self.method, **self.options}


def parse_growth(given: Mapping[str, Any] | None) -> Growth:
    options = check_options("growth", given, GROWTH_OPTIONS)
    algorithm = options.setdefault("algorithm", "c45")
    growth = Growth(**ALGORITHMS[algorithm] | options)
    if (growth.criterion == "gini") != (algorithm == "cart"):
        raise InputError(
            "invalid_option",
            f"growth.criterion {growth.criterion} does not go with the algorithm {algorithm}: "
            "cart uses gini, and the others gain or gain_ratio.",
        )
    if growth.subsets and algorithm != "c45":
        raise InputError("invalid_option", f"growth.subsets goes with c45, not with {algorithm}.")
    return growth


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
