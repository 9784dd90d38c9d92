"""The nodes that a viewer asks for, and the panel that explains one."""

from functools import lru_cache
from typing import Any

from flask import Response, render_template
from marshmallow import fields, validate

from graftwood.backend import Backend
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry.records import Version
from graftwood.trees.conditions import conditions
from graftwood.trees.document.format import from_document
from graftwood.web.access import requires
from graftwood.web.api.arguments import read_query
from graftwood.web.api.schemas.models import StageQuerySchema
from graftwood.web.context import service
from graftwood.web.dashboard.version.outline import Outline
from graftwood.web.dashboard.version.subject import find_version, outline_of
from graftwood.web.dashboard.wording import why_class
from graftwood.web.responses import json_response

WHOLE_NODES, TOP_NODES, TOP_LEVELS, BRANCH_NODES = 32, 28, 5, 6


class ViewSchema(StageQuerySchema):
    confidence = fields.Float()
    alpha = fields.Float()
    max_leaves = fields.Integer()
    root = fields.Integer()
    reveal = fields.String(validate=validate.Regexp(r"[0-9]{1,9}(,[0-9]{1,9}){0,199}\Z"))
    search = fields.String()
    budget = fields.Integer(validate=validate.Range(0, 2000))


@requires("edit")
def list_nodes(name: str, number: int) -> Response:
    view = read_query(ViewSchema())
    return answer_viewer(_viewed(find_version(name, number), view), view)


def answer_viewer(outline: Outline, view: dict[str, Any]) -> Response:
    """The nodes, or the matches of a search, that a `ViewSchema` asks for."""
    if "search" in view:
        matches, total = outline.search(view["search"])
        return json_response({"matches": matches, "total": total})
    if "reveal" in view:
        nodes = outline.around(check_node(outline, int(each)) for each in view["reveal"].split(","))
    elif "root" in view:
        nodes = outline.opened(check_node(outline, view["root"]), BRANCH_NODES, 2)
    elif "budget" in view or len(outline.tree) <= WHOLE_NODES:
        nodes = [0, *outline.opened(0, view.get("budget", WHOLE_NODES))]
    else:
        nodes = [0, *outline.opened(0, TOP_NODES, TOP_LEVELS)]
    return json_response({"nodes": [outline.describe(node) for node in sorted(nodes)]})


@requires("edit")
def show_node(name: str, number: int, node: int) -> str:
    from graftwood.versions import inspecting

    version, stage = find_version(name, number), read_query(ViewSchema())["stage"]
    outline = outline_of(version, stage)
    facts, split, absence = outline.describe(check_node(outline, node)), None, None
    tree = outline.tree
    try:
        split = inspecting.explain_split(service().backend, name, number, node, stage)
    except ConflictError as error:
        absence = error.detail
    return render_template(
        "version/node.html",
        version=version,
        stage=stage,
        tree=tree,
        node=facts,
        path=conditions(tree, node),
        decisions=outline.decisions.get(node, ()),
        reason=why_class(tree, int(tree.label[node]), tree.probabilities[node]),
        split=split,
        absence=absence,
    )


def check_node(outline: Outline, node: int) -> int:
    if not 0 <= node < len(outline.tree):
        raise NotFoundError("node_not_found", f"The tree has no node {node}.")
    return node


def _viewed(version: Version, view: dict[str, Any]) -> Outline:
    for parameter in ("confidence", "alpha", "max_leaves"):
        if parameter in view:
            setting = parameter, view[parameter]
            return _preview(service().backend, version.model, version.number, *setting)
    return outline_of(version, view["stage"])


@lru_cache(12)
def _preview(backend: Backend, model: str, number: int, parameter: str, setting: Any) -> Outline:
    from graftwood.versions import inspecting

    preview = inspecting.preview(backend, model, number, **{parameter: setting})
    return Outline(from_document(preview["tree"]))
