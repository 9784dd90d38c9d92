"""The tree viewer: the nodes that it asks for, so that a large tree is never sent whole."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self, TypedDict

import numpy as np
from flask import Response, render_template

from graftwood.backend import Backend
from graftwood.declaration import Invalid, Option
from graftwood.errors import ConflictError, NotFoundError
from graftwood.registry import versions
from graftwood.registry.evaluations import validation_of
from graftwood.registry.records import Dataset, Version
from graftwood.resources import StageQuery
from graftwood.trees.conditions import condition_of, conditions
from graftwood.trees.document.format import from_document
from graftwood.trees.exports.common import TargetExport
from graftwood.trees.footprint import tree_bytes
from graftwood.trees.pruning.records import DecisionJson
from graftwood.trees.table import Flags
from graftwood.trees.tree import Tree
from graftwood.versions.page_cache import cached
from graftwood.web.access import requires
from graftwood.web.api.arguments import read_query
from graftwood.web.context import service, transaction
from graftwood.web.responses import json_response

MOST_MATCHES, MOST_MIXED = 200, 24
WHOLE_NODES, TOP_NODES, TOP_LEVELS, BRANCH_NODES = 32, 28, 5, 6
STEP_BYTES = 700  # a pruning decision in memory


Colour = int | str
"""The number of a label, which the style sheet colours, or a colour such as `#0072b2`."""


class DrawnNode(TypedDict):
    """A node as drawing.js takes it. `label` is its colour, and `below` counts its descendants."""

    id: int
    parent: int
    branch: str
    feature: str | None
    answer: str
    name: str | None
    rates: list[str]
    cases: float
    label: Colour
    mix: list[tuple[Colour, float]]
    below: int
    edited: bool
    fate: str


@dataclass(frozen=True, eq=False)
class Outline:
    """A tree as the viewer shows it.

    `decisions` and `fates` are by node. A fate is what pruning made of a grown node.
    """

    tree: Tree
    decisions: Mapping[int, Sequence[DecisionJson]] = field(default_factory=dict)
    fates: Sequence[str] | None = None

    @classmethod
    def of_pruned(cls, tree: Tree, decisions: Iterable[DecisionJson]) -> Self:
        return cls(tree, _by_node(decisions, "pruned_node"))

    @classmethod
    def of_grown(cls, tree: Tree, decisions: Sequence[DecisionJson]) -> Self:
        by_node = _by_node(decisions, "grown_node")
        return cls(tree, by_node, _fates(tree, by_node) if decisions else None)

    def opened(self, root: int, budget: int, levels: int | None = None) -> list[int]:
        """The nodes to show at first: the root's children, then more below the heaviest tests.

        It stops when the budget of nodes is spent. What pruning cut away is opened last.
        """
        tree, waiting = self.tree, [(False, 0.0, root)]
        shown: list[int] = []
        while waiting:
            *_, node = heapq.heappop(waiting)
            children = tree.children(node).tolist()
            is_deep = levels is not None and tree.depth[node] - tree.depth[root] >= levels
            if node == root or not (is_deep or len(shown) + len(children) > budget):
                shown += children
                for child in children:
                    is_cut = self.fates is not None and self.fates[child] == "cut"
                    heapq.heappush(waiting, (is_cut, -tree.weight[child], child))
        return shown

    def around(self, nodes: Iterable[int]) -> list[int]:
        """What must be drawn for these nodes to show: every branch of each test above them."""
        above = {test for node in nodes for test in self.tree.path(node)[:-1]}
        return [child for test in above for child in self.tree.children(test).tolist()]

    def search(self, text: str) -> tuple[list[int], int]:
        """The nodes whose feature, answer, name or branch holds the text, and how many do.

        An exact match comes first, and then the heaviest. `12`, `#12` or `node 12` is that node.
        """
        tree, text = self.tree, _plain(text)
        exact = self._named(lambda name: _plain(name) == text)
        number = re.fullmatch(r"(?:#|node)?(\d{1,9})", text)
        if number and int(number[1]) < len(tree):
            exact[int(number[1])] = True
        nodes = np.flatnonzero(exact | self._named(lambda name: text in _plain(name), text))
        best_first = nodes[np.lexsort((-tree.weight[nodes], ~exact[nodes]))]
        return best_first[:MOST_MATCHES].tolist(), len(nodes)

    def _named(self, is_wanted: Callable[[str], bool], part: str = "") -> Flags:
        """The nodes with a wanted feature, answer or segment name, or such a value on their branch.

        Those whose branch's label holds `part` are among them, unless it only names the feature.
        """
        tree = self.tree

        def holding(names: Iterable[str]) -> list[int]:
            return [index for index, name in enumerate(names) if is_wanted(name)]

        features = holding(feature.name for feature in tree.features)
        found = np.isin(tree.feature, features)
        if part and not features:
            found |= np.array([part in label for label in self._labels])
        leaves = np.flatnonzero(tree.is_leaf)
        found[leaves[holding(self._answers)]] = True
        found[[node for node, name in tree.names.items() if is_wanted(name)]] = True
        owners = np.repeat(np.arange(len(tree)), np.diff(tree.group_start))
        tested = tree.feature[tree.parent[owners]]
        for index in np.unique(tested).tolist():
            name, values = tree.features[index].name, tree.features[index].values
            tests = () if index in features else (f"{name} = {value}" for value in values)
            wanted = np.isin(tree.group_values, holding(values) + holding(tests))
            found[owners[wanted & (tested == index)]] = True
        return found

    @cached_property
    def _labels(self) -> list[str]:
        branches = range(1, len(self.tree))
        return ["", *(_plain(condition_of(self.tree, node).label()) for node in branches)]

    @cached_property
    def _answers(self) -> list[str]:
        return list(map(self.tree.title, np.flatnonzero(self.tree.is_leaf).tolist()))

    def describe(self, node: int) -> DrawnNode:
        tree = self.tree
        label, mix = self._colours(self.checked(node))
        return {
            "id": node,
            "parent": int(tree.parent[node]),
            "branch": condition_of(tree, node).label() if node else "",
            "feature": None if tree.is_leaf[node] else tree.features[tree.feature[node]].name,
            "answer": tree.title(node),
            "name": tree.names.get(node),
            "rates": tree.caption(node),
            "cases": float(tree.weight[node]),
            "label": label,
            "mix": mix,
            "below": int(tree.end[node]) - node - 1,
            "edited": node in tree.edited,
            "fate": self.fates[node] if self.fates else "raised" if tree.grafted[node] else "",
        }

    def legend(self) -> list[tuple[Colour, str]]:
        return [*enumerate(self.tree.target.outputs[0].labels)] or [*self._picture.legend()]

    def _colours(self, node: int) -> tuple[Colour, list[tuple[Colour, float]]]:
        """A node's colour, and its bar: each part's colour, and how many of the cases it covers."""
        tree, sums = self.tree, self.tree.sums[node]
        if not tree.target.outputs[0].labels:  # shaded by value, as in an exported picture
            bar, cases = self._picture.bar(node), float(tree.weight[node])
            return self._picture.colour(node), [(colour, share * cases) for share, colour in bar]
        largest = np.sort(np.argsort(-sums, kind="stable")[:MOST_MIXED]).tolist()
        return int(tree.label[node]), [(at, float(sums[at])) for at in largest if sums[at] > 0]

    @cached_property
    def _picture(self) -> TargetExport:
        return TargetExport.of(self.tree)

    def checked(self, node: int) -> int:
        if not 0 <= node < len(self.tree):
            raise NotFoundError("node_not_found", f"The tree has no node {node}.")
        return node


def _plain(text: str) -> str:
    """Text as a search compares it, so that `Age<=1,500` finds `age ≤ 1500`."""
    return re.sub(r"\s+|(?<=\d),(?=\d{3})", "", text.casefold().replace("<=", "≤"))


def _by_node(
    decisions: Iterable[DecisionJson], key: Literal["grown_node", "pruned_node"]
) -> dict[int, list[DecisionJson]]:
    by_node = defaultdict(list)
    for decision in decisions:
        if (node := decision[key]) is not None:
            by_node[node].append(decision)
    return dict(by_node)


def _fates(tree: Tree, decisions: Mapping[int, Sequence[DecisionJson]]) -> list[str]:
    """What pruning made of each grown node.

    `leaf`: it became a leaf. `replaced`: a graft took its place. `raised`: a graft moved it up.
    `cut`: it was removed.

    A test may be judged again after a graft above it, so its last decision is the one that holds.
    """
    last = {node: judged[-1] for node, judged in decisions.items()}
    stands = np.zeros(len(tree), np.bool_)
    for node, decision in last.items():
        stands[node] = decision["pruned_node"] is not None and decision["action"] != "graft"
    standing_before = np.concatenate(([0], np.cumsum(stands)))
    fates, parents = ["cut"] * len(tree), tree.parent.tolist()
    for node, parent in enumerate(parents):
        above = fates[parent] if node else ""
        if node not in last:
            fates[node] = above if tree.is_leaf[node] and above in ("", "raised") else "cut"
        elif stands[node] and last[node]["action"] == "prune":
            fates[node] = "leaf"
        elif stands[node]:
            fates[node] = "raised" if above in ("raised", "replaced") else ""
        elif standing_before[tree.end[node]] > standing_before[node]:
            fates[node] = "replaced"
    return fates


def find_version(name: str, number: int) -> Version:
    with transaction() as session:
        return versions.get_version(session, name, number)


def without_lost_test(version: Version) -> dict[str, None]:
    """What a child's request must add, if the test dataset that it would inherit is deleted."""
    test = version.options.get("test_dataset")
    with transaction() as session:
        return {"test_dataset": None} if test and session.get(Dataset, test) is None else {}


def outline_of(version: Version, stage: versions.Part) -> Outline:
    backend, key = service().backend, ("outline", version.id, stage)
    return cached(backend, key, lambda: _outline(backend, version.id, stage), _outline_bytes)


def _outline_bytes(outline: Outline) -> int:
    return tree_bytes(outline.tree) + STEP_BYTES * sum(map(len, outline.decisions.values()))


def _outline(backend: Backend, version_id: str, stage: versions.Part) -> Outline:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version_id, stage)
        decisions = versions.read_document(session, version_id, "pruning")["decisions"]
    return (Outline.of_grown if stage == "grown" else Outline.of_pruned)(tree, decisions)


def _check_nodes(text: str) -> None:
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9}){0,199}", text):
        raise Invalid("must be up to 200 nodes' numbers, with commas between")


@dataclass(frozen=True, kw_only=True)
class ViewQuery(StageQuery):
    """Which tree a viewer wants, and which of its nodes. The first three ask for a preview."""

    confidence: float | None = None
    alpha: float | None = None
    max_leaves: int | None = None
    root: int | None = None
    reveal: Annotated[str | None, Option(check=_check_nodes)] = None
    search: str | None = None
    budget: Annotated[int | None, Option(most=2000)] = None


@requires("edit")
def list_nodes(name: str, number: int) -> Response:
    view = read_query(ViewQuery)
    return answer_viewer(_viewed(find_version(name, number), view), view)


def answer_viewer(outline: Outline, view: ViewQuery) -> Response:
    """The matches of a search, or else some nodes and the legend of the whole tree."""
    if view.search is not None:
        matches, total = outline.search(view.search)
        return json_response({"matches": matches, "total": total})
    if view.reveal is not None:
        nodes = outline.around(outline.checked(int(each)) for each in view.reveal.split(","))
    elif view.root is not None:
        nodes = outline.opened(outline.checked(view.root), BRANCH_NODES, 2)
    elif view.budget is not None or len(outline.tree) <= WHOLE_NODES:
        nodes = [0, *outline.opened(0, WHOLE_NODES if view.budget is None else view.budget)]
    else:
        nodes = [0, *outline.opened(0, TOP_NODES, TOP_LEVELS)]
    legend = {"colours": outline.legend(), "caption": outline.tree.target.rule_caption()}
    return json_response({"nodes": list(map(outline.describe, sorted(nodes))), "legend": legend})


@requires("edit")
def show_node(name: str, number: int, node: int) -> str:
    from graftwood.versions import inspecting  # it loads the kernels

    version, stage = find_version(name, number), read_query(ViewQuery).stage
    outline = outline_of(version, stage)
    facts, split, absence = outline.describe(node), None, None
    try:
        split = inspecting.explain_split(service().backend, name, number, node, stage)
    except ConflictError as error:
        absence = error.detail
    with transaction() as session:
        validation = validation_of(session, version) if stage == "pruned" else None
    return render_template(
        "version/node.html",
        bootstrap=validation and validation["bootstrap"],
        version=version,
        stage=stage,
        tree=outline.tree,
        node=facts,
        path=conditions(outline.tree, node),
        decisions=outline.decisions.get(node, ()),
        split=split,
        absence=absence,
    )


def _viewed(version: Version, view: ViewQuery) -> Outline:
    for parameter in ("confidence", "alpha", "max_leaves"):
        if (setting := getattr(view, parameter)) is not None:
            return _preview(service().backend, version.model, version.number, parameter, setting)
    return outline_of(version, view.stage)


@lru_cache(12)
def _preview(backend: Backend, model: str, number: int, parameter: str, setting: Any) -> Outline:
    from graftwood.versions import inspecting

    preview = inspecting.preview(backend, model, number, **{parameter: setting})
    return Outline(from_document(preview["tree"]))
