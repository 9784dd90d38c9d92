"""The Steer tab, and the pieces of it that show a version with its pending edits.

The browser keeps the pending edits and sends them with each request, so nothing is stored here.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np
import orjson
from flask import Response, render_template

from graftwood.backend import Backend
from graftwood.errors import NotFoundError
from graftwood.registry import datasets
from graftwood.registry.records import Version
from graftwood.trees.conditions import (
    ABOVE_ALL,
    Condition,
    condition_of,
    conditions,
    show_threshold,
)
from graftwood.trees.counting import cases_at
from graftwood.trees.document.format import parse_threshold
from graftwood.trees.editing.edits import describe_edit
from graftwood.trees.growing.split_candidates import SplitCandidate
from graftwood.trees.inspection.splits import Band, bands, merit, rank_tests
from graftwood.trees.table import Feature, Floats, Table
from graftwood.trees.tree import Tree
from graftwood.versions.edits.request import EditOptions
from graftwood.web.access import requires
from graftwood.web.api.arguments import json_body, read_query
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version.viewer import (
    Outline,
    ViewQuery,
    answer_viewer,
    find_version,
    outline_of,
)

if TYPE_CHECKING:
    from graftwood.versions.edits.editing import EditPreview

MOST_VALUES = 200  # that are pictured, and can be regrouped by hand


class PanelQuery(TypedDict, total=False):
    feature: str


class EffectQuery(TypedDict, total=False):
    node: int  # of the version's own tree, to be found in the edited one


@requires("edit")
def show_effect(name: str, number: int) -> str:
    version, body = find_version(name, number), _read_body()
    previewed = _preview(version, body)
    own = outline_of(version, "pruned")
    path = own.tree.path(own.checked(read_query(EffectQuery).get("node", 0)))
    remaining = [previewed.new_ids[node] for node in path if node in previewed.new_ids]
    with transaction() as session:
        chosen = filter(None, (body.get("dataset"), body.get("test_dataset")))
        named = datasets.find_datasets(session, chosen)
    return render_template(
        "version/steer_effect.html",
        version=version,
        tree=previewed.tree,
        metrics=previewed.metrics,
        warnings=previewed.warnings,
        edits=[describe_edit(edit) for edit in previewed.edits],
        body=body,
        datasets=named,
        opened=remaining[-1] if remaining else 0,
        removed=path[-1] if path[-1] not in previewed.new_ids else None,
    )


@requires("edit")
def list_steered_nodes(name: str, number: int) -> Response:
    previewed = _preview(find_version(name, number), _read_body())
    return answer_viewer(Outline(previewed.tree), read_query(ViewQuery))


@requires("edit")
def show_steered_node(name: str, number: int, node: int) -> str:
    """A node's branches and candidate tests, and a chart of one feature.

    That is the one asked for, else the one that the node tests, else the best.
    """
    previewed = _preview(find_version(name, number), _read_body())
    tree, growth, asked = previewed.tree, previewed.recipe.growth, read_query(PanelQuery)
    facts, cases = Outline(tree).describe(node), cases_at(tree, node, previewed.table)
    candidates = rank_tests(cases, previewed.table.weighted(tree.target), growth)
    feature = asked.get("feature") or facts["feature"] or candidates[0].feature
    charted = next((each for each in candidates if each.feature == feature), None)
    if charted is None:
        raise NotFoundError("feature_not_found", f"The tree has no feature {feature!r:.100}.")
    return render_template(
        "version/steer_node.html",
        node=facts,
        tree=tree,
        path=conditions(tree, node),
        branches=[(child, condition_of(tree, child)) for child in tree.children(node).tolist()],
        candidates=[(each, merit(each, growth)) for each in candidates],
        usual_rule=_usual_rule(tree),
        criterion="Gain ratio" if growth.criterion == "gain_ratio" else "Gain",
        test=_chart(tree, node, cases, charted, is_own=feature == facts["feature"]),
    )


def _usual_rule(tree: Tree) -> str:
    """Where a test sends missing values if it is not told."""
    return "divided among the branches" if tree.missing == "blend" else "with the largest branch"


def _read_body() -> EditOptions:
    body: EditOptions = json_body(EditOptions, raw=True).read()
    return body


def _preview(version: Version, body: EditOptions) -> "EditPreview":
    return _kept(service().backend, version.model, version.number, orjson.dumps(body))


@lru_cache(2)  # each edit is followed by several requests about the same tree
def _kept(backend: Backend, model: str, number: int, body: bytes) -> "EditPreview":
    """The preview of some edits. `body` is their JSON, so that it can be a key."""
    from graftwood.versions.edits import editing  # it loads the kernels

    return editing.preview(backend, model, number, orjson.loads(body))


# The chart of one feature at a node.


class ChartRow(NamedTuple):
    """A band of the chart. `text` is None for missing values.

    branch: that of a category, from 1. edge: where a range ends, and `is_cut` if the test does.
    value: the first of its sums' values. size: that, as a share of the largest in the chart.
    """

    cases: float
    sums: Floats
    text: str | None = None
    branch: int | str = ""
    edge: object = None
    is_cut: bool = False
    value: float = 0.0
    size: float = 0.0


@dataclass(frozen=True)
class Chart:
    """A feature's bands, and the test that its form starts from: the node's own, or its best.

    is_whole: whether every value is among the `rows`.
    """

    feature: Feature
    is_own: bool
    is_whole: bool
    threshold: object
    missing_child: int | None
    rows: list[ChartRow]


def _chart(tree: Tree, node: int, cases: Table, candidate: SplitCandidate, is_own: bool) -> Chart:
    index = [feature.name for feature in tree.features].index(candidate.feature)
    feature = tree.features[index]
    threshold = _threshold(tree, node, feature, candidate, is_own)
    found = bands(cases, index, tree.target, threshold)
    groups = candidate.groups or [
        list(band.condition.values or ()) for band in found if band.condition
    ]
    if is_own:
        groups = [list(condition_of(tree, child).values or ()) for child in tree.children(node)]
    found = _with_absent(found, feature, groups)
    is_whole = len(found) <= MOST_VALUES
    if not is_whole:
        found = sorted(found, key=lambda band: -band.cases)[:MOST_VALUES]
    branch_of = {value: place for place, group in enumerate(groups, 1) for value in group}
    values = [tree.target.values(b.sums[None])[0, 0].item() if b.cases else 0.0 for b in found]
    largest = max(map(abs, values), default=0.0) or 1.0
    return Chart(
        feature=feature,
        is_own=is_own,
        is_whole=is_whole,
        threshold=None if threshold is None else show_threshold(feature, threshold),
        missing_child=_missing_child(tree, node) if is_own else candidate.missing_child,
        rows=[
            _row(band, branch_of, threshold)._replace(value=value, size=abs(value) / largest)
            for band, value in zip(found, values, strict=True)
        ],
    )


def _with_absent(found: list[Band], feature: Feature, groups: list[list[str]]) -> list[Band]:
    """Add the test's values that no case here has, or regrouping would drop them unseen."""
    present = {band.condition.values for band in found if band.condition}
    absent = [(value,) for group in groups for value in group if (value,) not in present]
    return found + [Band(Condition(feature, values=values), 0.0, np.zeros(0)) for values in absent]


def _missing_child(tree: Tree, node: int) -> int | None:
    places = np.flatnonzero(tree.takes_missing[tree.children(node)])
    return int(places[0]) if len(places) else None


def _threshold(
    tree: Tree, node: int, feature: Feature, candidate: SplitCandidate, is_own: bool
) -> float | None:
    if feature.type == "categorical":
        return None
    if is_own:
        return _if_bound(feature, float(tree.threshold[node]))
    return (
        None if candidate.threshold is None else parse_threshold(feature.type, candidate.threshold)
    )


def _if_bound(feature: Feature, threshold: float | None) -> float | None:
    """The threshold, or None if it lies above every value, and so is of no use to show or edit."""
    return threshold if threshold is not None and threshold < ABOVE_ALL[feature.type] else None


def _row(band: Band, branch_of: dict[str, int], threshold: float | None) -> ChartRow:
    row = ChartRow(band.cases, band.sums)
    if (condition := band.condition) is None:
        return row
    if values := condition.values:
        return row._replace(text=values[0], branch=branch_of.get(values[0], ""))
    if (edge := _if_bound(condition.feature, condition.up_to)) is None:
        return row._replace(text=condition.test())
    shown = show_threshold(condition.feature, edge)
    return row._replace(text=f"≤ {condition.bound(edge)}", edge=shown, is_cut=edge == threshold)
