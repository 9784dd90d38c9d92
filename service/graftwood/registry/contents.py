"""What a version's JSON holds. It is stored and sent as it is.

Stored versions never change, so a key that is added later must be `NotRequired` and read by `get`.
"""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

from graftwood.trees.evaluation.report import (
    CrossValidationReport,
    Importance,
    Report,
    TrainingMetrics,
)
from graftwood.trees.options.recipe import ClassWeights, Recipe

UNKNOWN_OVERLAP = (
    "It is not known whether the tree learned from these rows, since its own are not stored here. "
    "So the figures are not called held-out ones."
)


class ColumnRoles(TypedDict):
    """Which columns of a dataset are not features. An imported version has no `ignore`."""

    target: str
    ignore: NotRequired[list[str]]
    weight: str | None


class RecipeOptions(TypedDict):
    """A `Recipe` as JSON. The keys of `growth` and `pruning` depend on the method."""

    growth: dict[str, Any]
    pruning: dict[str, Any]
    class_weights: ClassWeights
    decision: Mapping[str, Any] | None
    seed: int
    max_leaves: int | None


class CaseOptions(ColumnRoles):
    """Which cases of a dataset a version learns from, and how its reports divide them."""

    seed: NotRequired[int]
    scales_weights: NotRequired[bool]  # weights that are not whole numbers get a mean of 1
    holdout: NotRequired[Mapping[str, Any] | None]
    groups: NotRequired[list[str] | None]


class LearnedWith(TypedDict):
    """How an edited tree's learned parts were cut to size, which retraining repeats."""

    pruning: dict[str, Any]
    max_leaves: int | None


class VersionOptions(CaseOptions):
    """How a version was made. An imported one has only the required keys."""

    growth: NotRequired[dict[str, Any]]
    pruning: NotRequired[dict[str, Any]]
    class_weights: NotRequired[ClassWeights]
    decision: Mapping[str, Any] | None
    max_leaves: NotRequired[int | None]
    pruning_dataset: NotRequired[str | None]
    folds: NotRequired[int | None]
    test_dataset: NotRequired[str | None]
    edits: NotRequired[list[dict[str, Any]]]  # those that made it from its parent
    refitted: NotRequired[bool]  # its dataset is read by the tree's features, not by its own types
    learned_with: NotRequired[LearnedWith]
    retrained_from: NotRequired[int]  # the version whose edits it, or an ancestor, was grown around


class Overlap(TypedDict):
    """The measured rows that equal a learned one. `expected_by_chance` is in rows too."""

    rows: int
    share: float
    expected_by_chance: float | None


class Assessment(Report):
    """A report on a version, which says how far it can be trusted.

    `held_out` is true only when that is known. `overlap` is None if it is unknown, and absent
    from cross-validation and from the reports of release 0.1.0. `holdout` is there if only
    that part of a dataset was measured.
    """

    held_out: bool
    optimistic: bool
    overlap: NotRequired[Overlap | None]
    holdout: NotRequired[Mapping[str, Any]]
    held_out_from_regrowth: NotRequired[bool]  # only tests kept in retraining may have seen them


class CrossValidationAssessment(Assessment, CrossValidationReport):
    pass


class DatasetAssessment(Assessment):
    """A report on a test dataset or, with `holdout` and no `dataset`, on rows set aside."""

    dataset: str | None


class ComparisonSummary(TypedDict):
    """How a version fared in the comparison that it won. `score` is the value of `metric`."""

    metric: str
    score: float | None
    standard_error: float | None
    candidates: int
    optimistic: bool
    note: str


class Advice(TypedDict):
    """A warning with its remedy: the body of a train request, less the version's own dataset."""

    code: str
    detail: str
    request: dict[str, Any]


class Metrics(TrainingMetrics):
    """All that was measured as a version was made. An imported one has only the required keys."""

    rows: NotRequired[int]
    rows_grown_on: NotRequired[int]
    rows_without_target: NotRequired[int]
    rows_without_weight: NotRequired[int]
    importance: list[Importance]
    cross_validation: CrossValidationAssessment | None
    test: DatasetAssessment | None
    comparison: NotRequired[ComparisonSummary]
    origin: NotRequired[Mapping[str, Any]]  # where it was measured, if it came in a bundle
    advice: NotRequired[list[Advice]]  # sent beside the metrics, not among them


class SeenRows(TypedDict):
    """The rows that a version learned from. An imported one knows none.

    used: base64, with a bit for each of the dataset's `rows`, most significant first.
    training, pruning: the fingerprints of the cases.
    """

    rows: NotRequired[int]
    used: NotRequired[str]
    training: str | None
    pruning: str | None


def shown_metrics(metrics: Metrics) -> dict[str, Any]:
    """The metrics less those that a version shows as fields of its own."""
    return {name: value for name, value in metrics.items() if name not in ("size", "advice")}


def case_options(
    roles: ColumnRoles, seed: int, holdout: Mapping[str, Any] | None, groups: list[str] | None
) -> CaseOptions:
    """`holdout` and `groups` are left out unless they were asked for."""
    options = cast(CaseOptions, {**roles, "seed": seed})
    if roles["weight"] is not None:
        options["scales_weights"] = True
    if holdout:
        options["holdout"] = holdout
    if groups:
        options["groups"] = groups
    return options


def version_options(
    cases: CaseOptions,
    recipe: RecipeOptions,
    folds: int | None,
    test_dataset: str | None,
    pruning_dataset: str | None = None,
) -> VersionOptions:
    """The options of a newly trained version."""
    others = {"pruning_dataset": pruning_dataset, "folds": folds, "test_dataset": test_dataset}
    return cast(VersionOptions, {**cases, **recipe, **others})


def recipe_options(recipe: Recipe) -> RecipeOptions:
    return {
        "growth": recipe.growth.as_dict(),
        "pruning": recipe.pruning.as_dict(),
        "class_weights": recipe.class_weights,
        "decision": recipe.decision,
        "seed": recipe.seed,
        "max_leaves": recipe.max_leaves,
    }
