"""What a model answered, and what came of it."""

from typing import Any

from sqlalchemy.orm import Session

from graftwood.jobs.erasure import Receipt, erase
from graftwood.registry.log import shipping, switch
from graftwood.registry.sql.paging import Page
from graftwood.versions.live.figures import LivePerformance
from graftwood.versions.live.lookup import ExplainedEntry, checked_id, look_up
from graftwood.versions.live.outcomes import Recorded, outcomes_in_dataset, record_outcomes
from graftwood.versions.live.performance import measure
from graftwood.versions.live.sent_outcomes import outcomes_in_json
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.datasets import as_dataset, json_or_file
from graftwood.web.api.schemas.log import (
    DEFAULT_DAYS,
    EntryPageSchema,
    EntryQuerySchema,
    ErasureQuerySchema,
    ErasureSchema,
    LivePerformanceSchema,
    LogRequestSchema,
    LogSchema,
    OutcomesRequestSchema,
    PerformanceQuerySchema,
    RecordedOutcomesSchema,
)
from graftwood.web.context import service, transaction

routes = RouteGroup("Log", "What a model answered, and what came of it.")
LOG = "/models/<name>/log"


@routes.add("GET", LOG, role="edit", returns=LogSchema)
def get_log(name: str) -> dict[str, Any]:
    """Read the state of a model's prediction log"""
    service().shipper.catch_up()
    with transaction() as session:
        return _described(session, name)


@routes.add("PUT", LOG, role="admin", body=json_body(LogRequestSchema), returns=LogSchema)
def turn_log_on(name: str, body: Arguments) -> dict[str, Any]:
    """Turn a model's prediction log on, or change it

    Fewer `days` also expire the entries that are there already.
    """
    with transaction() as session:
        days = body.get("days") or switch.state(session, name).days or DEFAULT_DAYS
        switch.turn_on(session, name, body["id_column"], days, caller().id)
        described = _described(session, name)
    service().catalog.catch_up()
    return described


@routes.add("DELETE", LOG, role="admin", status=204)
def turn_log_off(name: str) -> None:
    """Turn a model's prediction log off

    Its entries stay until they expire, and still take outcomes.
    """
    with transaction() as session:
        switch.turn_off(session, name, caller().id)
    service().catalog.catch_up()


@routes.add("GET", f"{LOG}/entries", role="edit", query=EntryQuerySchema, returns=EntryPageSchema)
def list_entries(name: str, query: Arguments) -> Page[ExplainedEntry]:
    """Look up the answers given for an id, newest first"""
    service().shipper.catch_up()
    return look_up(service().backend, name, query.pop("id", None), **query, by=caller().id)


@routes.add(
    "DELETE", f"{LOG}/entries", role="admin", query=ErasureQuerySchema, returns=ErasureSchema
)
def erase_entries(name: str, query: Arguments) -> Receipt:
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
    body=json_or_file(OutcomesRequestSchema),
    returns=RecordedOutcomesSchema,
    refuses=[409],
)
def send_outcomes(name: str, body: Arguments) -> Recorded:
    """Record what came of some answers

    An outcome belongs to the latest entry of its id, and replaces any that the id had.
    """
    backend = service().backend
    with as_dataset(body) as given:
        if "dataset" in given:
            columns = given.get("id_column"), given.get("target")
            sent = outcomes_in_dataset(backend, name, given["dataset"], *columns)
        else:
            sent = outcomes_in_json(given["outcomes"])
        service().shipper.catch_up()
        return record_outcomes(backend, name, sent, caller().id)


@routes.add(
    "GET",
    "/models/<name>/performance",
    role="edit",
    query=PerformanceQuerySchema,
    returns=LivePerformanceSchema,
)
def get_performance(name: str, query: Arguments) -> LivePerformance:
    """Read a model's live performance, by version and by period"""
    service().shipper.catch_up()
    with transaction() as session:
        return measure(session, name, **query)


def _described(session: Session, name: str) -> dict[str, Any]:
    state = switch.state(session, name)
    return {"model": name, **vars(state), "gaps": shipping.read_gaps(session, name)}
