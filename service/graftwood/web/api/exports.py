"""Taking a tree out in another tool's form, and bringing one in."""

import io
import re
from typing import Any

from flask import Response
from marshmallow import Schema, fields, validate

from graftwood.registry import versions
from graftwood.registry.aliases import aliases_of
from graftwood.trees.exports.formats import FORMATS, export
from graftwood.trees.exports.sql import DIALECTS
from graftwood.versions.importing import import_tree
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Arguments, Body, read_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.downloads import attachment
from graftwood.web.api.models import VERSION, VERSIONS, Described, describe_version
from graftwood.web.api.schemas.common import Text, about
from graftwood.web.api.schemas.models import VersionSchema
from graftwood.web.api.schemas.trees import StageQuerySchema, TreeSchema
from graftwood.web.context import service, transaction
from graftwood.web.responses import JSON

routes = RouteGroup("Exports", "A version as a file for another tool, and back.")


class ExportQuerySchema(StageQuerySchema):
    format = fields.String(required=True, validate=validate.OneOf(FORMATS))
    table = Text(metadata=about("sql: the table to read. By default, data."))
    schema = Text(metadata=about("sql: the table's schema."))
    dialect = fields.String(
        validate=validate.OneOf(DIALECTS), metadata=about("sql: default sqlite.")
    )


class ImportQuerySchema(Schema):
    promote = Text(metadata=about("An alias to point at the new version."))


@routes.add(
    "GET",
    f"{VERSION}/export",
    role="edit",
    query=ExportQuerySchema,
    also_returns={each.media_type: {} for each in FORMATS.values()},
)
def export_version(name: str, number: int, query: Arguments) -> Response:
    """Export a version"""
    with transaction() as session:
        version = versions.get_version(session, name, number)
        tree = versions.read_tree(session, version.id, query.pop("stage"))
    form = FORMATS[query["format"]]
    file_name = f"{name}-v{number}.{form.suffix}"
    if query["format"] == "python":  # so that it can be imported as it is
        file_name = re.sub(r"\W|^(?=\d)", "_", f"{name}-v{number}") + ".py"
    return attachment(io.BytesIO(export(tree, **query)), file_name, form.media_type)


def _read_tree() -> Any:
    return read_json(service().predictions.limit)


@routes.add(
    "POST",
    VERSIONS,
    role="edit",
    query=ImportQuerySchema,
    body=Body({JSON: TreeSchema}, _read_tree),
    returns=VersionSchema,
    status=201,
)
def import_version(name: str, query: Arguments, body: Any) -> Described:
    """Import a tree document as a new version"""
    check_may_move(promote := query.get("promote"))
    version = import_tree(service().backend, name, body, promote, caller().id)
    service().catalog.catch_up()
    with transaction() as session:
        return describe_version(version, aliases_of(session, [name])[name])
