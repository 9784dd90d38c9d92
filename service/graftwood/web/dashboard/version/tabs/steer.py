"""The Steer tab, and the pieces of it that show a version with its pending edits.

The browser keeps the pending edits and sends them with each request, so nothing is stored here.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson
from flask import Response, render_template
from marshmallow import Schema, fields

from graftwood.backend import Backend
from graftwood.registry import datasets
from graftwood.registry.records import Version
from graftwood.trees.captions import decision_caption
from graftwood.trees.editing.edits import describe_edit
from graftwood.web.access import requires
from graftwood.web.api.arguments import json_body, read_query
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version import nodes
from graftwood.web.dashboard.version.outline import Outline
from graftwood.web.dashboard.version.subject import VersionPage, find_subject, find_version

if TYPE_CHECKING:
    from graftwood.versions.edits.editing import EditPreview


class PendingSchema(Schema):
    edits = fields.List(fields.Dict(), required=True)
    decision = fields.Dict(allow_none=True)
    dataset = fields.String()
    test_dataset = fields.String()


class PanelSchema(Schema):
    feature = fields.String()


def context(subject: VersionPage) -> dict[str, Any]:
    with transaction() as session:
        stored = datasets.list_datasets(session).items
    decision = subject.tree.decision
    return {"datasets": stored, "decision": decision.as_dict() if decision else {}}


@requires("edit")
def show_effect(name: str, number: int) -> str:
    subject, body = find_subject(name, number), _read_body()
    previewed = _preview(subject.version, body)
    with transaction() as session:
        chosen = (body[key] for key in ("dataset", "test_dataset") if body.get(key))
        named = datasets.find_datasets(session, chosen)
    return render_template(
        "version/steer_effect.html",
        version=subject.version,
        metrics=previewed.metrics,
        warnings=previewed.warnings,
        edits=[describe_edit(edit) for edit in previewed.edits],
        decision=decision_caption(previewed.tree),
        body=body,
        datasets=named,
    )


@requires("edit")
def list_steered_nodes(name: str, number: int) -> Response:
    previewed = _preview(find_version(name, number), _read_body())
    return nodes.answer_viewer(Outline(previewed.tree), read_query(nodes.ViewSchema()))


@requires("edit")
def show_steered_node(name: str, number: int, node: int) -> str:
    from graftwood.web.dashboard.version.tabs.steer_panel import panel  # it loads the kernels

    previewed = _preview(find_version(name, number), _read_body())
    outline, feature = Outline(previewed.tree), read_query(PanelSchema()).get("feature")
    facts = outline.describe(nodes.check_node(outline, node))
    return render_template("version/steer_node.html", node=facts, **panel(previewed, node, feature))


def _read_body() -> dict[str, Any]:
    body: dict[str, Any] = json_body(PendingSchema).read()
    return body


def _preview(version: Version, body: dict[str, Any]) -> "EditPreview":
    return _kept(service().backend, version.model, version.number, orjson.dumps(body))


@lru_cache(2)  # each edit is followed by several requests about the same tree
def _kept(backend: Backend, model: str, number: int, body: bytes) -> "EditPreview":
    """The preview of some edits. `body` is their JSON, so that it can be a key."""
    from graftwood.versions.edits import editing

    return editing.preview(backend, model, number, orjson.loads(body))
