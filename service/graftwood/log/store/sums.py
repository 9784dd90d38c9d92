"""What a tally adds up of numeric outcomes, which are too many to be counted apart.

These are stored, so a term may be added only at the end, and only with a migration.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LARGEST_TERM = 1e250  # so that no sum overflows
LEAST_EXPECTED = 1e-300


class ErrorTerms(NamedTuple):
    """Of an amount. `error` is the outcome less the answer, and `held` is 1 if `range` held it.

    `offset` is the outcome less its tally's own value, which for a blend is a rounded answer. Its
    sums give the outcomes' variance, without the digits that a large mean would cancel.
    """

    error: float
    square: float
    fourth: float
    absolute: float
    held: float
    offset: float
    offset_square: float


class EventTerms(NamedTuple):
    """Of a count. `log_rate` is events * log(events / exposure), and products serve intervals."""

    exposure: float
    events: float
    expected: float
    deviance: float
    log_rate: float
    events_events: float
    events_expected: float
    expected_expected: float
    deviance_deviance: float
    deviance_exposure: float
    exposure_exposure: float


def terms_of(values: Sequence[float], actual: Sequence[float], own: float) -> list[float]:
    """What one answer and its outcome add to a tally whose value is `own`."""
    terms = _errors(values, actual[0], own) if len(actual) == 1 else event_terms(values[0], *actual)
    return [max(-LARGEST_TERM, min(term, LARGEST_TERM)) for term in terms]


def _errors(values: Sequence[float], actual: float, own: float) -> ErrorTerms:
    (value, low, high), offset = values, actual - own
    error = actual - value
    square, held = error * error, float(low <= actual <= high)
    return ErrorTerms(error, square, square * square, abs(error), held, offset, offset * offset)


def event_terms(rate: float, events: float, exposure: float) -> EventTerms:
    expected = max(rate * exposure, LEAST_EXPECTED)
    log_events = math.log(events) if events else 0.0
    deviance = max(2 * (events * (log_events - math.log(expected)) - events + expected), 0.0)
    log_rate = events * (log_events - math.log(exposure))
    of_counts = events * events, events * expected, expected * expected
    of_deviance = deviance * deviance, deviance * exposure, exposure * exposure
    return EventTerms(exposure, events, expected, deviance, log_rate, *of_counts, *of_deviance)


def exact_sum(terms: Iterable[float]) -> list[float]:
    """A few floats whose sum is exactly that of the terms, the largest first.

    With one float, a mistyped outcome of 1e12 would round the other outcomes' squares away, and
    correcting it would not bring them back.
    """
    rest, parts = list(terms), []
    while part := math.fsum(rest):
        parts.append(part)
        rest.append(-part)
    return parts
