"""How production's canary has fared against production, over the time that both have served."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.aliases import PRODUCTION, aliases_of, canaries_of
from graftwood.registry.log.span import Span
from graftwood.registry.records import Event
from graftwood.trees.evaluation.performance import wilson_interval
from graftwood.versions.live.figures import CanaryFigures, CanarySpan, Figures, standing
from graftwood.versions.live.graded import GradedTallies


def measure_canary(session: Session, model: str) -> CanaryFigures | None:
    """None unless production has a canary.

    Each share's span is compared within itself. Pooled, a canary whose share rose just as the
    rows got harder would look worse than an identical tree.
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
