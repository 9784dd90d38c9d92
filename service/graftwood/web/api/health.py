"""Probes for whatever supervises or routes to this process."""

from marshmallow import Schema, fields

from graftwood.web.api.blueprint import Routes
from graftwood.web.context import service

routes = Routes("Health", "Probes that need no key.", prefix="")


class HealthSchema(Schema):
    status = fields.String()


@routes.add("GET", "/healthz", role="open", returns=HealthSchema)
def check_health() -> dict[str, str]:
    """Whether the process is alive"""
    return {"status": "ok"}


@routes.add("GET", "/readyz", role="open", returns=HealthSchema, refuses=[503])
def check_readiness() -> dict[str, str]:
    """Whether the process can serve

    It stays ready for as long as it may serve its last known keys and aliases, so that a database
    outage does not take every server out of a load balancer at once. The status is then
    `degraded`.
    """
    return {"status": "ok" if service().catalog.is_current() else "degraded"}
