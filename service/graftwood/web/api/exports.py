"""Routes that export a tree in other tools' formats, or import one."""

import io
import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, TypeAlias

from flask import Response

from graftwood.declaration import Option
from graftwood.errors import InputError
from graftwood.registry import versions
from graftwood.resources import StageQuery, VersionJson
from graftwood.trees.document.records import TreeJson
from graftwood.trees.exports.formats import FORMATS, OPTIONS, VERSION_FORMATS, check_options, export
from graftwood.trees.exports.sql.dialects import DIALECTS
from graftwood.trees.predictor import MissingRule
from graftwood.versions import importing
from graftwood.versions.bundle import write_bundle
from graftwood.versions.provenance import provenance_of
from graftwood.versions.short_rules import rule_set
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Body, read_json
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.models import VERSION, VERSIONS, describe_version
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.report import render_report
from graftwood.web.responses import JSON, attachment

routes = RouteGroup("Exports", "A version as a file for another tool, and back.")

FormatName: TypeAlias = Literal[(*FORMATS, *VERSION_FORMATS)]  # type: ignore[valid-type]
DialectName: TypeAlias = Literal[tuple(DIALECTS)]  # type: ignore[valid-type]


@dataclass(frozen=True, kw_only=True)
class ExportQuery(StageQuery):
    format: FormatName
    class_name: Annotated[
        str | None, Option("rules: give the short rules for this class.", key="class")
    ] = None
    leaves: Annotated[
        int | None,
        Option("svg: fold a larger tree to this many leaves, keeping the most cases.", least=1),
    ] = None
    table: Annotated[str | None, Option("sql: the table to read. By default, data.")] = None
    schema: Annotated[str | None, Option("sql: the table's schema.")] = None
    dialect: Annotated[DialectName | None, Option("sql: default sqlite.")] = None
    outputs: Annotated[
        str | None,
        Option("sql: what to add, with commas: probabilities or range, node, segment, reasons."),
    ] = None
    reasons: Annotated[
        int | None, Option("sql: how many reasons to add. By default, 4.", least=1, most=20)
    ] = None
    reasons_for: Annotated[
        str | None, Option("sql: add only the reasons that moved a row towards this class.")
    ] = None
    columns: Annotated[
        str | None, Option("sql: a JSON object from feature to column, where their names differ.")
    ] = None
    cells: Annotated[
        Literal["typed", "text"] | None,
        Option("sql: take columns as they are, or parse text. A compact tree's are usually typed."),
    ] = None
    prefix: Annotated[
        str | None, Option("sql: text to put before the name of each added column.")
    ] = None
    missing: Annotated[
        MissingRule | None,
        Option(
            "rules, sql, python, pmml, onnx: what a missing value does. By default, as in the tree."
        ),
    ] = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, of the options that only some formats take."""
        given = asdict(self) | {"class": self.class_name}
        return {k: value for k, value in given.items() if k in OPTIONS and value is not None}


@dataclass(frozen=True)
class ImportQuery:
    promote: Annotated[str | None, Option("An alias to point at the new version.")] = None


@routes.add(
    "GET",
    f"{VERSION}/export",
    role="edit",
    query=ExportQuery,
    also_returns={each.media_type: {} for each in (FORMATS | VERSION_FORMATS).values()},
)
def export_version(name: str, number: int, query: ExportQuery) -> Response:
    """Export a version"""
    if query.format in VERSION_FORMATS:
        return _export_whole(name, number, query)
    with transaction() as session:
        version = versions.get_version(session, name, number)
        tree = versions.read_tree(session, version.id, query.stage)
        excluded = provenance_of(session, version)["excluded"] if query.format == "sql" else []
    form = FORMATS[query.format]
    file_name = f"{name}-v{number}.{form.suffix}"
    if query.format == "python":  # so that it can be imported as it is
        file_name = re.sub(r"\W|^(?=\d)", "_", f"{name}-v{number}") + ".py"
    if query.class_name is None:
        content = export(tree, query.format, excluded, **query.options)
    else:  # here the rules can be measured on the version's rows
        check_options(query.format, query.options)
        rules = rule_set(service().backend, version, query.class_name, query.stage, query.missing)
        content = rules.text().encode()
    return attachment(io.BytesIO(content), file_name, form.media_type)


def _export_whole(name: str, number: int, query: ExportQuery) -> Response:
    check_options(format := query.format, query.options)
    if query.stage != "pruned":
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
    query=ImportQuery,
    body=Body({JSON: TreeJson}, _read_tree),
    returns=VersionJson,
    status=201,
)
def import_version(name: str, query: ImportQuery, body: Any) -> VersionJson:
    """Import a tree document or a bundle as a new version

    A bundle is what `format=bundle` exports, and is known by its key `bundle`.
    """
    check_may_move(promote := query.promote)
    version = importing.import_version(service().backend, name, body, promote, caller().id)
    service().catalog.catch_up()
    with transaction() as session:
        return describe_version(session, version)
