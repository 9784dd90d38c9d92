"""Routes that follow a model in use: its log, outcomes, live performance, replays and traffic."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, NotRequired, TypedDict

from flask import Response

from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError
from graftwood.jobs.kinds.log_dataset import LogDatasetRequest
from graftwood.jobs.kinds.replay import ReplayRequest
from graftwood.log.erasure import Erasure, erase
from graftwood.log.ids import checked_id
from graftwood.log.live.figures import LivePerformance, Period
from graftwood.log.live.lookup import REASONS, EntryJson, look_up
from graftwood.log.live.outcomes import (
    RecordedOutcomes,
    outcome_target,
    outcomes_in_dataset,
    outcomes_in_json,
    record_outcomes,
)
from graftwood.log.live.performance import measure
from graftwood.log.store import logs
from graftwood.log.store.logs import MAX_DAYS
from graftwood.log.store.shipping import LogJson, describe_log
from graftwood.registry import versions
from graftwood.registry.sql.queries import Page
from graftwood.resources import PageQuery, page_of
from graftwood.serving.answerer import ReasonCount
from graftwood.serving.traffic import TrafficJson, traffic_report
from graftwood.web.access import caller
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.datasets import as_dataset, json_or_file
from graftwood.web.api.jobs import accept_job, job_route
from graftwood.web.api.models import VERSION
from graftwood.web.context import service, transaction

DEFAULT_DAYS = 90


class LogRequest(TypedDict):
    id_column: Annotated[str, Option("The column that names a row.", example="customer")]
    days: NotRequired[
        Annotated[
            int,
            Option(
                f"How long entries are kept. By default as before, or {DEFAULT_DAYS}.",
                least=1,
                most=MAX_DAYS,
            ),
        ]
    ]


@dataclass(frozen=True, kw_only=True)
class EntryQuery(PageQuery):
    id: Annotated[str | None, Option("Without it, the entries of every id.")] = None
    reasons: Annotated[ReasonCount, Option("How many of the strongest reasons to give.")] = REASONS


class ErasureQuery(TypedDict):
    id: str


def _listed(given: object) -> object:
    """Leave each outcome to `outcomes_in_json`, which is far quicker over so many."""
    if not isinstance(given, list):
        raise Invalid('must be a list of objects, such as [{"id": "c7", "class": "paid"}]')
    return given


SentOutcome = TypedDict(
    "SentOutcome",
    {
        "id": str | float,
        "class": NotRequired[Annotated[str | float | bool, Option("For a tree of classes.")]],
        "value": NotRequired[Annotated[float, Option("The amount, or the count of events.")]],
        "exposure": NotRequired[Annotated[float, Option("What the events were counted over.")]],
    },
)


class OutcomesRequest(TypedDict, total=False):
    outcomes: Annotated[
        list[SentOutcome],
        Option(
            "For each, an id and the `class` or `value` that it turned out to have.",
            example=[{"id": "c7", "class": "paid"}],
            parse=_listed,
        ),
    ]
    dataset: Annotated[str, Option("In place of `outcomes`: a dataset's id.")]
    id_column: Annotated[str, Option("The dataset's column of ids. By default, the log's.")]
    target: Annotated[
        str, Option("Its column of outcomes. By default, the latest version's target.")
    ]
    exposure: Annotated[str, Option("For counts, its column of exposures. By default, as trained.")]


@dataclass(frozen=True, kw_only=True)
class PerformanceQuery:
    period: Period = "week"
    since: Annotated[date | None, Option("Only the answers given from this day on, in UTC.")] = None


@dataclass(frozen=True)
class TrafficQuery:
    hours: Annotated[int, Option("How far back.", least=1, most=100_000)] = 168


routes = RouteGroup("Log", "What a model answered, and what came of it.")
LOG = "/models/<name>/log"


@routes.add("GET", LOG, role="edit", returns=LogJson)
def get_log(name: str) -> LogJson:
    """Read the state of a model's prediction log"""
    service().shipper.catch_up()
    with transaction() as session:
        return describe_log(session, name)


@routes.add("PUT", LOG, role="admin", body=json_body(LogRequest), returns=LogJson)
def turn_log_on(name: str, body: LogRequest) -> LogJson:
    """Turn a model's prediction log on, or change it

    Fewer `days` also expire the entries that are there already.
    """
    with transaction() as session:
        days = body.get("days") or logs.state(session, name)["days"] or DEFAULT_DAYS
        logs.turn_on(session, name, body["id_column"], days, caller().id)
        described = describe_log(session, name)
    service().catalog.catch_up()
    return described


@routes.add("DELETE", LOG, role="admin", status=204)
def turn_log_off(name: str) -> None:
    """Turn a model's prediction log off

    Its entries stay until they expire, and still take outcomes.
    """
    with transaction() as session:
        logs.turn_off(session, name, caller().id)
    service().catalog.catch_up()


@routes.add("GET", f"{LOG}/entries", role="edit", query=EntryQuery, returns=page_of(EntryJson))
def list_entries(name: str, query: EntryQuery) -> Page[EntryJson]:
    """Look up the answers given for an id, newest first"""
    service().shipper.catch_up()
    page = look_up(service().backend, name, **vars(query), by=caller().id)
    return Page([each.as_json() for each in page.items], page.next)


@routes.add("DELETE", f"{LOG}/entries", role="admin", query=ErasureQuery, returns=Erasure)
def erase_entries(name: str, query: ErasureQuery) -> Erasure:
    """Erase an id from the log, and from the copies that were made or taken in for it

    The copies are datasets made from the log, outcome files, scored files and their scores,
    replays' samples, and rare values in the traffic. An interrupted erasure can be repeated.
    """
    row_id = checked_id(query["id"])
    service().shipper.catch_up()
    service().recorder.flush()
    return erase(service().backend, name, row_id, caller().id)


@routes.add(
    "POST",
    "/models/<name>/outcomes",
    role="edit",
    body=json_or_file(OutcomesRequest),
    returns=RecordedOutcomes,
    refuses=[409],
)
def send_outcomes(name: str, body: OutcomesRequest) -> RecordedOutcomes:
    """Record what came of some answers

    An outcome belongs to the latest entry of its id, and replaces any that the id had.
    """
    if ("outcomes" in body) == ("dataset" in body):
        raise InputError("invalid_option", "Give either outcomes or dataset.")
    if "outcomes" in body and len(body) > 1:
        raise InputError("invalid_option", "id_column, target and exposure go only with a dataset.")
    backend = service().backend
    with as_dataset(body) as given:
        if "dataset" in given:
            columns = given.get("id_column"), given.get("target"), given.get("exposure")
            sent = outcomes_in_dataset(backend, name, given["dataset"], *columns)
        else:
            with transaction() as session:
                target = outcome_target(session, name)
            sent = outcomes_in_json(given["outcomes"], target)
        service().shipper.catch_up()
        return record_outcomes(backend, name, sent, caller().id)


@routes.add(
    "GET",
    "/models/<name>/performance",
    role="edit",
    query=PerformanceQuery,
    returns=LivePerformance,
)
def get_performance(name: str, query: PerformanceQuery) -> LivePerformance:
    """Read a model's live performance, by version and by period"""
    service().shipper.catch_up()
    with transaction() as session:
        return measure(session, name, query.period, query.since)


challengers = RouteGroup(
    "Challengers", "Trying another version on logged rows, and training on them."
)


@job_route(challengers, "/models/<name>/replay", json_body(ReplayRequest, raw=True))
def replay(name: str, body: dict[str, Any]) -> Response:
    """Replay a version over the logged rows

    The job's `result` says where it answers otherwise than production's version does on the same
    rows and, where outcomes are known, which was right and whether that could be chance.
    """
    return _accept_after_shipping("replay", name, body)


@job_route(
    challengers, "/models/<name>/log/dataset", json_body(LogDatasetRequest, optional=True, raw=True)
)
def make_log_dataset(name: str, body: dict[str, Any]) -> Response:
    """Make a dataset of the logged rows that have an outcome

    The job's `result` names it. Erasing an id reaches it, but expiry does not.
    """
    return _accept_after_shipping("log_dataset", name, body)


def _accept_after_shipping(kind: str, model: str, body: dict[str, Any]) -> Response:
    service().shipper.catch_up()  # so that the job reads what this process has just answered
    return accept_job(kind, model, body)


traffic = RouteGroup("Traffic", "Counts of the predictions that a version has made.")


@traffic.add("GET", f"{VERSION}/traffic", role="edit", query=TrafficQuery, returns=TrafficJson)
def get_traffic(name: str, number: int, query: TrafficQuery) -> TrafficJson:
    """Read a version's traffic"""
    service().recorder.flush()
    tree = service().catalog.choose(name, number)[1].tree
    with transaction() as session:
        version = versions.get_version(session, name, number)
        return traffic_report(session, version.id, tree, query.hours)
