"""What a version's JSON holds. It is stored and sent as it is.

Stored versions never change, so a key that is added later must be `NotRequired` and read by `get`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypedDict, cast

from graftwood.declaration import Option, fields_of
from graftwood.trees.editing.edits import Edit
from graftwood.trees.evaluation.report import (
    Amount,
    CrossValidationReport,
    HeadlineFigures,
    Importance,
    Report,
    Share,
    Signed,
    TrainingErrors,
    TrainingMetrics,
)
from graftwood.trees.options.recipe import DecisionOption, MaxLeaves, PruningOption
from graftwood.trees.options.request import HoldoutRule, TrainingOptions

UNKNOWN_OVERLAP = (
    "It is not known whether the tree learned from these rows, since its own are not stored here. "
    "So the figures are not called held-out ones."
)


class LearnedWith(TypedDict):
    """How an edited tree's learned parts were cut to size, which retraining repeats."""

    pruning: PruningOption
    max_leaves: MaxLeaves


class VersionOptions(TrainingOptions, total=False):
    """How a version was made: what was asked, with every default filled in, and what follows here.

    An imported one has only `target`, `weight` and `decision`.
    """

    scales_weights: Annotated[bool, Option("Weights that are not whole numbers get a mean of 1.")]
    edits: Annotated[list[Edit], Option("Those that made it from its parent.")]
    refitted: Annotated[
        bool, Option("Its dataset is read by the tree's features, not by its own types.")
    ]
    learned_with: LearnedWith
    retrained_from: Annotated[
        int, Option("The version whose edits it, or an ancestor, was grown around.")
    ]


# A request may leave these out, and a TypedDict has no syntax to require an inherited key.
VersionOptions.__required_keys__ = frozenset({"target", "weight", "decision"})

STORED_EVEN_IF_NULL = (
    "weight", "class_weights", "decision", "max_leaves", "folds", "test_dataset", "pruning_dataset",
)  # fmt: skip


def version_options(request: Mapping[str, Any]) -> VersionOptions:
    """The options of the version that a checked request trains."""
    options = {
        name: request.get(name)
        for name in fields_of(TrainingOptions)
        if request.get(name) is not None or name in STORED_EVEN_IF_NULL
    }
    if options["weight"] is not None:
        options["scales_weights"] = True
    return cast(VersionOptions, options)


class Overlap(TypedDict):
    """The measured rows that equal a learned one. `expected_by_chance` is in rows too."""

    rows: int
    share: Share
    expected_by_chance: Amount | None


class MeasuredPart(HoldoutRule, total=False):
    seed: int


class PartFigures(HeadlineFigures):
    """The main figures of some of a report's rows."""

    rows: int
    distinct: Annotated[int, Option("How many customers, say, those rows are of.")]


class Returning(TypedDict):
    """The measured rows whose `column`, such as a customer's id, is that of a learned row."""

    column: Annotated[str, Option("The version's `keep_together`.")]
    rows: int
    share: Share
    old: Annotated[PartFigures | None, Option("The figures of those rows, if there are any.")]
    new: Annotated[PartFigures | None, Option("The figures of the others, if there are any.")]


class Assessment(Report):
    """A report on a version, which says how far it can be trusted.

    `held_out` is true only when that is known. `overlap` is None if it is unknown, and absent
    from cross-validation and from the reports of release 0.1.0. `holdout` is there if only
    that part of a dataset was measured.
    """

    held_out: bool
    optimistic: bool
    overlap: NotRequired[Overlap | None]
    returning: NotRequired[Returning]
    holdout: NotRequired[Annotated[Mapping[str, Any], Option(shape=MeasuredPart)]]
    held_out_from_regrowth: NotRequired[bool]  # only tests kept in retraining may have seen them


class CrossValidationAssessment(Assessment, CrossValidationReport):
    grown_with_decision: NotRequired[
        Annotated[
            DecisionOption,
            Option("That of the folds' training, if the version's own was set afterwards."),
        ]
    ]


class DatasetAssessment(Assessment):
    """A report on a test dataset or, with `holdout` and no `dataset`, on rows set aside."""

    dataset: str | None


class ComparisonSummary(TypedDict):
    """How a version fared in the comparison that it won. `score` is the value of `metric`."""

    metric: str
    score: Signed | None
    standard_error: Amount | None
    candidates: int
    optimistic: bool
    note: str


class Advice(TypedDict):
    """A warning with its remedy: the body of a train request, less the version's own dataset."""

    code: str
    detail: str
    request: Annotated[dict[str, Any], Option(shape=TrainingOptions)]


class NamedDataset(TypedDict):
    """A dataset as people know it. Both fields are None if it has been deleted."""

    name: str | None
    rows: int | None


class Datasets(TypedDict):
    training: NamedDataset | None
    test: NamedDataset | None
    pruning: NamedDataset | None


class AuditEvent(TypedDict):
    """Something that was done to a version: `what` in a sentence, and `text`, its author's note."""

    model: str
    version: int
    at: str
    by: str
    what: str
    text: str
    elsewhere: bool


class Step(AuditEvent):
    """The making of a version or of one of its ancestors. `text` is the reason given for edits."""

    edits: list[str]


class Provenance(TypedDict):
    """A version's past. `lineage` and `history` start with the oldest."""

    model: str
    version: int
    datasets: Datasets
    excluded: list[str]  # the columns that were not offered to the learner
    lineage: list[Step]
    history: list[AuditEvent]


class ShownMetrics(TypedDict):
    """A version's figures, as the API answers. An imported one has only the required keys."""

    training: TrainingErrors
    rows: NotRequired[int]
    rows_grown_on: NotRequired[int]
    rows_without_target: NotRequired[int]
    rows_without_weight: NotRequired[int]
    rows_without_exposure: NotRequired[int]
    events_without_exposure: NotRequired[Amount]
    importance: list[Importance]
    cross_validation: CrossValidationAssessment | None
    test: DatasetAssessment | None
    comparison: NotRequired[ComparisonSummary]
    origin: NotRequired[
        Annotated[Provenance, Option("Where it was measured, if it came in a bundle.")]
    ]


class Metrics(ShownMetrics, TrainingMetrics):
    """All that was measured as a version was made. `size` and `advice` are sent beside the rest."""

    advice: NotRequired[list[Advice]]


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
