"""Judging logged amounts and rates by their outcomes, from the sums that tallies keep."""

import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

import numpy as np

from graftwood.errors import InputError
from graftwood.log.live.figures import (
    LiveFigures,
    LiveLeaf,
    Move,
    NumericLiveFigures,
    ReplayChanges,
    ReplayTest,
)
from graftwood.log.live.grading import LEAST_ERRORS, MOST_MOVES, MOST_SAMPLES, Grader, Sample, Texts
from graftwood.log.store.logs import Actual
from graftwood.log.store.sums import ErrorTerms, EventTerms
from graftwood.log.store.tallies import Tally
from graftwood.trees.evaluation.metrics import Metric, ratio_of
from graftwood.trees.evaluation.report import NumericPart
from graftwood.trees.reading.numbers import plain_number
from graftwood.trees.reading.record import SPACES
from graftwood.trees.table import Feature, Floats, Ints
from graftwood.trees.targets.numbers.metrics import (
    ACTUAL_TO_EXPECTED,
    DEVIANCE,
    DEVIANCE_EXPLAINED,
    MAE,
    R2,
    RMSE,
    NumberEvaluator,
    RateEvaluator,
    mean_interval,
    paired_sums,
)
from graftwood.trees.targets.numbers.target import deviances
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.wording import shown

LARGEST = 1e30
FEWEST_COMPARED = 30
"""Losses are skewed, so an interval from fewer outcomes is too narrow to judge a canary by."""
MOST_PAIRS = 10_000
"""A replay follows this many changes of answer. Hardly any two blends make the same."""

# What an alert needs, beside standard errors. Against training rows it needs more, since a tree
# always does better on those.
LEAST_RMSE_RISE, LEAST_RATIO = 0.2, 1.25
LEAST_EXPLAINED_FALL, LEAST_SHARE_LOST = 0.02, 0.25
FROM_TRAINING = 2.5


class NumericGrader(Grader):
    """What amounts and rates share. The headline is a mean loss, or the root of one."""

    power: ClassVar[int]  # that makes the headline the mean loss

    @abstractmethod
    def part(self, known: Sequence[Tally]) -> NumericPart:
        """Predicted against actual, for some tallies that have outcomes. There may be none."""

    @abstractmethod
    def scores(self, known: Sequence[Tally]) -> NumericLiveFigures:
        """The other live figures of such tallies."""

    @abstractmethod
    def losses(self, answers: Floats, outcomes: Floats) -> Floats:
        """Each row's loss. `outcomes` is float64 (rows, keys)."""

    def cells(self, actual: Actual) -> Sequence[float]:
        assert isinstance(actual, list)
        return actual

    def columns(self, target: Target) -> dict[str, Feature]:
        pairs = zip(self.keys, target.columns, strict=False)
        return {key: Feature(name, "numeric") for key, name in pairs}

    def actuals(self, target: Target, outcomes: Sequence[Actual]) -> Actuals:
        y = np.array(outcomes, np.float64)
        return y if len(self.keys) > 1 else y[:, 0]

    def grade(self, tallies: Sequence[Tally]) -> "NumericTallies":
        return NumericTallies(self, tallies)

    def pooled(
        self, parts: Sequence[Mapping[str, Any]], shares: Floats
    ) -> tuple[float, list[float] | None]:
        key, root = self.metrics[0].key, 1 / self.power
        losses = np.array([each[key] for each in parts]) ** self.power
        # A single row has no interval, and could be far from the mean.
        highs = [(each[f"{key}_interval"] or [3 * each[key]])[-1] for each in parts]
        loss = float(shares @ losses)
        half = math.hypot(*(shares * (np.array(highs) ** self.power - losses)))
        if sum(each["rows_with_outcome"] for each in parts) < FEWEST_COMPARED:
            return loss**root, None
        return loss**root, [max(loss - half, 0.0) ** root, (loss + half) ** root]

    def training_sample(self, training: Mapping[str, Any], metric: Metric) -> Sample | None:
        value = training.get(metric.key, metric.ideal)
        return None if value is None else Sample(training["cases"], value)

    def comparison(self, target: Target) -> "NumericComparison":
        return NumericComparison(self)


def _number(text: str | None, key: str, place: str, least: float = -LARGEST) -> float:
    number = plain_number(str(text).strip(SPACES))
    if number is None or not least <= number <= LARGEST:
        wanted = f"a number from {least:g} to {LARGEST:g}"
        raise InputError(
            "invalid_outcome", f"{place}: the {key} must be {wanted}, not {shown(text)}."
        )
    return number


def _multiple(change: float, least: float, recent: Sample, before: Sample) -> float:
    """A change over the least that is both large and beyond chance.

    The earlier rows are taken to vary as the recent ones do.
    """
    error = recent.error * math.sqrt(1 + recent.rows / before.rows)
    needed = max(least, LEAST_ERRORS * error)
    return change / needed if needed else math.inf if change > 0 else 0.0


def _rows(tallies: Iterable[Tally]) -> int:
    return sum(each.rows for each in tallies)


def _totals(known: Sequence[Tally], terms: int) -> list[float]:
    totals: list[float] = np.sum([[0.0] * terms, *(each.sums for each in known)], axis=0).tolist()
    return totals


class NumberGrader(NumericGrader):
    task, keys, power = "regression", ("value",), 2
    metrics, watched = (RMSE, MAE, R2), (RMSE,)

    def read_outcomes(
        self, sent: Sequence[Texts], targets: Iterable[Target], place: Callable[[int], str]
    ) -> list[Actual | None]:
        return [[_number(text, "value", place(at))] for at, (text,) in enumerate(sent)]

    def losses(self, answers: Floats, outcomes: Floats) -> Floats:
        return np.square(outcomes[:, 0] - answers)

    def part(self, known: Sequence[Tally]) -> NumericPart:
        rows, sums = _rows(known), self._sums(known)
        predicted = sum(each.rows * each.values[0] for each in known) + sums.offset - sums.error
        terms = sums.error, sums.square, sums.absolute, sums.held
        return NumberEvaluator().part([rows, rows, predicted, *terms])

    def scores(self, known: Sequence[Tally]) -> NumericLiveFigures:
        if not (rows := _rows(known)):
            return {"rmse_interval": None, "r2": None}
        sums = self._sums(known)
        # Moved to the first tally's value, the sums hold only numbers of the spread's size.
        offset = square = 0.0
        for each in known:
            own, shift = ErrorTerms(*each.sums), each.values[0] - known[0].values[0]
            offset += own.offset + each.rows * shift
            square += own.offset_square + shift * (2 * own.offset + each.rows * shift)
        spread, loss = square - offset * offset / rows, sums.square / rows
        interval = mean_interval(loss, sums.fourth / rows - loss * loss, rows)
        return {
            "rmse_interval": interval and [math.sqrt(max(end, 0.0)) for end in interval],
            "r2": 1 - sums.square / spread if spread > 1e-12 * square else None,
        }

    def sample(self, tallies: Sequence[Tally], metric: Metric) -> Sample:
        rows, sums = _rows(tallies), self._sums(tallies)
        loss = sums.square / rows
        error = math.sqrt(max(sums.fourth / rows - loss * loss, 0.0) / rows)
        return Sample(rows, math.sqrt(loss), ratio_of(error, 2 * math.sqrt(loss)) or 0.0)

    def worsening(self, metric: Metric, recent: Sample, before: Sample, is_training: bool) -> float:
        least = LEAST_RMSE_RISE * before.value * (FROM_TRAINING if is_training else 1)
        return _multiple(recent.value - before.value, least, recent, before)

    def _sums(self, known: Sequence[Tally]) -> ErrorTerms:
        return ErrorTerms(*_totals(known, len(ErrorTerms._fields)))


class RateGrader(NumericGrader):
    task, keys, power = "poisson", ("value", "exposure"), 1
    metrics = (DEVIANCE, DEVIANCE_EXPLAINED, ACTUAL_TO_EXPECTED)
    # Not the deviance itself, which also rises when exposures merely get shorter.
    watched = (ACTUAL_TO_EXPECTED, DEVIANCE_EXPLAINED)

    def read_outcomes(
        self, sent: Sequence[Texts], targets: Iterable[Target], place: Callable[[int], str]
    ) -> list[Actual | None]:
        outcomes: list[Actual | None] = []
        for at, (count, given) in enumerate(sent):
            events = _number(count, "value", where := place(at), 0)
            exposure = 1.0 if given is None else _number(given, "exposure", where, 0)
            outcomes.append([events, exposure] if exposure >= 1 / LARGEST else None)
        return outcomes

    def losses(self, answers: Floats, outcomes: Floats) -> Floats:
        return deviances(outcomes, answers)

    def part(self, known: Sequence[Tally]) -> NumericPart:
        sums = self._sums(known)
        products = sums.events_events, sums.events_expected, sums.expected_expected
        return RateEvaluator().part([*sums[:3], sums.exposure, *products])

    def scores(self, known: Sequence[Tally]) -> NumericLiveFigures:
        if not (rows := _rows(known)):
            return {"deviance": None, "deviance_interval": None, "deviance_explained": None}
        sums = self._sums(known)
        # As for any ratio of two sums, the interval comes from each row's departure from it.
        loss = sums.deviance / sums.exposure
        scatter = sums.deviance_deviance - loss * (
            2 * sums.deviance_exposure - loss * sums.exposure_exposure
        )
        ends = mean_interval(sums.deviance / rows, scatter / rows, rows)
        return {
            "deviance": loss,
            "deviance_interval": ends and [max(end, 0.0) * rows / sums.exposure for end in ends],
            "deviance_explained": 1 - sums.deviance / base
            if (base := _null_deviance(sums))
            else None,
        }

    def sample(self, tallies: Sequence[Tally], metric: Metric) -> Sample | None:
        rows, sums = _rows(tallies), self._sums(tallies)
        ratio = sums.events / sums.expected
        scatter = sums.events_events - ratio * (
            2 * sums.events_expected - ratio * sums.expected_expected
        )
        dispersion = max(ratio_of(scatter, sums.events) or 0.0, 1.0)
        if metric is ACTUAL_TO_EXPECTED:
            # With few events, their own number would make the error look small.
            variance = dispersion * max(sums.events, sums.expected)
            return Sample(rows, ratio, math.sqrt(variance) / sums.expected)
        if not (base := _null_deviance(sums)):
            return None
        # Each event adds twice the logarithm of its rate's relativity to the deviance explained.
        rate, variance = sums.events / sums.exposure, 0.0
        for each in tallies:
            own = EventTerms(*each.sums)
            gain = 2 * math.log(own.expected / own.exposure / rate)
            variance += dispersion * max(own.events, own.expected) * gain * gain
        return Sample(rows, 1 - sums.deviance / base, math.sqrt(variance) / base)

    def worsening(self, metric: Metric, recent: Sample, before: Sample, is_training: bool) -> float:
        if metric is DEVIANCE_EXPLAINED:
            least = max(LEAST_EXPLAINED_FALL, LEAST_SHARE_LOST * before.value)
            least *= FROM_TRAINING if is_training else 1
            return _multiple(before.value - recent.value, least, recent, before)
        # Too few events is as wrong as too many, but coming back towards 1 is no worsening.
        if recent.value > 1:
            start = max(before.value, 1.0)
            return _multiple(recent.value - start, start * (LEAST_RATIO - 1), recent, before)
        start = min(before.value, 1.0)
        return _multiple(start - recent.value, start * (1 - 1 / LEAST_RATIO), recent, before)

    def _sums(self, known: Sequence[Tally]) -> EventTerms:
        return EventTerms(*_totals(known, len(EventTerms._fields)))


def _null_deviance(sums: EventTerms) -> float:
    """The deviance of answering these rows' own overall rate. It is 0 if they all have that."""
    if not sums.events:
        return 0.0
    deviance = 2 * (sums.log_rate - sums.events * math.log(sums.events / sums.exposure))
    return deviance if deviance > 1e-12 * max(abs(sums.log_rate), sums.events) else 0.0


class NumericTallies:
    def __init__(self, grader: NumericGrader, tallies: Sequence[Tally]) -> None:
        self._grader, self._tallies = grader, tallies

    def figures(self, group: Ints, groups: int) -> list[LiveFigures]:
        found = []
        for members, known in self._grouped(group, groups):
            rows = {"rows": _rows(members), "rows_with_outcome": _rows(known)}
            figures = {**rows, **self._grader.scores(known), **self._grader.part(known)}
            found.append(cast("LiveFigures", figures))
        return found

    def leaves(self, group: Ints, groups: int) -> list[LiveLeaf]:
        found = []
        for members, known in self._grouped(group, groups):
            node, part = members[0].node, self._grader.part(known)
            if node is not None:
                part["predicted"] = members[0].values[0]
            rows = {"rows": _rows(members), "rows_with_outcome": _rows(known)}
            found.append(cast("LiveLeaf", {"node": node, **rows, **part}))
        return found

    def _grouped(self, group: Ints, groups: int) -> list[tuple[list[Tally], list[Tally]]]:
        """Each group's tallies, and those of them that have outcomes."""
        members: list[list[Tally]] = [[] for _ in range(groups)]
        for at, tally in zip(group.tolist(), self._tallies, strict=True):
            members[at].append(tally)
        return [(each, [tally for tally in each if tally.sums]) for each in members]


class NumericComparison:
    """Sums both sides' losses, and counts the rows that go from each value to each other."""

    def __init__(self, grader: NumericGrader) -> None:
        self._grader = grader
        self._sums = defaultdict[str, float](float)
        self._rows = Counter[tuple[float, float]]()
        # For each change: the rows with an outcome, the sum of those, and their exposure.
        self._outcomes = defaultdict[tuple[float, float], Floats](lambda: np.zeros(3))
        self._samples = defaultdict[tuple[float, float], list[str]](list)

    def add(
        self,
        before: Sequence[float],
        after: Sequence[float],
        outcomes: Sequence[Actual | None],
        ids: Sequence[str | None] = (),
    ) -> None:
        old, new = np.array(before, np.float64), np.array(after, np.float64)
        is_changed = ~np.isclose(old, new, 1e-12, 0)
        new = np.where(is_changed, new, old)
        added = {
            "rows": len(old),
            "changed": is_changed.sum(),
            "change": (new - old).sum(),
            "distance": np.abs(new - old).sum(),
        }
        if known := [at for at, each in enumerate(outcomes) if each is not None]:
            actual = np.array([outcomes[at] for at in known], np.float64)
            first, second = (self._grader.losses(side[known], actual) for side in (old, new))
            added |= {
                "known": len(known),
                "exposure": actual[:, 1:].prod(axis=1).sum(),  # 1 a row, if there is none
                "from": first.sum(),
                "to": second.sum(),
                "squares": np.square(second - first).sum(),
            }
        for name, amount in added.items():
            self._sums[name] += float(amount)
        for at in np.flatnonzero(is_changed).tolist() if ids else ():
            self._follow((before[at], after[at]), outcomes[at], ids[at])

    def _follow(self, move: tuple[float, float], actual: Actual | None, row_id: str | None) -> None:
        if move not in self._rows and len(self._rows) >= MOST_PAIRS:
            return
        self._rows[move] += 1
        if isinstance(actual, list):
            self._outcomes[move] += (1, actual[0], math.prod(actual[1:]))
        kept = self._samples[move]
        if row_id is not None and len(kept) < MOST_SAMPLES and row_id not in kept:
            kept.append(row_id)

    def changes(self) -> ReplayChanges:
        moves: list[Move] = []
        for move, rows in self._rows.most_common(MOST_MOVES):
            known, total, exposure = self._outcomes[move].tolist()
            moves.append(
                {
                    "from": move[0],
                    "to": move[1],
                    "rows": rows,
                    "rows_with_outcome": int(known),
                    "actual": ratio_of(total, exposure),
                    "ids": self._samples[move],
                }
            )
        sums = self._sums
        return {
            "rows": int(sums["rows"]),
            "changed": int(sums["changed"]),
            "moves": moves,
            "mean_change": ratio_of(sums["change"], sums["rows"]) or 0.0,
            "mean_absolute_change": ratio_of(sums["distance"], sums["rows"]) or 0.0,
        }

    def paired(self) -> ReplayTest | None:
        sums, key, root = self._sums, self._grader.metrics[0].key, 1 / self._grader.power
        if not sums["known"]:
            return None
        test = paired_sums(int(sums["known"]), sums["from"], sums["to"], sums["squares"])
        sides = {
            f"{side}_{key}": (sums[side] / sums["exposure"]) ** root for side in ("from", "to")
        }
        return cast("ReplayTest", {**test, **sides})

    def warnings(self, subject: str) -> list[str]:
        return []
