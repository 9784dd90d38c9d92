"""A challenger's way to production: a replay, a canary, and its promotion."""

from dataclasses import dataclass
from datetime import date

from flask import Blueprint, render_template, request
from marshmallow import Schema, fields
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, Canary
from graftwood.registry.log import switch
from graftwood.registry.records import Event, Job
from graftwood.versions.live.figures import VersionFigures
from graftwood.versions.live.performance import measure
from graftwood.web.access import requires
from graftwood.web.api.arguments import load
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.live.intervals import Standing, standing

pages = Blueprint("challenger", __name__)
SHARES = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0)


class ChallengerQuerySchema(Schema):
    version = fields.Integer(load_default=None)


@dataclass(frozen=True)
class CanaryFigures:
    """A canary and production over the same days. `standing` is the canary's, by accuracy."""

    since: date
    figures: list[VersionFigures]
    has_outcomes: bool
    standing: Standing


@pages.get("/models/<name>/challenger")
@requires("edit")
def show_challenger(name: str) -> str:
    number = load(ChallengerQuerySchema(), request.args.to_dict(), "query")["version"]
    service().shipper.catch_up()
    with transaction() as session:
        log, guards = switch.state(session, name), guards_for(session, name)
        numbers = [each.number for each in versions.every_version(session, name)]
        production, canary = guards.aliases.get(PRODUCTION), guards.canaries.get(PRODUCTION)
        if number is None:
            number = canary.version if canary else _newest_other(numbers, production)
        challenger = None if number is None else versions.get_version(session, name, number)
        replay = _latest_replay(session, name, challenger.number) if challenger else None
        trial = _so_far(session, name, canary, production) if canary and production else None
    return render_template(
        "live/challenger.html",
        name=name,
        log=log,
        guards=guards,
        numbers=numbers,
        challenger=challenger,
        replay=replay,
        trial=trial,
        shares=sorted({*SHARES, canary.share}) if canary else SHARES,
    )


def _newest_other(numbers: list[int], production: int | None) -> int | None:
    return max((number for number in numbers if number != production), default=None)


def _latest_replay(session: Session, model: str, number: int) -> Job | None:
    replays = select(Job).filter_by(model=model, kind="replay", parent=None)
    of_version = replays.where(Job.request["version"].as_integer() == number)
    return session.scalar(of_version.order_by(Job.id.desc()).limit(1))


def _so_far(session: Session, model: str, canary: Canary, production: int) -> CanaryFigures:
    """Counts from the day the canary began, so that production's older answers do not weigh in."""
    settings = select(Event.created_at).filter_by(
        model=model, action="canary_set", subject=PRODUCTION, version=canary.version
    )
    starts = settings.where(Event.previous.is_distinct_from(canary.version))
    since = session.scalars(starts.order_by(Event.id.desc()).limit(1)).one().date()
    by_number = {each.version: each for each in measure(session, model, "month", since).versions}
    figures = [by_number[number] for number in (canary.version, production) if number in by_number]
    intervals = [each.accuracy_interval for each in figures if each.accuracy_interval]
    if len(intervals) < 2:
        return CanaryFigures(since, figures, has_outcomes=False, standing=None)
    return CanaryFigures(since, figures, has_outcomes=True, standing=standing(*intervals))
