"""Measuring live performance: logged answers against their outcomes.

It gives accuracy and AUC overall, by version, by period and by leaf, and compares a canary with
production. It works from the log's daily counts (tallies).
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from typing import Self, TypeVar

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.log.live.figures import (
    CanaryFigures,
    CanarySpan,
    Figures,
    LeafFigures,
    LivePerformance,
    Period,
    PeriodFigures,
    VersionFigures,
    standing,
)
from graftwood.log.store.outcomes import as_spelled_in
from graftwood.log.store.span import Span
from graftwood.log.store.tallies import Tally, read_tallies
from graftwood.registry.aliases import PRODUCTION, aliases_of, canaries_of
from graftwood.registry.records import Event, Version
from graftwood.trees.evaluation.metrics import wilson_interval
from graftwood.trees.evaluation.proof import MOST_LEAVES
from graftwood.trees.table import Flags, Floats, Ints

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class GradedTallies:
    """Tallies as arrays, so that the figures of all versions or periods come from one pass.

    Classes are matched by name across versions.

    rows: float64 (tallies,). known: bool (tallies,), the tallies that have an outcome.
    actual, answered: int64 (known,), places in `classes`.
    probabilities: float64 (distinct, classes), and `given`, int64 (known,), each tally's row of it.
    """

    classes: list[str]
    rows: Floats
    known: Flags
    actual: Ints
    answered: Ints
    probabilities: Floats
    given: Ints

    @classmethod
    def of(cls, tallies: Sequence[Tally]) -> Self:
        graded = [tally for tally in tallies if tally.outcome is not None]
        # Hashing a version's classes for every tally would be slow where they are many.
        classes_of = {tally.version: tally.classes for tally in graded}
        spelled = cache(lambda version, outcome: as_spelled_in(classes_of[version], outcome))
        outcomes = [spelled(tally.version, tally.outcome) for tally in graded]
        classes = sorted(set(outcomes).union(*classes_of.values()))
        label = {name: place for place, name in enumerate(classes)}
        columns = {version: [label[name] for name in own] for version, own in classes_of.items()}

        distinct, given = numbered([(tally.version, tally.probabilities) for tally in graded])
        probabilities = np.zeros((len(distinct), len(classes)))
        for row, (version, shares) in enumerate(distinct):
            probabilities[row, columns[version]] = shares
        return cls(
            classes=classes,
            rows=np.array([tally.rows for tally in tallies], float),
            known=np.array([tally.outcome is not None for tally in tallies], bool),
            actual=np.array([label[name] for name in outcomes], np.int64),
            answered=np.array([label[tally.class_name] for tally in graded], np.int64),
            probabilities=probabilities,
            given=given,
        )

    def figures(self, group: Ints, groups: int) -> list[Figures]:
        """Each group's figures. `group` is int64 (tallies,), from 0 to below `groups`."""
        rows = np.bincount(group, self.rows, groups)
        group, weights = group[self.known], self.rows[self.known]
        with_outcome = np.bincount(group, weights, groups)
        correct = np.bincount(group, weights * (self.actual == self.answered), groups)

        # As in a report, AUC is the plain mean over the classes that have a curve.
        total, curves = np.zeros(groups), np.zeros(groups)
        for label in np.unique(self.actual).tolist():
            areas = self._areas(label, group, groups, weights)
            total += np.nan_to_num(areas)
            curves += ~np.isnan(areas)
        return [
            figures_of(
                int(rows[at]),
                int(with_outcome[at]),
                int(correct[at]),
                float(total[at] / curves[at]) if curves[at] else None,
            )
            for at in range(groups)
        ]

    def _areas(self, label: int, group: Ints, groups: int, weights: Floats) -> Floats:
        """Each group's AUC for one class, or NaN if it has no row of the class or none of another.

        That is the chance that a row of the class outranks one of the rest; a tie counts half.
        """
        levels, level = np.unique(self.probabilities[:, label], return_inverse=True)
        # A step is a group's rows with one probability. They come in order of group, then level.
        steps, step = np.unique(group * len(levels) + level[self.given], return_inverse=True)
        owner = steps // len(levels)
        positive = np.bincount(step, weights * (self.actual == label))
        negative = np.bincount(step, weights * (self.actual != label))
        negatives = np.bincount(owner, negative, groups)
        of_earlier_groups = (negatives.cumsum() - negatives)[owner]
        outranked = negative.cumsum() - of_earlier_groups - negative / 2
        wins = np.bincount(owner, positive * outranked, groups)
        pairs = np.bincount(owner, positive, groups) * negatives
        areas: Floats = np.divide(wins, pairs, out=np.full(groups, np.nan), where=pairs > 0)
        return areas


def figures_of(rows: int, with_outcome: int, correct: int, auc: float | None) -> Figures:
    if not with_outcome:
        return Figures(rows, 0, 0, None, None, None)
    accuracy = correct / with_outcome
    interval = wilson_interval(accuracy, with_outcome)
    return Figures(rows, with_outcome, correct, accuracy, interval, auc)


def numbered(keys: Sequence[Key]) -> tuple[list[Key], Ints]:
    """The distinct keys in the order that they first come, and each key's place among them."""
    places: dict[Key, int] = {}
    found = [places.setdefault(key, len(places)) for key in keys]
    return list(places), np.array(found, np.int64)


def measure_canary(session: Session, model: str) -> CanaryFigures | None:
    """Compare production's canary with production, or return None if there is no canary.

    Each span of time with one share is compared separately. If they were pooled, a canary whose
    share rose just as the rows got harder would look worse than an identical tree.
    """
    if (canary := canaries_of(session, [model])[model].get(PRODUCTION)) is None:
        return None
    numbers = canary.version, aliases_of(session, [model])[model][PRODUCTION]
    starts = _share_starts(session, model, canary.version)
    spans = [
        CanarySpan(since, until, *_figures(session, Span(model, since, until), numbers))
        for since, until in zip(starts, [None, *starts], strict=False)
    ]
    shared = [s for s in spans if s.canary.rows_with_outcome and s.production.rows_with_outcome]
    if not shared:
        return CanaryFigures(*numbers, spans)
    # Mantel and Haenszel's weights: a span counts by how well it measures the difference.
    weights = [
        1 / (1 / each.canary.rows_with_outcome + 1 / each.production.rows_with_outcome)
        for each in shared
    ]
    own, own_interval = _weighted([each.canary for each in shared], weights)
    other, other_interval = _weighted([each.production for each in shared], weights)
    return CanaryFigures(*numbers, spans, own, other, standing(own_interval, other_interval))


def _share_starts(session: Session, model: str, number: int) -> list[datetime]:
    """When the running canary was given each of its shares, the latest first."""
    settings = select(Event.created_at, Event.previous).filter_by(
        model=model, action="canary_set", subject=PRODUCTION, version=number
    )
    starts = []
    for time, previous in session.execute(settings.order_by(Event.id.desc())).all():
        starts.append(time)
        if previous != number:  # it began here
            break
    return starts


def _figures(session: Session, span: Span, numbers: tuple[int, int]) -> tuple[Figures, Figures]:
    tallies = [each for each in span.tallies(session) if each.version in numbers]
    side = np.array([numbers.index(each.version) for each in tallies], np.int64)
    canary, production = GradedTallies.of(tallies).figures(side, 2)
    return canary, production


def _weighted(spans: Sequence[Figures], weights: Sequence[float]) -> tuple[float, list[float]]:
    """One version's mean accuracy over the spans, and its interval."""
    shares = np.array(weights) / sum(weights)
    rows = np.array([each.rows_with_outcome for each in spans])
    accuracy = min(float(shares @ ([each.correct for each in spans] / rows)), 1.0)
    return accuracy, wilson_interval(accuracy, 1 / float((shares**2 / rows).sum()))


def measure(
    session: Session, model: str, period: Period = "week", since: date | None = None
) -> LivePerformance:
    """Measure the answers given from the day `since` on. A canary's figures ignore `since`."""
    tallies = read_tallies(session, model, since)
    existing = set(session.scalars(select(Version.number).filter_by(model=model)))
    graded = GradedTallies.of(tallies)
    start_of = cache(lambda day: period_start(day, period))
    numbers, version = numbered([tally.version for tally in tallies])
    starts, start = numbered([start_of(tally.day) for tally in tallies])  # the oldest come first

    periods_of: dict[int, list[PeriodFigures]] = defaultdict(list)
    pairs, pair = np.unique(version * len(starts) + start, return_inverse=True)
    for both, figures in zip(pairs.tolist(), graded.figures(pair, len(pairs)), strict=True):
        which, when = divmod(both, len(starts))
        periods_of[numbers[which]].append(PeriodFigures(**vars(figures), start=starts[when]))

    leaves_of, versions = _leaves(tallies, graded), []
    for number, figures in zip(numbers, graded.figures(version, len(numbers)), strict=True):
        listed = _busiest(leaves_of[number])
        versions.append(
            VersionFigures(
                **vars(figures),
                version=number,
                deleted=number not in existing,
                periods=periods_of[number],
                leaves=listed,
                leaves_left_out=len(leaves_of[number]) - len(listed),
            )
        )
    [whole] = graded.figures(np.zeros_like(version), 1)
    return LivePerformance(
        **vars(whole),
        model=model,
        period=period,
        since=since,
        versions=sorted(versions, key=lambda each: each.version, reverse=True),
        periods=[
            PeriodFigures(**vars(figures), start=day)
            for day, figures in zip(starts, graded.figures(start, len(starts)), strict=True)
        ],
        canary=measure_canary(session, model),
    )


def period_start(day: date, period: Period) -> date:
    """A week starts on Monday."""
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(day.weekday()) if period == "week" else day


def _leaves(tallies: Sequence[Tally], graded: GradedTallies) -> dict[int, list[LeafFigures]]:
    """By version, the figures of every node that answered, and of its blends."""
    keys, leaf = numbered([(tally.version, tally.node, tally.class_name) for tally in tallies])
    rows = np.bincount(leaf, graded.rows, len(keys))
    sample = dict(zip(leaf.tolist(), tallies, strict=True))
    leaf, weights = leaf[graded.known], graded.rows[graded.known]
    given = graded.probabilities[graded.given, graded.answered]
    expected = np.bincount(leaf, weights * given, len(keys))

    outcomes: list[dict[str, int]] = [{} for _ in keys]
    pairs, pair = np.unique(leaf * len(graded.classes) + graded.actual, return_inverse=True)
    for both, count in zip(pairs.tolist(), np.bincount(pair, weights).tolist(), strict=True):
        at, label = divmod(both, len(graded.classes))
        outcomes[at][graded.classes[label]] = int(count)

    leaves_of: dict[int, list[LeafFigures]] = defaultdict(list)
    for at, (version, _, _) in enumerate(keys):
        leaves_of[version].append(
            _leaf(sample[at], int(rows[at]), float(expected[at]), outcomes[at])
        )
    return leaves_of


def _leaf(sample: Tally, rows: int, expected: float, outcomes: dict[str, int]) -> LeafFigures:
    """`expected` is how many of the rows with an outcome should have had the class answered."""
    label, with_outcome = sample.class_name, sum(outcomes.values())
    promised = rate = interval = None
    if with_outcome:
        promised, rate = expected / with_outcome, outcomes.get(label, 0) / with_outcome
        interval = wilson_interval(rate, with_outcome)
    if sample.node is not None:
        promised = sample.probabilities[sample.classes.index(label)]
    return LeafFigures(sample.node, label, rows, with_outcome, promised, rate, interval, outcomes)


def _busiest(leaves: list[LeafFigures]) -> list[LeafFigures]:
    in_order = sorted(leaves, key=lambda leaf: (leaf.node is None, leaf.node, leaf.label))
    places = sorted(range(len(in_order)), key=lambda at: -in_order[at].rows)[:MOST_LEAVES]
    return [in_order[at] for at in sorted(places)]
