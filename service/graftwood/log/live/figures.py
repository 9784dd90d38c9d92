"""The records of a live performance report. A figure is None if there is no outcome to measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

Period = Literal["day", "week", "month"]
IntervalSide = Literal["below", "above"] | None


@dataclass(frozen=True)
class Figures:
    """Accuracy and AUC of some logged answers, measured on the rows that have an outcome."""

    rows: int
    rows_with_outcome: int
    correct: int
    accuracy: float | None
    accuracy_interval: list[float] | None
    auc: float | None


@dataclass(frozen=True)
class PeriodFigures(Figures):
    """The figures of the day, week or month that begins on `start`, in UTC."""

    start: date


@dataclass(frozen=True)
class LeafFigures:
    """How often one node's answer, `label`, was right. A `node` of None stands for blends.

    promised: the probability of `label` that they were given. For blends it is the mean over
        those with an outcome, and so may be None.
    rate: the share of those with an outcome whose outcome was `label`.
    outcomes: rows by the class that they turned out to have.
    """

    node: int | None
    label: str
    rows: int
    rows_with_outcome: int
    promised: float | None
    rate: float | None
    interval: list[float] | None
    outcomes: dict[str, int]


@dataclass(frozen=True)
class VersionFigures(Figures):
    """One version's figures, overall, by period and by leaf.

    `leaves` are in the tree's order, with blends last. The least busy may be left out.
    """

    version: int
    deleted: bool
    periods: list[PeriodFigures]
    leaves: list[LeafFigures]
    leaves_left_out: int


@dataclass(frozen=True)
class CanarySpan:
    """Both versions' figures while the canary's share was constant. `until` is None if it lasts."""

    since: datetime
    until: datetime | None
    canary: Figures
    production: Figures


@dataclass(frozen=True)
class CanaryFigures:
    """A canary compared with the production version, over `spans`, the latest first.

    Both accuracies are means over the spans, with the same weights. `standing` says whether the
    canary's confidence interval lies wholly below or above production's.
    """

    version: int
    against: int
    spans: list[CanarySpan]
    accuracy: float | None = None
    against_accuracy: float | None = None
    standing: IntervalSide = None


@dataclass(frozen=True)
class LivePerformance(Figures):
    """A model's live figures: overall, by version (newest first) and by period (oldest first)."""

    model: str
    period: Period
    since: date | None
    versions: list[VersionFigures]
    periods: list[PeriodFigures]
    canary: CanaryFigures | None


def standing(interval: Sequence[float] | None, other: Sequence[float] | None) -> IntervalSide:
    """Where `interval` lies against `other`. None if they overlap, or if either is unknown."""
    if interval is None or other is None:
        return None
    if interval[1] < other[0]:
        return "below"
    return "above" if interval[0] > other[1] else None
