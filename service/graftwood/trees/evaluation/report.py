"""The typed records of an evaluation, as stored and sent. An undefined figure is None.

Importing this does not load the kernels.
"""

from typing import NotRequired, TypedDict


class RocPoints(TypedDict):
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    cutoff: list[float | None]


class Gain(TypedDict):
    """A row of a gains table.

    The top `share` of the cases by probability holds `captured` of the class, which is `lift` times
    what a random sample would.
    """

    share: float
    captured: float
    lift: float


class CalibrationBin(TypedDict):
    """Rows of similar predicted probability: its mean, and the observed rate with its interval."""

    rows: int
    predicted: float
    observed: float
    interval: list[float]


class CutoffPerformance(TypedDict):
    """The effect of predicting a class from `cutoff` up. `volume` is the share predicted so."""

    cutoff: float
    volume: float
    precision: float | None
    recall: float | None
    cost: float
    false_positives: float
    false_negatives: float


LeafPerformance = TypedDict(
    "LeafPerformance",
    {
        "node": int | None,  # None sums up the leaves that are not listed
        "rows": float,
        "effective_rows": float,
        "counts": list[float],
        "class": str | None,  # what it answers, and what the rates are of
        "rate": float | None,
        "interval": list[float] | None,
        "training_rate": float | None,
    },
)

GroupClass = TypedDict(
    "GroupClass",
    {
        "class": str,
        "share": float,
        "ratio": float | None,
        "false_positive_rate": float | None,
        "false_negative_rate": float | None,
    },
)


class GroupPerformance(TypedDict):
    """The rows with one value in a column. A `group` of None sums up those not listed."""

    group: str | None
    rows: int
    cases: float
    small: bool
    error_rate: float
    per_class: list[GroupClass]


class Breakdown(TypedDict):
    column: str
    groups: list[GroupPerformance]


ClassPerformance = TypedDict(
    "ClassPerformance",
    {
        "class": str,
        "cases": float,
        "precision": float | None,
        "recall": float | None,
        "specificity": float | None,
        "f1": float | None,
        "auc": float | None,
        "roc": RocPoints | None,
        "ks": NotRequired[float | None],
        "gains": NotRequired[list[Gain] | None],
        "calibration": NotRequired[list[CalibrationBin] | None],
        "cutoffs": NotRequired[list[CutoffPerformance] | None],
    },
)


class Performance(TypedDict):
    """The metrics of a tree on a set of cases."""

    rows: int
    cases: float
    errors: float
    error_rate: float
    accuracy: float
    accuracy_interval: list[float]
    majority_accuracy: float
    kappa: float | None
    log_loss: float
    brier: NotRequired[float]
    auc: float | None
    cost: float | None
    classes: list[str]
    confusion: list[list[float]]
    per_class: list[ClassPerformance]


class FoldPerformance(TypedDict):
    rows: int
    error_rate: float
    leaves: int


class Report(Performance):
    """A `Performance`, with how and on what it was measured.

    Release 0.1.0 stored none of the optional keys. Cross-validation measures other trees than
    this one, so its `leaves`, `stability` and `blended_rows` are None.
    """

    method: str
    leaves: NotRequired[list[LeafPerformance] | None]
    blended_rows: NotRequired[int | None]
    stability: NotRequired[float | None]
    groups: NotRequired[list[Breakdown]]


class SizePerformance(TypedDict):
    """How the folds' trees did under one budget of leaves."""

    max_leaves: int
    error_rate: float
    auc: float | None
    log_loss: float


class CrossValidationReport(Report):
    """A cross-validation's report. It has `by_size` if the learner grows a tree for each size."""

    folds: int
    seed: int
    per_fold: list[FoldPerformance]
    by_size: NotRequired[list[SizePerformance]]


class TrainingErrors(TypedDict):
    """A tree's errors on the cases that grew it, and those expected on as many new ones."""

    cases: float
    errors: float
    error_rate: float
    pessimistic_errors: float
    pessimistic_error_rate: float


class Sizes(TypedDict):
    """The `Tree.size` before and after pruning."""

    grown: dict[str, int]
    pruned: dict[str, int]


class TrainingMetrics(TypedDict):
    size: Sizes
    training: TrainingErrors


class Importance(TypedDict):
    feature: str
    importance: float
    usage: float
    tests: int


class LeafErrors(TypedDict):
    node: int
    cases: float
    errors: float
    upper_error_rate: float
