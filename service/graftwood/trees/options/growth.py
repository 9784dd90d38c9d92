"""How to grow: the options, their defaults, and which go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from graftwood.errors import InputError
from graftwood.trees.options.declaration import Option, check_options, declared, options_of

# The option `monotonic`: features with which a class's rate may only rise, or only fall.

_PLACE = "growth.monotonic"
_FORM = '{"class": CLASS, "increasing": [FEATURE, ...], "decreasing": [FEATURE, ...]}'


@dataclass(frozen=True)
class Monotonic:
    class_name: str
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]

    def as_dict(self) -> dict[str, Any]:
        lists = {"increasing": list(self.increasing), "decreasing": list(self.decreasing)}
        return {"class": self.class_name, **lists}

    def check(self, types: Mapping[str, str], classes: Sequence[str] | None) -> None:
        """Refuse a name that does not suit a table with these features' types and classes."""
        if classes is not None and self.class_name not in classes:
            listed = ", ".join(map(repr, classes[:10]))
            _refuse(
                f".class names {self.class_name!r:.100}, which is none of the classes: {listed}"
            )
        for name in (*self.increasing, *self.decreasing):
            if name not in types:
                _refuse(f" names {name!r:.100}, which is not a feature")
            if types[name] == "categorical":
                _refuse(f" names {name!r:.100}, but a category's values have no order")


def parse_monotonic(_place: str, given: Any) -> Monotonic:
    if not isinstance(given, Mapping) or not given.keys() <= {"class", "increasing", "decreasing"}:
        _refuse(f" must be {_FORM}")
    if not isinstance(given.get("class"), str):
        _refuse(".class must name the class whose rate is meant, as text")
    increasing, decreasing = _names(given, "increasing"), _names(given, "decreasing")
    if not increasing and not decreasing:
        _refuse(" must list a feature as increasing or decreasing")
    if both := set(increasing) & set(decreasing):
        _refuse(f" lists {min(both)!r:.100} as both increasing and decreasing")
    return Monotonic(given["class"], increasing, decreasing)


def _names(given: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = [] if given.get(key) is None else given[key]
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        _refuse(f".{key} must be a list of features' names")
    return tuple(dict.fromkeys(names))


def _refuse(fault: str) -> NoReturn:
    raise InputError("invalid_option", f"{_PLACE}{fault}.")


CLASSIC = ("c45", "id3", "cart")


@dataclass(frozen=True)
class Growth:
    """The growth options, each with its value. To add an option, declare a field here.

    A value must be hashable, since recipes with equal growth share one grown tree.
    """

    algorithm: str = declared(
        Option("string", "The learner.", (*CLASSIC, "compact"), default="c45")
    )
    criterion: str = declared(
        Option(
            "string",
            "What chooses a test.",
            ("gain_ratio", "gain", "gini"),
            default="gain_ratio",
            default_for={"id3": "gain", "cart": "gini", "compact": "gain"},
            owners=CLASSIC,
        )
    )
    min_cases: int = declared(
        Option(
            "integer",
            "The cases that two branches of a test must have.",
            least=1,
            default=2,
            default_for={"id3": 1, "cart": 1, "compact": 1},
            owners=CLASSIC,
        )
    )
    thresholds: str = declared(
        Option(
            "string",
            "Cut at a value seen in training, or halfway between two.",
            ("observed", "midpoint"),
            default="observed",
            default_for={"cart": "midpoint", "compact": "midpoint"},
        )
    )
    subsets: bool = declared(
        Option(
            "boolean",
            "Group a category's values into fewer branches.",
            default=False,
            owners=("c45",),
        )
    )
    max_depth: int | None = declared(
        Option("integer", "The most tests on the way to a leaf. By default, no limit.")
    )
    min_gain: float = declared(
        Option(
            "number",
            "A node stays a leaf if its best test gains less.",
            default=0.0,
            owners=CLASSIC,
        )
    )
    missing: str = declared(
        Option(
            "string",
            "A case with no value takes every branch in part, or the commonest value's.",
            ("fractional", "most_common"),
            default="fractional",
            owners=CLASSIC,
        )
    )
    objective: str = declared(
        Option(
            "string",
            "What the search makes least: log_loss ranks by risk, and error gets classes right.",
            ("log_loss", "error"),
            default="log_loss",
            owners=("compact",),
        )
    )
    min_rows: int = declared(
        Option(
            "integer",
            "The rows that every leaf must have. A whole-number weight counts as repeats.",
            least=1,
            default=10,
            owners=("compact",),
        )
    )
    round: bool = declared(
        Option(
            "boolean",
            "Prefer round thresholds where that costs next to nothing.",
            default=False,
            owners=("compact",),
        )
    )
    monotonic: Monotonic | None = declared(  # noqa: RUF009
        Option(
            "object",
            "`{class, increasing, decreasing}`: the features with which that class's rate may "
            "only rise, or only fall.",
            owners=("compact",),
            parse=parse_monotonic,
        )
    )

    def as_dict(self) -> dict[str, Any]:
        """The options as JSON. Those that only `compact` takes are left out for other learners."""
        options = vars(self) | {"monotonic": self.monotonic and self.monotonic.as_dict()}
        return {
            name: value
            for name, value in options.items()
            if self.algorithm == "compact" or GROWTH_OPTIONS[name].owners != ("compact",)
        }


GROWTH_OPTIONS = options_of(Growth)

ALGORITHMS: dict[str, dict[str, Any]] = {
    algorithm: {
        name: option.default_with(algorithm)
        for name, option in GROWTH_OPTIONS.items()
        if option.default_for
    }
    for algorithm in GROWTH_OPTIONS["algorithm"].choices
}
"""Each learner's defaults, for the options whose default depends on the learner."""


def parse_growth(given: Mapping[str, Any] | None) -> Growth:
    """Check a request's `growth`, and fill in the learner's defaults."""
    options = check_options("growth", given, GROWTH_OPTIONS)
    algorithm = options.get("algorithm", Growth.algorithm)
    growth = Growth(**ALGORITHMS[algorithm] | options)
    if (growth.criterion == "gini") != (algorithm == "cart"):
        raise InputError(
            "invalid_option",
            f"growth.criterion {growth.criterion} does not go with the algorithm {algorithm}: "
            "cart uses gini, and the others gain or gain_ratio.",
        )
    for name, value in options.items():
        option = GROWTH_OPTIONS[name]
        # Stored options list every default, and must be accepted when they are sent back.
        if not option.belongs_to(algorithm) and value != option.default_with(algorithm):
            detail = f"growth.{name} goes with {' or '.join(option.owners)}, not with {algorithm}."
            raise InputError("invalid_option", detail)
    return growth
