"""The replay job: how a version would have answered the logged rows."""

from dataclasses import dataclass, replace
from typing import Annotated

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.jobs.kinds.kind import Body, Store
from graftwood.log.live.figures import Replay
from graftwood.log.live.replay import replay
from graftwood.log.store.entries import find_entries
from graftwood.log.store.logs import lock_log
from graftwood.log.store.span import SpanRequest
from graftwood.registry import versions
from graftwood.registry.aliases import PRODUCTION, aliases_of
from graftwood.registry.records import Job
from graftwood.resources import VersionNumber
from graftwood.schemas import load
from graftwood.trees.monitor import Monitor


@dataclass(frozen=True, kw_only=True)
class ReplayRequest(SpanRequest):
    version: Annotated[VersionNumber, Option("The version to try.")]
    against: Annotated[
        VersionNumber | None,
        Option("The version to compare with. By default, production's.", example=None),
    ] = None


def check(session: Session, backend: Backend, model: str, body: Body) -> ReplayRequest:
    asked = load(ReplayRequest, body)
    versions.get_version(session, model, asked.version)
    if against := asked.against or aliases_of(session, [model])[model].get(PRODUCTION):
        versions.get_version(session, model, against)
    asked.span(model).rows_by_version(session)
    return replace(asked, against=against)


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
