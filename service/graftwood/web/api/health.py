"""Health checks, for supervisors and load balancers."""

from marshmallow import Schema, fields

from graftwood.jobs.compile_lock import is_compiling
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service

routes = RouteGroup("Health", "Probes that need no key.", prefix="")


class HealthSchema(Schema):
    status = fields.String()
    spool = fields.String(metadata={"description": "`full`, only while it takes no entries."})


@routes.add("GET", "/healthz", role="open", returns=HealthSchema)
def check_health() -> dict[str, str]:
    """Whether the process is alive"""
    return {"status": "ok"}


@routes.add("GET", "/ping", role="open", returns=HealthSchema, refuses=[503], operation="ping")
@routes.add("GET", "/readyz", role="open", returns=HealthSchema, refuses=[503])
def check_readiness() -> dict[str, str]:
    """Whether the process can serve

    It stays ready for as long as it may serve its last known keys and aliases, so that a database
    outage does not take every server out of a load balancer at once. The status is then
    `degraded`, as it is when the database has not answered for two seconds. It is not ready once a
    newer release has migrated the database.

    It is also `degraded`, with `spool` saying `full`, while logged models refuse to answer for
    want of room in the spool. Other models go on answering.

    It is `compiling` while a worker on this machine compiles the learner, which only
    jobs wait for.
    """
    service().spool.check_owner()
    is_current = service().catalog.is_current()
    if service().spool.is_refusing:
        return {"status": "degraded", "spool": "full"}
    if not is_current:
        return {"status": "degraded"}
    return {"status": "compiling" if is_compiling() else "ok"}
