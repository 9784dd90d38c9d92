"""What an evaluation reports, as it is stored and sent. A figure that is undefined is None.

Importing this does not load the kernels.
"""

from typing import NotRequired, TypedDict


class RocPoints(TypedDict):
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    cutoff: list[float | None]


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
    },
)


class Performance(TypedDict):
    """How well a tree answered some cases, whichever they were."""

    rows: int
    cases: float
    errors: float
    error_rate: float
    accuracy: float
    accuracy_interval: list[float]
    majority_accuracy: float
    kappa: float | None
    log_loss: float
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
    """A performance, and how it was measured."""

    method: str


class SizePerformance(TypedDict):
    """How the folds' trees did under one budget of leaves."""

    max_leaves: int
    error_rate: float
    auc: float | None
    log_loss: float


class CrossValidationReport(Report):
    """`by_size` is there if the learner has a tree of its own for each budget."""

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
    """Each is a `Tree.size`."""

    grown: dict[str, int]
    pruned: dict[str, int]


class TrainingMetrics(TypedDict):
    size: Sizes
    training: TrainingErrors


class StoppingCount(TypedDict):
    """Of some `rows`, how many are `changed` to another class by stopping at a missing value."""

    rows: int
    changed: int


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
