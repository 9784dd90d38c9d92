"""A challenger's way to production: a replay, a canary, and its promotion."""

from dataclasses import dataclass

from flask import Blueprint, render_template, request
from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.log.live.grading import grader_of
from graftwood.log.live.performance import measure_canary
from graftwood.log.store import logs
from graftwood.registry import datasets, versions
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.records import Job
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.web.access import requires
from graftwood.web.api.arguments import load
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import guards_for

pages = Blueprint("challenger", __name__)
SHARES = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class ChallengerQuery:
    version: int | None = None


@pages.get("/models/<name>/challenger")
@requires("edit")
def show_challenger(name: str) -> str:
    number = load(ChallengerQuery, request.args.to_dict(), "query").version
    service().shipper.catch_up()
    with transaction() as session:
        log, guards = logs.state(session, name), guards_for(session, name)
        numbers = [each.number for each in versions.every_version(session, name)]
        production, canary = guards.aliases.get(PRODUCTION), guards.canaries.get(PRODUCTION)
        if number is None:
            number = canary.version if canary else _newest_other(numbers, production)
        challenger = None if number is None else versions.get_version(session, name, number)
        serving = versions.get_version(session, name, production) if production else None
        replay = _latest_replay(session, name, challenger.number) if challenger else None
        trial, grader = measure_canary(session, name), grader_of(session, name)
        stored = datasets.list_datasets(session).items
    return render_template(
        "live/challenger.html",
        name=name,
        log=log,
        guards=guards,
        numbers=numbers,
        challenger=challenger,
        serving=serving,
        replay=replay,
        trial=trial,
        grader=grader,
        datasets=stored,
        metrics=evaluator_for(grader.task).metrics,
        shares=sorted({*SHARES, canary.share}) if canary else SHARES,
    )


def _newest_other(numbers: list[int], production: int | None) -> int | None:
    return max((number for number in numbers if number != production), default=None)


def _latest_replay(session: Session, model: str, number: int) -> Job | None:
    replays = select(Job).filter_by(model=model, kind="replay", parent=None)
    of_version = replays.where(Job.request["version"].as_integer() == number)
    return session.scalar(of_version.order_by(Job.id.desc()).limit(1))
