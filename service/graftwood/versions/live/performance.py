"""How a model's logged answers have fared: in all, by version, over time and leaf by leaf."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.log.tallies import Tally, read_tallies
from graftwood.registry.records import Version
from graftwood.trees.evaluation.performance import wilson_interval
from graftwood.trees.evaluation.population import MOST_LEAVES
from graftwood.versions.live.canary import measure_canary
from graftwood.versions.live.figures import (
    LeafFigures,
    LivePerformance,
    Period,
    PeriodFigures,
    VersionFigures,
)
from graftwood.versions.live.graded import GradedTallies, numbered


def measure(
    session: Session, model: str, period: Period = "week", since: date | None = None
) -> LivePerformance:
    """The figures of the answers given from the day `since` on. A canary's have its own span."""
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
