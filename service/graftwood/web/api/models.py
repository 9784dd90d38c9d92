"""Models, their versions, and each version's trees."""

from collections.abc import Sequence
from typing import cast

from flask import Response
from sqlalchemy.orm import Session

from graftwood.registry import deletion, models, versions
from graftwood.registry.aliases import aliases_of, canaries_of
from graftwood.registry.contents import ShownMetrics, shown_metrics
from graftwood.registry.evaluations import HeldOut, best_report, best_reports
from graftwood.registry.records import Model, Version
from graftwood.registry.sql.queries import Page
from graftwood.resources import (
    AdviceJson,
    ForceQuery,
    ModelJson,
    NoteJson,
    PageQuery,
    StageQuery,
    VersionJson,
    page_of,
)
from graftwood.trees.document.records import TreeJson
from graftwood.trees.pruning.records import PruningRecord
from graftwood.web.access import caller
from graftwood.web.api.arguments import json_body
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction
from graftwood.web.responses import JSON

routes = RouteGroup("Models", "A model is a name. Its numbered versions never change.")
VERSIONS = "/models/<name>/versions"
VERSION = f"{VERSIONS}/<int:number>"


@routes.add("GET", "/models", role="edit", query=PageQuery, returns=page_of(ModelJson))
def list_models(query: PageQuery) -> Page[ModelJson]:
    """List models, by name"""
    with transaction() as session:
        page = models.list_models(session, query.cursor, query.limit)
        return Page(_describe_models(session, page.items), page.next)


@routes.add("GET", "/models/<name>", role="edit", returns=ModelJson)
def get_model(name: str) -> ModelJson:
    """Read a model and its aliases"""
    with transaction() as session:
        return _describe_models(session, [models.get_model(session, name)])[0]


@routes.add("DELETE", "/models/<name>", role="admin", query=ForceQuery, status=204, refuses=[409])
def delete_model(name: str, query: ForceQuery) -> None:
    """Delete a model and all its versions

    Refused while it has an alias or an unfinished job, and without `force` if its prediction log
    has entries. The log is deleted with it.
    """
    with transaction() as session:
        deletion.delete_model(session, name, caller().id, force=query.force)
    service().catalog.catch_up()


@routes.add("GET", VERSIONS, role="edit", query=PageQuery, returns=page_of(VersionJson))
def list_versions(name: str, query: PageQuery) -> Page[VersionJson]:
    """List a model's versions, newest first"""
    with transaction() as session:
        page = versions.list_versions(session, name, query.cursor, query.limit)
        aliases = aliases_of(session, [name])[name]
        reports = best_reports(session, page.items)
    return Page([_describe(each, aliases, reports[each.id]) for each in page.items], page.next)


@routes.add("GET", VERSION, role="edit", returns=VersionJson)
def get_version(name: str, number: int) -> VersionJson:
    """Read a version's options, lineage, size and metrics"""
    with transaction() as session:
        return describe_version(session, versions.get_version(session, name, number))


@routes.add("DELETE", VERSION, role="admin", query=ForceQuery, status=204, refuses=[409])
def delete_version(name: str, number: int, query: ForceQuery) -> None:
    """Delete a version

    Refused while an alias points at it or has it as a canary, and without `force` if the
    prediction log has entries of it. Its number is never used again.
    """
    with transaction() as session:
        deletion.delete_version(session, name, number, caller().id, force=query.force)
    service().catalog.catch_up()


@routes.add(
    "PUT",
    f"{VERSION}/note",
    role="edit",
    body=json_body(NoteJson),
    returns=VersionJson,
    refuses=[409],
)
def set_note(name: str, number: int, body: NoteJson) -> VersionJson:
    """Write a version's note

    With `expected`, it fails if someone else has changed the note first. History keeps each note.
    """
    with transaction() as session:
        version = versions.set_note(
            session, name, number, body["note"], caller().id, body.get("expected")
        )
        return describe_version(session, version)


@routes.add("GET", f"{VERSION}/tree", role="edit", query=StageQuery, returns=TreeJson)
def get_tree(name: str, number: int, query: StageQuery) -> Response:
    """Read a version's pruned or grown tree"""
    return _stored(name, number, query.stage)


@routes.add("GET", f"{VERSION}/pruning", role="edit", returns=PruningRecord)
def get_pruning(name: str, number: int) -> Response:
    """Read each decision that pruning made"""
    return _stored(name, number, "pruning")


def _stored(name: str, number: int, part: versions.Part) -> Response:
    with transaction() as session:
        version = versions.get_version(session, name, number)
        return Response(versions.read_json(session, version.id, part), content_type=JSON)


def _describe_models(session: Session, found: Sequence[Model]) -> list[ModelJson]:
    names = [model.name for model in found]
    aliases, canaries = aliases_of(session, names), canaries_of(session, names)
    return [
        {
            "name": model.name,
            "aliases": aliases[model.name],
            "canaries": {
                alias: {"version": each.version, "share": each.share}
                for alias, each in canaries[model.name].items()
            },
            "created_at": model.created_at,
        }
        for model in found
    ]


def describe_advice(version: Version) -> list[AdviceJson]:
    """The version's advice, each with a request that is ready to send."""
    path = f"/api/v1/models/{version.model}/train"
    return [
        AdviceJson(
            code=each["code"],
            detail=each["detail"],
            path=path,
            request={"dataset": version.dataset, **each["request"]},
        )
        for each in version.metrics.get("advice", [])
    ]


def describe_version(session: Session, version: Version) -> VersionJson:
    aliases = aliases_of(session, [version.model])[version.model]
    return _describe(version, aliases, best_report(session, version))


def _describe(version: Version, aliases: dict[str, int], held_out: HeldOut | None) -> VersionJson:
    return {
        "model": version.model,
        "version": version.number,
        "aliases": [alias for alias, number in aliases.items() if number == version.number],
        "dataset": version.dataset,
        "parent": version.parent,
        "job": version.job,
        "options": version.options,
        "size": version.metrics["size"],
        "metrics": cast(ShownMetrics, shown_metrics(version.metrics)),
        "held_out": held_out.summary() if held_out else None,
        "warnings": version.warnings,
        "advice": describe_advice(version),
        "note": version.note,
        "created_by": version.created_by,
        "created_at": version.created_at,
    }
