"""Measuring live performance: logged answers against their outcomes.

It gives figures overall, by version, by period and by leaf, and compares a canary with production.
It works from the log's daily counts (tallies).
"""

from collections import defaultdict
from datetime import date, datetime, timedelta
from functools import cache
from typing import cast

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.log.live.figures import (
    CanaryFigures,
    CanarySpan,
    LiveLeaf,
    LivePerformance,
    LivePeriod,
    LiveVersion,
    Period,
    standing,
)
from graftwood.log.live.grading import grader_of, numbered
from graftwood.log.store.span import Span
from graftwood.log.store.tallies import read_tallies
from graftwood.registry.aliases import PRODUCTION, aliases_of, canaries_of
from graftwood.registry.records import Event, Version
from graftwood.trees.evaluation.proof import MOST_LEAVES


def measure(
    session: Session, model: str, period: Period = "week", since: date | None = None
) -> LivePerformance:
    """Measure the answers given from the day `since` on. A canary's figures ignore `since`."""
    tallies = read_tallies(session, model, since)
    existing = set(session.scalars(select(Version.number).filter_by(model=model)))
    grader = grader_of(session, model)
    graded = grader.grade(tallies)
    start_of = cache(lambda day: _period_start(day, period))
    numbers, version = numbered([tally.version for tally in tallies])
    starts, start = numbered([start_of(tally.day) for tally in tallies])  # the oldest come first

    periods_of = defaultdict[int, list[LivePeriod]](list)
    pairs, pair = np.unique(version * len(starts) + start, return_inverse=True)
    for both, figures in zip(pairs.tolist(), graded.figures(pair, len(pairs)), strict=True):
        which, when = divmod(both, len(starts))
        periods_of[numbers[which]].append({**figures, "start": starts[when]})

    leaves_of = defaultdict[int, list[LiveLeaf]](list)
    keys, leaf = numbered([(tally.version, tally.node, tally.label) for tally in tallies])
    for (number, _, _), found in zip(keys, graded.leaves(leaf, len(keys)), strict=True):
        leaves_of[number].append(found)

    versions: list[LiveVersion] = []
    for number, figures in zip(numbers, graded.figures(version, len(numbers)), strict=True):
        listed = _busiest(leaves_of[number], grader.field)
        versions.append(
            {
                **figures,
                "version": number,
                "deleted": number not in existing,
                "periods": periods_of[number],
                "leaves": listed,
                "leaves_left_out": len(leaves_of[number]) - len(listed),
            }
        )
    [whole] = graded.figures(np.zeros_like(version), 1)
    by_period = zip(starts, graded.figures(start, len(starts)), strict=True)
    return {
        **whole,
        "model": model,
        "task": grader.task,
        "period": period,
        "since": since,
        "versions": sorted(versions, key=lambda each: each["version"], reverse=True),
        "periods": [{**figures, "start": day} for day, figures in by_period],
        "canary": measure_canary(session, model),
    }


def _period_start(day: date, period: Period) -> date:
    """A week starts on Monday."""
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(day.weekday()) if period == "week" else day


def _busiest(leaves: list[LiveLeaf], answer_key: str) -> list[LiveLeaf]:
    leaves.sort(key=lambda leaf: (leaf["node"] is None, leaf["node"], leaf.get(answer_key)))
    places = sorted(range(len(leaves)), key=lambda at: -leaves[at]["rows"])[:MOST_LEAVES]
    return [leaves[at] for at in sorted(places)]


def measure_canary(session: Session, model: str) -> CanaryFigures | None:
    """Compare production's canary with production, or return None if there is no canary.

    Each span of time with one share is compared separately. If they were pooled, a canary whose
    share rose just as the rows got harder would look worse than an identical tree.
    """
    if (canary := canaries_of(session, [model])[model].get(PRODUCTION)) is None:
        return None
    numbers = canary.version, aliases_of(session, [model])[model][PRODUCTION]
    grader, starts = grader_of(session, model), _share_starts(session, model, canary.version)
    spans: list[CanarySpan] = []
    shared, weights = [], []
    for since, until in zip(starts, [None, *starts], strict=False):
        tallies = [t for t in Span(model, since, until).tallies(session) if t.version in numbers]
        side = np.array([numbers.index(each.version) for each in tallies], np.int64)
        both = grader.grade(tallies).figures(side, 2)
        spans.append({"since": since, "until": until, "canary": both[0], "production": both[1]})
        if all(known := [each["rows_with_outcome"] for each in both]):
            shared.append(both)
            # Mantel and Haenszel's weights: a span counts by how well it measures the difference.
            weights.append(1 / (1 / known[0] + 1 / known[1]))
    own = other = verdict = None
    if shared:
        shares = np.array(weights) / sum(weights)
        own, own_interval = grader.pooled([both[0] for both in shared], shares)
        other, other_interval = grader.pooled([both[1] for both in shared], shares)
        verdict = standing(own_interval, other_interval, grader.metrics[0].higher_is_better)
    key = grader.metrics[0].key
    found = {"version": numbers[0], "against": numbers[1], "spans": spans, "standing": verdict}
    return cast("CanaryFigures", found | {key: own, f"against_{key}": other})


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
