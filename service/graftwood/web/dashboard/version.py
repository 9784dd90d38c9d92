"""A version's page, and the pieces of it that load on demand."""

import heapq
from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np
from flask import Blueprint, Response, render_template, request
from marshmallow import Schema, fields, validate

from graftwood.backend import Backend
from graftwood.errors import ConflictError, GraftwoodError, NotFoundError
from graftwood.registry import aliases, datasets, evaluations, versions
from graftwood.registry.contents import DatasetAssessment
from graftwood.registry.keys import names_of
from graftwood.registry.records import Dataset, Version
from graftwood.trees.conditions import conditions
from graftwood.trees.document.read import from_document
from graftwood.trees.evaluation.report import Report
from graftwood.trees.exports.formats import FORMATS
from graftwood.trees.exports.sql.blending import can_blend
from graftwood.trees.exports.stopping import stopping_warning
from graftwood.trees.inspection.explanation import evidence
from graftwood.versions.stopping import stopping_count
from graftwood.web.access import requires
from graftwood.web.api.arguments import json_body, read_query
from graftwood.web.api.models import describe_advice
from graftwood.web.api.schemas.trees import StageQuerySchema
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.outline import Outline
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.slider import slider_of
from graftwood.web.dashboard.verdicts import verdict
from graftwood.web.responses import json_response

pages = Blueprint("version", __name__)
pages.add_app_template_filter(verdict)
VERSION = "/models/<name>/versions/<int:number>"
MOST_LISTED, MOST_CURVES = 100, 7
WHOLE_NODES, TOP_NODES, TOP_LEVELS, BRANCH_NODES = 32, 28, 5, 6


class ViewSchema(StageQuerySchema):
    confidence = fields.Float()
    alpha = fields.Float()
    max_leaves = fields.Integer()
    root = fields.Integer()
    reveal = fields.String(validate=validate.Regexp(r"[0-9]{1,9}(,[0-9]{1,9}){0,199}\Z"))
    search = fields.String()
    budget = fields.Integer(validate=validate.Range(0, 2000))


class TrialSchema(Schema):
    row = fields.Dict(required=True)


@pages.get(VERSION)
@requires("edit")
def show_version(name: str, number: int) -> str:
    with transaction() as session:
        version = versions.get_version(session, name, number)
        later = evaluations.list_evaluations(session, name, number, limit=3).items
        context = {
            "aliases": aliases.aliases_of(session, [name])[name],
            "dataset": version.dataset and session.get(Dataset, version.dataset),
            "datasets": datasets.list_datasets(session).items,
            "names": names_of(session, [version.created_by]),
        }
    tree = _outline(service().backend, version.id, "pruned").tree
    judged = _outline(service().backend, version.id, "grown").decisions.values()
    decisions = [decision for each in judged for decision in each]
    leaves = np.flatnonzero(tree.is_leaf)
    heaviest = leaves[np.argsort(-tree.weight[leaves], kind="stable")[:MOST_LISTED]].tolist()
    reports: list[Report | None] = [version.metrics["test"], version.metrics["cross_validation"]]
    reports += [DatasetAssessment(**each.metrics, dataset=each.dataset) for each in later]
    return render_template(
        "version.html",
        version=version,
        tree=tree,
        advice=describe_advice(version)[:1],  # every piece of advice has the same remedy
        formats=FORMATS,
        stopping=stopping_warning(tree, stopping_count(service().backend, version)),
        can_blend=can_blend(tree),
        actions=Counter(each["action"] for each in decisions if not each.get("for_budget")),
        budget_cuts=sum(bool(each.get("for_budget")) for each in decisions),
        decisions=heapq.nlargest(
            MOST_LISTED, decisions, key=lambda each: (each["action"] != "keep", each["cases"])
        ),
        rules=[(leaf, conditions(tree, leaf), evidence(tree, leaf)) for leaf in heaviest],
        reports=[(report, _roc(report)) for report in reports if report],
        tested={each["feature"] for each in version.metrics["importance"]},
        **context,
    )


@pages.get(f"{VERSION}/nodes")
@requires("edit")
def list_nodes(name: str, number: int) -> Response:
    view = read_query(ViewSchema())
    outline = _viewed(_find(name, number), view)
    if "search" in view:
        matches, total = outline.search(view["search"])
        return json_response({"matches": matches, "total": total})
    if "reveal" in view:
        nodes = outline.around(_node(outline, int(each)) for each in view["reveal"].split(","))
    elif "root" in view:
        nodes = outline.opened(_node(outline, view["root"]), BRANCH_NODES, 2)
    elif "budget" in view or len(outline.tree) <= WHOLE_NODES:
        nodes = [0, *outline.opened(0, view.get("budget", WHOLE_NODES))]
    else:
        nodes = [0, *outline.opened(0, TOP_NODES, TOP_LEVELS)]
    return json_response({"nodes": [outline.describe(node) for node in sorted(nodes)]})


@pages.get(f"{VERSION}/nodes/<int:node>")
@requires("edit")
def show_node(name: str, number: int, node: int) -> str:
    from graftwood.versions import inspecting

    version, stage = _find(name, number), read_query(ViewSchema())["stage"]
    outline = _outline(service().backend, version.id, stage)
    facts, split, absence = outline.describe(_node(outline, node)), None, None
    try:
        split = inspecting.explain_split(service().backend, name, number, node, stage)
    except ConflictError as error:
        absence = error.detail
    return render_template(
        "node.html",
        version=version,
        tree=outline.tree,
        node=facts,
        path=conditions(outline.tree, node),
        decisions=outline.decisions.get(node, ()),
        split=split,
        absence=absence,
    )


@pages.get(f"{VERSION}/slider")
@requires("edit")
def show_slider(name: str, number: int) -> str:
    from graftwood.versions import inspecting

    version, path = _find(name, number), inspecting.pruning_path(service().backend, name, number)
    return render_template("slider.html", version=version, slider=slider_of(version, path))


@pages.post(f"{VERSION}/try")
@requires("predict")
def try_row(name: str, number: int) -> str:
    _, answerer = service().catalog.choose(name, number)
    row = dict.fromkeys(answerer.feature_names) | json_body(TrialSchema).read()["row"]
    [answer], _ = answerer.uncounted().answer([row], explain=True)
    return render_template("answer.html", answer=answer)


@pages.get("/try")
@requires("predict")
def try_alone() -> str:
    """A form to try a row, for a key that may only predict, and so cannot list the models."""
    name, context = request.args.get("model", "").strip(), dict[str, Any]()
    if name:
        try:
            number, answerer = service().catalog.choose(name, aliases.PRODUCTION)
            context = {"number": number, "features": answerer.signature()["features"]}
        except GraftwoodError as error:
            context = {"error": error.detail}
    return render_template("try.html", name=name, **context)


def _find(name: str, number: int) -> Version:
    with transaction() as session:
        return versions.get_version(session, name, number)


def _node(outline: Outline, node: int) -> int:
    if not 0 <= node < len(outline.tree):
        raise NotFoundError("node_not_found", f"The tree has no node {node}.")
    return node


def _viewed(version: Version, view: dict[str, Any]) -> Outline:
    for parameter in ("confidence", "alpha", "max_leaves"):
        if parameter in view:
            setting = parameter, view[parameter]
            return _preview(service().backend, version.model, version.number, *setting)
    return _outline(service().backend, version.id, view["stage"])


@lru_cache(8)
def _outline(backend: Backend, version_id: str, stage: versions.Part) -> Outline:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version_id, stage)
        decisions = versions.read_document(session, version_id, "pruning")["decisions"]
    return (Outline.of_grown if stage == "grown" else Outline.of_pruned)(tree, decisions)


@lru_cache(12)
def _preview(backend: Backend, model: str, number: int, parameter: str, setting: Any) -> Outline:
    from graftwood.versions import inspecting

    preview = inspecting.preview(backend, model, number, **{parameter: setting})
    return Outline(from_document(preview["tree"]))


def _roc(report: Report) -> tuple[Plot, list[int]]:
    """A plot of ROC curves, and the classes in it: the commonest, if there are many."""
    curved = [label for label, each in enumerate(report["per_class"]) if each["roc"]]
    labels = sorted(heapq.nlargest(MOST_CURVES, curved, lambda c: report["per_class"][c]["cases"]))
    lines = [Line([Point(0, 0), Point(1, 1)], "faint")]
    for label in labels:
        roc = report["per_class"][label]["roc"]
        assert roc is not None
        points = map(Point, roc["false_positive_rate"], roc["true_positive_rate"])
        lines.append(Line(list(points), f"c{label % 8}"))
    ticks = (0, 0.25, 0.5, 0.75, 1)
    axes = Axis("False positive rate", ticks, True), Axis("True positive rate", ticks, True)
    return Plot(*axes, lines=lines), labels
