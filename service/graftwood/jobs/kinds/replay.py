"""The replay job: how a version would have answered the logged rows."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds import checks
from graftwood.jobs.kinds.checks import SpanRequest, check_span
from graftwood.jobs.kinds.kind import Body, Store
from graftwood.log.live.replay import Replay, replay
from graftwood.log.store.entries import find_entries
from graftwood.log.store.logs import lock_log
from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, aliases_of
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class ReplayRequest(SpanRequest):
    version: int
    against: int | None = None


def check(session: Session, backend: Backend, model: str, body: Body) -> ReplayRequest:
    checks.refuse_unknown(body, ReplayRequest)
    version = versions.get_version(session, model, body["version"])
    since, until = check_span(body)
    if against := body.get("against") or aliases_of(session, [model])[model].get(PRODUCTION):
        versions.get_version(session, model, against)
    request = ReplayRequest(version=version.number, against=against, since=since, until=until)
    request.span(model).rows_by_version(session)
    return request


def work(backend: Backend, job: Job, request: ReplayRequest, monitor: Monitor) -> Store:
    result = replay(backend, request.span(job.model), request.version, request.against, monitor)

    def store(session: Session) -> Replay:
        # An id may have been erased since it was read. A later erasure will find this result.
        lock_log(session, job.model)
        for move in result["moves"]:
            ids = move["ids"]
            move["ids"] = [id for id in ids if find_entries(session, job.model, id, limit=1).items]
        return result

    return store
