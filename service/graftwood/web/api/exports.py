"""Routes that export a tree in other tools' formats, or import one."""

import io
import re
from typing import Any

from flask import Response
from marshmallow import Schema, fields, validate

from graftwood.errors import InputError
from graftwood.registry import versions
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS, check_options, export
from graftwood.trees.exports.sql.dialects import DIALECTS
from graftwood.trees.kernels.constants import MISSING_RULES
from graftwood.versions.bundles.read import import_bundle
from graftwood.versions.bundles.write import is_bundle, write_bundle
from graftwood.versions.importing import import_tree
from graftwood.versions.provenance import provenance_of
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Arguments, Body, read_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION, VERSIONS, Described, describe_version
from graftwood.web.api.schemas.common import Text, about
from graftwood.web.api.schemas.models import StageQuerySchema, TreeSchema, VersionSchema
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.report import render_report
from graftwood.web.responses import JSON, attachment

routes = RouteGroup("Exports", "A version as a file for another tool, and back.")


class ExportQuerySchema(StageQuerySchema):
    format = fields.String(required=True, validate=validate.OneOf([*FORMATS, *VERSION_FORMATS]))
    table = Text(metadata=about("sql: the table to read. By default, data."))
    schema = Text(metadata=about("sql: the table's schema."))
    dialect = fields.String(
        validate=validate.OneOf(DIALECTS), metadata=about("sql: default sqlite.")
    )
    outputs = fields.String(
        validate=validate.OneOf(["probabilities"]),
        metadata=about("sql: add a column with each class's probability."),
    )
    prefix = Text(metadata=about("sql: text to put before the name of each added column."))
    missing = fields.String(
        validate=validate.OneOf(MISSING_RULES),
        metadata=about(
            "rules, sql, python, pmml, onnx: what a missing value does. By default, as in the tree."
        ),
    )


class ImportQuerySchema(Schema):
    promote = Text(metadata=about("An alias to point at the new version."))


@routes.add(
    "GET",
    f"{VERSION}/export",
    role="edit",
    query=ExportQuerySchema,
    also_returns={each.media_type: {} for each in (FORMATS | VERSION_FORMATS).values()},
)
def export_version(name: str, number: int, query: Arguments) -> Response:
    """Export a version"""
    if query["format"] in VERSION_FORMATS:
        return _export_whole(name, number, **query)
    with transaction() as session:
        version = versions.get_version(session, name, number)
        tree = versions.read_tree(session, version.id, query.pop("stage"))
        excluded = provenance_of(session, version)["excluded"] if query["format"] == "sql" else []
    form = FORMATS[query["format"]]
    file_name = f"{name}-v{number}.{form.suffix}"
    if query["format"] == "python":  # so that it can be imported as it is
        file_name = re.sub(r"\W|^(?=\d)", "_", f"{name}-v{number}") + ".py"
    content = export(tree, other_columns=excluded, **query)
    return attachment(io.BytesIO(content), file_name, form.media_type)


def _export_whole(name: str, number: int, format: str, stage: str, **options: str) -> Response:
    check_options(format, options)
    if stage != "pruned":
        raise InputError("invalid_option", f"A {format} is of a whole version, so has no `stage`.")
    with transaction() as session:
        version = versions.get_version(session, name, number)
    if format == "report":
        content = render_report(version).encode()
    else:
        content = write_bundle(service().backend, version)
    form = VERSION_FORMATS[format]
    return attachment(io.BytesIO(content), f"{name}-v{number}.{form.suffix}", form.media_type)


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
    """Import a tree document or a bundle as a new version

    A bundle is what `format=bundle` exports, and is known by its key `bundle`.
    """
    check_may_move(promote := query.get("promote"))
    add = import_bundle if is_bundle(body) else import_tree
    version = add(service().backend, name, body, promote, caller().id)
    service().catalog.catch_up()
    with transaction() as session:
        return describe_version(session, version)
