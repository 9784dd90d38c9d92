"""The route for a version's traffic statistics, and how they differ from its training data."""

from typing import Any

from marshmallow import Schema, fields, validate

from graftwood.registry import versions
from graftwood.serving.traffic import traffic_report
from graftwood.web.api.arguments import Arguments
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION
from graftwood.web.api.schemas.common import about
from graftwood.web.context import service, transaction

routes = RouteGroup("Traffic", "Counts of the predictions that a version has made.")


class TrafficQuerySchema(Schema):
    hours = fields.Integer(
        load_default=168, validate=validate.Range(1, 100_000), metadata=about("How far back.")
    )


class TrafficSchema(Schema):
    hours = fields.Integer()
    requests = fields.Integer()
    rows = fields.Integer()
    fallbacks = fields.Integer()
    classes = fields.Dict(metadata=about("Rows by answer."))
    missing = fields.Dict(metadata=about("Rows by the tested feature that they lacked."))
    series = fields.List(fields.Dict(), metadata=about("The five above, for each hour with any."))
    nodes = fields.List(fields.Dict(), metadata=about("The rows that reached each node."))
    departures = fields.List(fields.Dict(), metadata=about("Branches whose share has shifted."))
    fallbacks_by_node = fields.List(fields.Dict())
    values = fields.List(fields.Dict(), metadata=about("The commonest that had no branch."))


@routes.add(
    "GET", f"{VERSION}/traffic", role="edit", query=TrafficQuerySchema, returns=TrafficSchema
)
def get_traffic(name: str, number: int, query: Arguments) -> dict[str, Any]:
    """Read a version's traffic"""
    return read_traffic(name, number, **query)


def read_traffic(name: str, number: int, hours: int) -> dict[str, Any]:
    service().recorder.flush()
    tree = service().catalog.choose(name, number)[1].tree
    with transaction() as session:
        return traffic_report(session, versions.get_version(session, name, number).id, tree, hours)
