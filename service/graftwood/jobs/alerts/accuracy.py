"""Finding that a version's live accuracy has fallen, from the tallies of its log."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial

import orjson
from sqlalchemy import Text, cast, func, select
from sqlalchemy.orm import Session

from graftwood.jobs.alerts.recent import FEWEST_ROWS, first_recent
from graftwood.registry.evaluations import best_report
from graftwood.registry.log.logs import find_log, is_shown, read_classes
from graftwood.registry.log.outcomes import as_spelled_in
from graftwood.registry.records import Version
from graftwood.registry.records.log import LogTally
from graftwood.registry.webhooks.alerts import Finding

ENOUGH_ROWS, LEAST_DAYS = 200, 2
LEAST_FALL, LEAST_STANDARD_ERRORS = 0.05, 3.0
LEAST_FALL_FROM_TRAINING = 0.15  # a tree always does better on the rows that it learned from


@dataclass(frozen=True)
class Sample:
    """Some answers whose outcomes are known."""

    rows: float = 0
    correct: float = 0

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(self.rows + other.rows, self.correct + other.correct)

    @property
    def accuracy(self) -> float:
        return self.correct / self.rows


@dataclass(frozen=True)
class Baseline:
    """What live accuracy is held to. `source` ends the sentence that says so."""

    sample: Sample
    source: str
    least_fall: float = LEAST_FALL


def read_days(session: Session, version: Version) -> dict[int, Sample]:
    """A version's answers that have an outcome, by the day on which they were given."""
    if (log := find_log(session, version.model)) is None:
        return {}
    columns = LogTally.day, LogTally.label, cast(LogTally.outcome, Text)  # JSON cannot be grouped
    tallies = select(*columns, func.sum(LogTally.rows)).filter_by(log=log, version=version.number)
    known = tallies.where(LogTally.outcome.is_not(None), is_shown(LogTally, log))
    found = session.execute(known.group_by(*columns)).all()
    classes = read_classes(session, log).get(version.number)
    days: dict[int, Sample] = {}
    if classes:
        spelled = cache(partial(as_spelled_in, classes))
        for day, label, outcome, rows in found:
            is_right = classes[label] == spelled(orjson.loads(outcome))
            sample = Sample(int(rows), int(rows) if is_right else 0)
            days[day] = days.get(day, Sample()) + sample
    return days


def read_promise(session: Session, version: Version) -> Baseline:
    """The accuracy that a version was measured to have before it was used."""
    if held_out := best_report(session, version):
        rows, accuracy = held_out.report["rows"], held_out.report["accuracy"]
        return Baseline(Sample(rows, rows * accuracy), "on held-out rows")
    training = version.metrics["training"]
    sample = Sample(training["cases"], training["cases"] - training["errors"])
    return Baseline(sample, "on its training rows", LEAST_FALL_FROM_TRAINING)


def find_fall(days: Mapping[int, Sample], promise: Baseline, strictness: float) -> Finding | None:
    """Hold the latest answers that have outcomes to the promise, and to the answers before them.

    Outcomes may come months late, so those answers may be old.
    """
    if not days:
        return None
    rows = {day: int(sample.rows) for day, sample in days.items()}
    first = first_recent(rows, max(days) - LEAST_DAYS + 1, ENOUGH_ROWS)
    recent = _total(sample for day, sample in days.items() if day >= first)
    earlier = _total(sample for day, sample in days.items() if day < first)
    if recent.rows < FEWEST_ROWS * strictness:
        return None
    for baseline in (promise, Baseline(earlier, "on its earlier answers")):
        if _has_fallen(recent, baseline, strictness):
            expected = baseline.sample.accuracy
            detail = (
                f"Accuracy is {recent.accuracy:.1%} on the latest {recent.rows:,} answers "
                f"with an outcome, against {expected:.1%} {baseline.source}."
            )
            return Finding(detail, recent.accuracy, expected, int(recent.rows))
    return None


def _has_fallen(recent: Sample, baseline: Baseline, strictness: float) -> bool:
    """Whether the fall is large, and beyond chance by the test of two proportions."""
    before = baseline.sample
    if not before.rows:
        return False
    pooled = (recent + before).accuracy
    error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / recent.rows + 1 / before.rows))
    least = max(baseline.least_fall, LEAST_STANDARD_ERRORS * error)
    return before.accuracy - recent.accuracy >= least * strictness


def _total(samples: Iterable[Sample]) -> Sample:
    return sum(samples, Sample())
