"""The part of a tree that the viewer asks for, so that a large tree is never sent whole."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from graftwood.trees.captions import decision_caption, rates
from graftwood.trees.conditions import condition_of
from graftwood.trees.inspection.explanation import evidence
from graftwood.trees.table import Flags
from graftwood.trees.tree import Tree

MIXED_CLASSES = 24
MOST_MATCHES = 200
PruningStep = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Outline:
    """A tree as the viewer shows it.

    `decisions` and `fates` are by node. A fate is what pruning made of a grown node.
    """

    tree: Tree
    decisions: Mapping[int, Sequence[PruningStep]] = field(default_factory=dict)
    fates: Sequence[str] | None = None

    @classmethod
    def of_pruned(cls, tree: Tree, decisions: Iterable[PruningStep]) -> Self:
        return cls(tree, _by_node(decisions, "pruned_node"))

    @classmethod
    def of_grown(cls, tree: Tree, decisions: Sequence[PruningStep]) -> Self:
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
        """The nodes whose feature, class, name or branch holds the text, and how many do.

        An exact name comes first, and then the heaviest. `#12` or `node 12` is that node's name.
        """
        tree, text = self.tree, text.casefold()
        exact = self._named(lambda name: name.casefold() == text)
        number = re.fullmatch(r"(?:#|node) ?(\d{1,9})", text)
        if number and int(number[1]) < len(tree):
            exact[int(number[1])] = True
        nodes = np.flatnonzero(exact | self._named(lambda name: text in name.casefold()))
        best_first = nodes[np.lexsort((-tree.weight[nodes], ~exact[nodes]))]
        return best_first[:MOST_MATCHES].tolist(), len(nodes)

    def _named(self, is_wanted: Callable[[str], bool]) -> Flags:
        """The nodes with a wanted feature, class, segment name or value on their branch."""
        tree = self.tree

        def holding(names: Iterable[str]) -> list[int]:
            return [index for index, name in enumerate(names) if is_wanted(name)]

        found = np.isin(tree.feature, holding(feature.name for feature in tree.features))
        found |= tree.is_leaf & np.isin(tree.label, holding(tree.classes))
        found[[node for node, name in tree.names.items() if is_wanted(name)]] = True
        owners = np.repeat(np.arange(len(tree)), np.diff(tree.group_start))
        tested = tree.feature[tree.parent[owners]]
        for index in np.unique(tested).tolist():
            wanted = np.isin(tree.group_values, holding(tree.features[index].values))
            found[owners[wanted & (tested == index)]] = True
        return found

    def describe(self, node: int) -> dict[str, Any]:
        """A node for the viewer. The root brings the `legend` of the whole tree."""
        tree, counts = self.tree, self.tree.counts[node]
        largest = np.sort(np.argsort(-counts, kind="stable")[:MIXED_CLASSES]).tolist()
        described: dict[str, Any] = {
            "id": node,
            "parent": int(tree.parent[node]),
            "branch": condition_of(tree, node).label() if node else "",
            "rates": rates(tree, node),
            "feature": None if tree.is_leaf[node] else tree.features[tree.feature[node]].name,
            "name": tree.names.get(node),
            "edited": node in tree.edited,
            "label": int(tree.label[node]),
            "mix": [[label, float(counts[label])] for label in largest if counts[label] > 0],
            "below": int(tree.end[node]) - node - 1,
            "fate": self.fates[node] if self.fates else "raised" if tree.grafted[node] else "",
            **evidence(tree, node),
        }
        if node == 0:
            described["legend"] = {"classes": tree.classes, "decision": decision_caption(tree)}
        return described


def _by_node(decisions: Iterable[PruningStep], key: str) -> dict[int, list[PruningStep]]:
    by_node = defaultdict(list)
    for decision in decisions:
        if decision[key] is not None:
            by_node[decision[key]].append(decision)
    return dict(by_node)


def _fates(tree: Tree, decisions: Mapping[int, Sequence[PruningStep]]) -> list[str]:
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
