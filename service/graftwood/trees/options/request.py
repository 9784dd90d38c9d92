"""The options of a training beyond its recipe: which columns, which rows, and what to compare.

A request keeps one form, this JSON, from the caller to the job's row and the version's `options`.
A key that is added to `ColumnOptions` is taken by train and compare, `--set` and the train form, is
stored with the version when it is given, and is repeated by `retrain`. This imports no NumPy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, get_args

from graftwood.declaration import Invalid, Option, null_is_default
from graftwood.errors import InputError
from graftwood.trees.options.recipe import (
    MOST_COMPACT_LEAVES,
    ClassWeights,
    GrowthOption,
    MaxLeaves,
    Name,
    PruningOption,
    Recipe,
    RecipeOptions,
    Share,
    SharedOptions,
    class_only_option,
    load_option,
    parse_growth,
    parse_recipe,
)

MOST_CANDIDATES = 500
MANY_ROWS = 50_000
Task = Literal["classification", "regression", "poisson"]
CLASSIFICATION: Task = "classification"
HOLDOUT_FORMS = (
    '{"fraction": 0.3}, {"last": 0.3}, {"column": "opened", "last": 0.2} or '
    '{"column": "opened", "from": "2024-01-01"}'
)


@dataclass(frozen=True, eq=False)
class ColumnOption(Option):
    """An option that names a column. The train form offers those that have one of `types`."""

    types: tuple[str, ...] = ()
    title: str = ""


HoldoutRule = TypedDict(
    "HoldoutRule",
    {"fraction": Share, "last": Share, "column": Name, "from": float | str},
    total=False,
)
null_is_default(HoldoutRule)


def _has_one_form(holdout: Mapping[str, Any]) -> None:
    if set(holdout) not in ({"fraction"}, {"last"}, {"column", "last"}, {"column", "from"}):
        raise Invalid(f"must be like {HOLDOUT_FORMS}, not {holdout!r:.100}")


Holdout = Annotated[
    Mapping[str, Any],
    Option(
        "Rows to set aside and report on as `metrics.test`: `{fraction}` at random, "
        "the `{last}` fraction of the file, the latest fraction by a date or number, as "
        "`{column, last}`, or those from a date or number on, as `{column, from}`.",
        shape=HoldoutRule,
        check=_has_one_form,
        wanted=f"like {HOLDOUT_FORMS}",
        code="invalid_option",
        example=None,
    ),
]
KeepTogether = str | Literal[False] | None
Groups = Annotated[
    list[str] | None,
    Option("Columns to break the report down by. The tree need not use them.", example=None),
]
Folds = Annotated[
    int | None,
    Option(
        "Cross-validate in this many folds, to measure a tree on rows that it has not seen.",
        least=2,
        most=100,
        example=10,
    ),
]
TestDataset = Annotated[str | None, Option("A dataset to evaluate on.", example=None)]
PruningDataset = Annotated[
    str | None, Option("rep: a dataset to prune by, new to the tree.", example=None)
]


class ColumnOptions(TypedDict, total=False):
    """What each column is for, and which rows are set aside."""

    target: Annotated[str, Option("By default, the last column.", example="play")]
    task: Annotated[
        Task,
        Option(
            "Whether the target is a class, an amount, or a count over time. By default, a target "
            "of more than 20 different numbers is an amount, unless an option is only for classes.",
            example=None,
        ),
    ]
    exposure: Annotated[
        str | None,
        ColumnOption(
            "A numeric column with the time over which each row's count arose, such as the years "
            "insured. It implies the task poisson.",
            types=("numeric",),
            example=None,
        ),
    ]
    ignore: Annotated[list[str], Option("Columns to leave out.", example=[])]
    weight: Annotated[
        str | None,
        ColumnOption(
            "A numeric column that says how much each row counts.",
            types=("numeric",),
            title="Row weights",
            example=None,
        ),
    ]
    keep_together: Annotated[
        KeepTogether,
        Option(
            "A column, such as a customer's id, whose rows stay on one side of every random "
            "holdout and fold. It is no feature. By default, a column that is plainly a repeated "
            "identifier; false turns that off.",
            wanted="a column's name or false",
            example=None,
        ),
    ]
    holdout: Holdout | None
    groups: Groups
    protected: Annotated[
        list[str] | None,
        Option(
            "Columns, such as sex or race, that the tree may never test. Each is always one of "
            "the `groups`.",
            example=None,
        ),
    ]
    favourable: Annotated[
        Name | None,
        Option(
            "The class that a person hopes for, such as approved. Groups are compared by how often "
            "they are given it.",
            example=None,
        ),
    ]


class DataOptions(ColumnOptions, SharedOptions, total=False):
    """What both a training and a comparison take."""

    folds: Folds
    test_dataset: TestDataset


@null_is_default
class TrainingOptions(DataOptions, RecipeOptions, total=False):
    """All that decides how a version is learned and measured, apart from its dataset."""

    pruning_dataset: PruningDataset


# A comparison.

MetricName = Literal[
    "error",
    "auc",
    "log_loss",
    "cost",
    "rmse",
    "mae",
    "r2",
    "deviance",
    "deviance_explained",
    "gini",
]
METRICS: tuple[str, ...] = get_args(MetricName)
METRICS_OF: dict[str, tuple[str, ...]] = {
    "classification": ("error", "auc", "log_loss", "cost"),
    "regression": ("rmse", "mae", "r2"),
    "poisson": ("deviance", "deviance_explained", "gini"),
}
"""What each task's candidates may be ranked by. The first is the usual one."""


@null_is_default
class Candidate(TypedDict, total=False):
    growth: GrowthOption
    pruning: PruningOption
    class_weights: ClassWeights
    max_leaves: MaxLeaves


Candidates = Annotated[list[Candidate], Option(least=1, most=MOST_CANDIDATES)]


class ComparisonOptions(DataOptions, total=False):
    candidates: Annotated[
        Candidates | None, Option("By default, a grid that suits the metric.", example=None)
    ]
    metric: Annotated[
        MetricName,
        Option(
            "What candidates are ranked by. The default is error; or cost if `decision` has costs; "
            "or else auc if there is a cutoff or there are `class_weights`. For an amount it is "
            "rmse, and for a count deviance."
        ),
    ]


def asks_for_classes(asked: Mapping[str, Any]) -> bool:
    """Whether a request has an option that only a target of classes takes."""
    recipes = asked, *(asked.get("candidates") or ())
    if asked.get("favourable") is not None:
        return True
    return asked.get("metric") in METRICS_OF[CLASSIFICATION] or any(map(class_only_option, recipes))


def default_folds(rows: int) -> int:
    """The folds of a comparison. With many rows, five rank as well as ten, in half the time."""
    return 5 if rows >= MANY_ROWS else 10


def check_metric(
    metric: object,
    decision: object = None,
    class_weights: object = None,
    task: str = CLASSIFICATION,
) -> str:
    """The metric that was asked for, or else the one that suits the user's other options."""
    has_costs = isinstance(decision, Mapping) and "costs" in decision
    if metric is None:
        # Error counts all mistakes alike, so it would pick the tree that misses the favoured class.
        return "cost" if has_costs else "auc" if decision or class_weights else METRICS_OF[task][0]
    name: str = load_option(MetricName, metric, "metric")
    if name not in METRICS_OF[task]:
        takes = ", ".join(METRICS_OF[task])
        detail = f"The metric {name} does not go with the task {task}, which takes {takes}."
        raise InputError("invalid_option", detail)
    if name == "cost" and not has_costs:
        detail = 'The metric cost needs a decision of the form {"costs": {ACTUAL: COST}}.'
        raise InputError("invalid_option", detail)
    return name


def parse_candidates(
    given: object, classes: Sequence[str] | None, shared: Mapping[str, Any] | None = None
) -> list[Recipe]:
    """The recipes of a user's candidates. `shared` holds the defaults of each."""
    shared = shared or {}
    most_leaves = parse_recipe(shared, classes).max_leaves  # a fault here is no candidate's
    recipes = []
    for index, candidate in enumerate(load_option(Candidates, given, "candidates")):
        try:
            options = {**shared, "max_leaves": None, **candidate}
            recipes.append(parse_within(options, classes, most_leaves))
        except InputError as error:
            raise InputError(error.code, f"candidates[{index}]: {error.detail}") from error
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
