"""A recipe: the options that, with the table, determine which tree is learned.

Each option is declared once, here. Its check, its help, OpenAPI, `--set` and the train form follow.
NumPy and marshmallow are not imported with this module, so that `graftwood --help` stays quick.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypedDict, cast

from graftwood.declaration import Field, Invalid, Option, fields_of, null_is_default
from graftwood.errors import InputError

LARGEST = 10**9
"""No count or weight in an option needs more, and whole numbers must fit the kernels' types."""
Count = Annotated[int, Option(least=1, most=LARGEST)]
Amount = Annotated[float, Option(least=0, most=LARGEST)]
Name = Annotated[str, Option(allows_nul=True)]  # of a class or a column, as a file gave it
Share = Annotated[float, Option(above=0, below=1)]


@dataclass(frozen=True, eq=False)
class MethodOption(Option):
    """An option that depends on the learner or the pruner.

    `owners` are the learners or pruners that take it; with none listed, all do. `default_for`
    overrides its default for some learners.
    """

    owners: tuple[str, ...] = ()
    default_for: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_one_default(self) -> bool:
        return not (self.owners or self.default_for)

    def belongs_to(self, owner: str) -> bool:
        return not self.owners or owner in self.owners

    def describe(self, default: object) -> str:
        sentences = [self.help]
        if self.owners:
            sentences.append(f"Only for {_listed(self.owners)}.")
        defaults = [] if default is None else [_written(default)]
        owners_of: dict[str, list[str]] = {}
        for owner in filter(self.belongs_to, self.default_for):
            owners_of.setdefault(_written(self.default_for[owner]), []).append(owner)
        defaults += [f"{value} for {_listed(owners)}" for value, owners in owners_of.items()]
        if defaults:
            sentences.append(f"Default {'; '.join(defaults)}.")
        return " ".join(sentences)


def _listed(names: Sequence[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _written(value: object) -> str:
    """A default as a user would type it."""
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def method_option(declared: Field) -> MethodOption:
    assert isinstance(declared.option, MethodOption)
    return declared.option


def _default_for(declared: Field, algorithm: str) -> Any:
    return method_option(declared).default_for.get(algorithm, declared.default)


def load_option(kind: Any, given: object, place: str = "") -> Any:
    """`graftwood.schemas.load`, which is imported only when it is first needed."""
    from graftwood.schemas import load

    return load(kind, given, place)


def class_label(place: str, name: object, classes: Sequence[str]) -> int:
    """Look up a class's index. `place` names the option in the error for an unknown class."""
    if isinstance(name, str) and name in classes:
        return classes.index(name)
    listed = ", ".join(map(repr, classes[:10])) + (", ..." if len(classes) > 10 else "")
    detail = f"{place} names {name!r:.100}, which is not a class. The classes are {listed}."
    raise InputError("invalid_option", detail)


# Growing.

CLASSIC, COMPACT = ("c45", "id3", "cart"), ("compact",)
COMPACT_LEAVES, MOST_COMPACT_LEAVES = 12, 64


@null_is_default
@dataclass(frozen=True)
class Monotonic:
    """The features with which a class's rate, or a number, may only rise or only fall."""

    class_name: Annotated[
        Name | None,
        Option("The class whose rate is meant, if the target has classes.", key="class"),
    ] = None
    increasing: tuple[Name, ...] = ()
    decreasing: tuple[Name, ...] = ()

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        rising, falling = (
            dict.fromkeys(given.get(key, ())) for key in ("increasing", "decreasing")
        )
        if not rising and not falling:
            raise Invalid("must list a feature as increasing or decreasing")
        if both := rising.keys() & falling.keys():
            raise Invalid(f"lists {min(both)!r:.100} as both increasing and decreasing")
        return cls(given.get("class_name"), tuple(rising), tuple(falling))

    def as_dict(self) -> dict[str, Any]:
        lists = {"increasing": list(self.increasing), "decreasing": list(self.decreasing)}
        return lists if self.class_name is None else {"class": self.class_name, **lists}

    def check(self, types: Mapping[str, str], classes: Sequence[str] | None) -> None:
        """Refuse a name that does not suit a table with these features' types and classes."""
        if classes is not None:
            if self.class_name is None:
                raise InputError("invalid_option", "growth.monotonic.class must be given.")
            class_label("growth.monotonic.class", self.class_name, classes)
        for name in (*self.increasing, *self.decreasing):
            subject = f"growth.monotonic names {name!r:.100}"
            if name not in types:
                raise InputError("invalid_option", f"{subject}, which is not a feature.")
            if types[name] == "categorical":
                detail = f"{subject}, but a category's values have no order."
                raise InputError("invalid_option", detail)


@null_is_default
@dataclass(frozen=True)
class Growth:
    """How to grow. A value must be hashable, since recipes with equal growth share a grown tree."""

    algorithm: Annotated[
        Literal["c45", "id3", "cart", "compact"],
        MethodOption("The learner. A numeric target takes only compact."),
    ] = "c45"
    criterion: Annotated[
        Literal["gain_ratio", "gain", "gini"],
        MethodOption(
            "What chooses a test.",
            default_for={"id3": "gain", "cart": "gini", "compact": "gain"},
            owners=CLASSIC,
        ),
    ] = "gain_ratio"
    min_cases: Annotated[
        Count,
        MethodOption(
            "The cases that two branches of a test must have.",
            default_for={"id3": 1, "cart": 1, "compact": 1},
            owners=CLASSIC,
        ),
    ] = 2
    thresholds: Annotated[
        Literal["observed", "midpoint"],
        MethodOption(
            "Cut at a value seen in training, or halfway between two.",
            default_for={"cart": "midpoint", "compact": "midpoint"},
        ),
    ] = "observed"
    subsets: Annotated[
        bool, MethodOption("Group a category's values into fewer branches.", owners=("c45",))
    ] = False
    max_depth: Annotated[
        Count | None,
        MethodOption("The most tests on the way to a leaf. By default, no limit.", least=0),
    ] = None
    min_gain: Annotated[
        Amount, MethodOption("A node stays a leaf if its best test gains less.", owners=CLASSIC)
    ] = 0.0
    missing: Annotated[
        Literal["fractional", "most_common"],
        MethodOption(
            "A case with no value takes every branch in part, or the commonest value's.",
            owners=CLASSIC,
        ),
    ] = "fractional"
    objective: Annotated[
        Literal["log_loss", "error"],
        MethodOption(
            "What the search makes least: log_loss ranks by risk, and error gets classes right.",
            owners=COMPACT,
        ),
    ] = "log_loss"
    guided: Annotated[
        bool,
        MethodOption(
            "Search on labels that a booster has smoothed, which fits less noise.",
            owners=COMPACT,
            default_for={"compact": True},
        ),
    ] = False
    min_rows: Annotated[
        Count,
        MethodOption(
            "The rows that every leaf must have. A whole-number weight counts as repeats.",
            owners=COMPACT,
        ),
    ] = 10
    round: Annotated[
        bool,
        MethodOption("Prefer round thresholds where that costs next to nothing.", owners=COMPACT),
    ] = False
    monotonic: Annotated[
        Monotonic | None,
        MethodOption(
            "`{class, increasing, decreasing}`: the features with which that class's rate may "
            "only rise, or only fall. For a numeric target, leave out `class`.",
            owners=COMPACT,
            code="invalid_option",
        ),
    ] = None

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        """Fill in the learner's defaults. `parse_growth` refuses the options of other learners."""
        return cls(**{**ALGORITHMS[given.get("algorithm", cls.algorithm)], **given})

    def as_dict(self) -> dict[str, Any]:
        """The options as JSON. Those that only `compact` takes are left out for other learners."""
        options = vars(self) | {"monotonic": self.monotonic and self.monotonic.as_dict()}
        return {
            name: value
            for name, value in options.items()
            if self.algorithm == "compact" or method_option(GROWTH_OPTIONS[name]).owners != COMPACT
        }


GROWTH_OPTIONS = fields_of(Growth)
ALGORITHMS: dict[str, dict[str, Any]] = {
    algorithm: {
        name: _default_for(declared, algorithm)
        for name, declared in GROWTH_OPTIONS.items()
        if method_option(declared).default_for
    }
    for algorithm in GROWTH_OPTIONS["algorithm"].choices
}
"""Each learner's defaults, for the options whose default depends on the learner."""


def parse_growth(given: Mapping[str, Any] | None, task: str | None = None) -> Growth:
    given = {} if given is None else given
    if _is_numeric(task) and isinstance(given, Mapping) and given.get("algorithm") is None:
        given = {**given, "algorithm": "compact"}
    growth: Growth = load_option(Growth, given, "growth")
    if (growth.criterion == "gini") != ((algorithm := growth.algorithm) == "cart"):
        raise InputError(
            "invalid_option",
            f"growth.criterion {growth.criterion} does not go with the algorithm {algorithm}: "
            "cart uses gini, and the others gain or gain_ratio.",
        )
    for name, declared in GROWTH_OPTIONS.items():
        option = method_option(declared)
        # Stored options list every default, and must be accepted when they are sent back.
        is_default = getattr(growth, name) == _default_for(declared, algorithm)
        if not option.belongs_to(algorithm) and not is_default:
            detail = f"growth.{name} goes with {' or '.join(option.owners)}, not with {algorithm}."
            raise InputError("invalid_option", detail)
    return growth


def _is_numeric(task: object) -> bool:
    return task not in (None, "classification")


# Pruning.

EBP, CCP = ("ebp",), ("ccp",)


@null_is_default
class PruningOptions(TypedDict, total=False):
    method: Annotated[
        Literal["ebp", "pep", "ccp", "rep", "mep", "cvp", "none"],
        MethodOption(
            "The pruner.",
            default="ebp",
            default_for={"id3": "none", "cart": "ccp", "compact": "none"},
        ),
    ]
    confidence: Annotated[Share, MethodOption("Lower values prune more.", default=0.25, owners=EBP)]
    grafting: Annotated[
        bool, MethodOption("Let a test's largest branch replace it.", default=True, owners=EBP)
    ]
    bound: Annotated[
        Literal["c45", "exact", "wilson"],
        MethodOption("How a leaf's error rate is bounded.", default="c45", owners=EBP),
    ]
    alpha: Annotated[
        Amount | None,
        MethodOption("The price of a leaf. By default, cross-validation chooses it.", owners=CCP),
    ]
    one_standard_error: Annotated[
        bool,
        MethodOption(
            "Without alpha, take the smallest tree within a standard error of the best.",
            default=False,
            owners=CCP,
        ),
    ]
    prior_weight: Annotated[
        Amount, MethodOption("Higher values prune more.", default=2.0, owners=("mep",))
    ]
    critical_value: Annotated[
        Amount | None, MethodOption("The gain that a test must reach. Required.", owners=("cvp",))
    ]


PRUNING_OPTIONS = fields_of(PruningOptions)
METHODS: dict[str, dict[str, Any]] = {
    method: {
        name: declared.default
        for name, declared in PRUNING_OPTIONS.items()
        if method in method_option(declared).owners
    }
    for method in PRUNING_OPTIONS["method"].choices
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
    loaded = load_option(PruningOptions, {} if given is None else given, "pruning")
    options = {name: value for name, value in loaded.items() if value is not None}
    method = options.pop("method", _default_for(PRUNING_OPTIONS["method"], growth.algorithm))
    for name in options:
        if name not in METHODS[method]:
            owner = " or ".join(method_option(PRUNING_OPTIONS[name]).owners)
            detail = f"pruning.{name} belongs to the method {owner}, not to {method}."
            raise InputError("invalid_option", detail)
    if method == "cvp" and not options:
        raise InputError("invalid_option", "The method cvp needs pruning.critical_value.")
    if "alpha" in options and options.get("one_standard_error"):
        detail = "pruning.one_standard_error chooses alpha, so it cannot go with pruning.alpha."
        raise InputError("invalid_option", detail)
    return Pruning(method, METHODS[method] | options)


# The whole recipe. These aliases declare the options that several records have.

CutoffRule = TypedDict(
    "CutoffRule", {"class": Name, "cutoff": Annotated[float, Option(least=0, most=1)]}
)


class CostRule(TypedDict):
    costs: Annotated[
        Mapping[Name, Amount | Mapping[Name, Amount]],
        Option("By actual class: the cost of any mistake, or of each wrong answer."),
    ]


DecisionOption = Annotated[
    Mapping[str, Any] | None,
    Option(
        "How probabilities become a class: `{class, cutoff}`, or `{costs}` with the cost of each "
        "mistake by actual class. By default, the most probable class.",
        shape=CutoffRule | CostRule,
        wanted='{"class": CLASS, "cutoff": PROBABILITY} or {"costs": {ACTUAL: {ANSWERED: COST}}}',
        code="invalid_option",
        example=None,
    ),
]
ClassWeight = Annotated[float, Option(above=0, below=LARGEST)]
ClassWeights = Annotated[
    Literal["balanced"] | Mapping[Name, ClassWeight] | None,
    Option(
        "`balanced`, or a weight by class.", wanted='"balanced" or {CLASS: WEIGHT}', example=None
    ),
]
MaxLeaves = Annotated[
    int | None,
    MethodOption(
        f"The most leaves that the tree may have; for compact, up to {MOST_COMPACT_LEAVES}.",
        least=1,
        most=1_000,
        default_for={"compact": COMPACT_LEAVES},
        example=None,
    ),
]
GrowthOption = Annotated[dict[str, Any], Option(shape=Growth, example={"min_cases": 2})]
PruningOption = Annotated[
    dict[str, Any], Option(shape=PruningOptions, example={"confidence": 0.25})
]


class SharedOptions(TypedDict, total=False):
    """The part of a recipe that is the same for any learner, and that a comparison also takes."""

    class_weights: ClassWeights
    decision: DecisionOption
    seed: Annotated[
        int, MethodOption("Settles which cases fall in which fold.", most=2**63 - 1, default=0)
    ]
    max_leaves: MaxLeaves


@null_is_default
class RecipeOptions(SharedOptions, total=False):
    """A recipe as JSON."""

    growth: GrowthOption
    pruning: PruningOption


@dataclass(frozen=True)
class Recipe:
    """The checked options of one training.

    `class_weights` and `decision` are JSON, whose class names are resolved in training.
    """

    growth: Growth
    pruning: Pruning
    class_weights: ClassWeights = None
    decision: DecisionOption = None
    seed: int = 0
    max_leaves: int | None = None
    task: str | None = field(default=None, compare=False)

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

    def as_dict(self) -> RecipeOptions:
        shared = {name: getattr(self, name) for name in fields_of(SharedOptions)}
        methods = {"growth": self.growth.as_dict(), "pruning": self.pruning.as_dict()}
        if _is_numeric(self.task):
            methods["growth"].pop("objective", None)
        return cast(RecipeOptions, methods | shared)


def parse_recipe(given: Mapping[str, Any], classes: Sequence[str] | None = None) -> Recipe:
    """Read a recipe's keys and `task`. Without `classes`, any text passes for a class.

    A numeric `task` makes compact the default learner, and refuses what only classes have.
    """
    refuse_class_only(given, task := given.get("task"))
    growth = parse_growth(given.get("growth"), task)
    options = load_option(
        SharedOptions,
        {name: given[name] for name in fields_of(SharedOptions) if given.get(name) is not None},
    )
    options["class_weights"] = options.get("class_weights") or None
    if classes is not None:
        check_classes(options, classes)
    is_compact = growth.algorithm == "compact"
    if is_compact and options.setdefault("max_leaves", COMPACT_LEAVES) > MOST_COMPACT_LEAVES:
        detail = f"max_leaves may be at most {MOST_COMPACT_LEAVES} with the algorithm compact."
        raise InputError("invalid_option", detail)
    return Recipe(growth, parse_pruning(given.get("pruning"), growth), **options, task=task)


NUMERIC_PRUNERS = ("none", "ccp")


def class_only_option(given: Mapping[str, Any]) -> str | None:
    """The first of a request's recipe options that only classes have, as a message names it."""
    growth, pruning = (_set_options(given.get(key)) for key in ("growth", "pruning"))
    if growth.get("algorithm") in CLASSIC:
        return f"growth.algorithm {growth['algorithm']}"
    if pruning.get("method") in [name for name in METHODS if name not in NUMERIC_PRUNERS]:
        return f"pruning.method {pruning['method']}"
    names = [name for name in ("class_weights", "decision") if given.get(name)]
    for name in (name for name in GROWTH_OPTIONS if name in growth):
        declared = GROWTH_OPTIONS[name]
        is_classic = not method_option(declared).belongs_to("compact")
        is_listed = "algorithm" in growth and growth[name] == _default_for(declared, "compact")
        if name == "objective" or (is_classic and not is_listed):
            names.append(f"growth.{name}")
    if "class" in _set_options(growth.get("monotonic")):
        names.append("growth.monotonic.class")
    of_classes = (name for name in PRUNING_OPTIONS if name not in ("method", *METHODS["ccp"]))
    names += [f"pruning.{name}" for name in of_classes if name in pruning]
    return next(iter(names), None)


def _set_options(given: object) -> dict[str, Any]:
    items = given.items() if isinstance(given, Mapping) else ()
    return {name: value for name, value in items if value is not None}


def refuse_class_only(given: Mapping[str, Any], task: str | None) -> None:
    if _is_numeric(task) and (name := class_only_option(given)):
        raise InputError(
            "invalid_option",
            f"{name} is only for classes, and the task is {task}. That takes the algorithm "
            f"compact, and the pruning method {' or '.join(NUMERIC_PRUNERS)}.",
        )


def parse_class_weights(given: object, classes: Sequence[str]) -> ClassWeights:
    weights: ClassWeights = load_option(ClassWeights, given, "class_weights") or None
    check_classes({"class_weights": weights}, classes)
    return weights


def check_classes(options: SharedOptions, classes: Sequence[str]) -> None:
    """Refuse options that name a class which is not among these."""
    for place, name in _named_classes(options):
        class_label(place, name, classes)


def _named_classes(options: SharedOptions) -> Iterator[tuple[str, str]]:
    decision, weights = options.get("decision") or {}, options.get("class_weights")
    if "class" in decision:
        yield "decision.class", decision["class"]
    for actual, row in decision.get("costs", {}).items():
        yield "decision.costs", actual
        if isinstance(row, Mapping):
            yield from ((f"decision.costs[{actual!r}]", name) for name in row)
    if isinstance(weights, Mapping):
        yield from (("class_weights", name) for name in weights)
