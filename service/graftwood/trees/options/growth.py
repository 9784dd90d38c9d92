"""How to grow: the options, their defaults, and which go together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from graftwood.errors import InputError
from graftwood.trees.options.declaration import Option, check_options

ALGORITHMS: dict[str, dict[str, Any]] = {
    "c45": {"criterion": "gain_ratio", "min_cases": 2, "thresholds": "observed"},
    "id3": {"criterion": "gain", "min_cases": 1, "thresholds": "observed"},
    "cart": {"criterion": "gini", "min_cases": 1, "thresholds": "midpoint"},
}
"""Each learner's defaults."""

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
