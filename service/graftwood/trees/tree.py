"""A decision tree as flat arrays in pre-order, so that depth is no limit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from graftwood.trees.estimate import Estimate
from graftwood.trees.evaluation.report import Size
from graftwood.trees.kernels.constants import LEAF
from graftwood.trees.resources import blocks
from graftwood.trees.table import Feature, Flags, Floats, Ints
from graftwood.trees.targets.target import Target
from graftwood.trees.wording import MOST_PLACES, amount

if TYPE_CHECKING:
    from graftwood.trees.document.records import ReasonCode


@dataclass(frozen=True, eq=False)
class Tree:
    """A decision tree. A node's id is its index; the root is 0, and a test's first child is next.

    parent: int32 (nodes,), -1 at the root.
    test: int8 (nodes,), `LEAF`, `THRESHOLD`, `VALUE` or `SUBSET`.
    feature: int32 (nodes,), -1 at a leaf.
    threshold, gain: float64 (nodes,), NaN where there is none.
    label: int32 (nodes,), the node's label, such as its class.
    sums: float64 (nodes, sums), the target's sums over the node's training cases.
    grafted: bool (nodes,), in a branch that a graft moved up.
    common: bool (nodes,), the child that its parent records for a missing value. It is taken
        under `missing: most_common`, or under any rule if the tree `routes_missing`.
    group_start: int64 (nodes + 1,); `group_values[group_start[n]:group_start[n + 1]]` are the
        values (int32) that lead from a categorical test *to* the node n.
    names: what a person has called a node's segment, by node.
    edited: the nodes whose test, or lack of one, or answer a person has chosen.
    answer_set: the nodes whose answer a person has set, even if the sums would give it too.
    stats: float64 (nodes, stats), the target's `stats` of each node's cases, if it has any. They
        begin with the node's values, which a person may have set.
    reason_codes: the approved code and wording of a reason, by its feature's name.
    """

    features: tuple[Feature, ...]
    target: Target
    parent: Ints
    test: Ints
    feature: Ints
    threshold: Floats
    gain: Floats
    label: Ints
    sums: Floats
    grafted: Flags
    common: Flags
    group_start: Ints
    group_values: Ints
    missing: str = "blend"
    estimate: Estimate = field(default_factory=Estimate)
    routes_missing: bool = False
    names: Mapping[int, str] = field(default_factory=dict)
    edited: frozenset[int] = frozenset()
    answer_set: frozenset[int] = frozenset()
    stats: Floats | None = None
    reason_codes: Mapping[str, "ReasonCode"] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.parent)

    @cached_property
    def is_leaf(self) -> Flags:
        return np.equal(self.test, LEAF)

    @cached_property
    def weight(self) -> Floats:
        return self.target.weight(self.sums)

    @cached_property
    def loss(self) -> Floats:
        """What each node would lose on its training cases as a leaf."""
        return self.target.loss(self.sums, self.label)

    @cached_property
    def values(self) -> Floats:
        """float64 (nodes, values): the numbers that each node answers with."""
        values = self.target.values(self.sums)
        return values if self.stats is None else self.stats[:, : values.shape[1]].copy()

    @cached_property
    def takes_missing(self) -> Flags:
        """The nodes that their parent's missing values always go to: its `missing_child`."""
        return self.common & self.routes_missing

    @cached_property
    def has_own_class(self) -> Flags:
        """The nodes whose class a person has set against their counts and the decision."""
        differs = [
            self.target.disagrees(self.target.values(self.sums[nodes]), self.label[nodes])
            for nodes in blocks(*self.sums.shape)
        ]
        return np.concatenate(differs) & (self.weight > 0)

    @cached_property
    def is_set_by_hand(self) -> Flags:
        """The nodes whose answer a person has set, even if only to settle a tie."""
        own, edited = self.has_own_class.copy(), sorted(self.edited)
        differs = self.label[edited] != self.target.choose(self.target.values(self.sums[edited]))
        own[edited] |= differs & self.is_leaf[edited]
        own[sorted(self.answer_set)] = True
        return own

    def labels_by(self, target: Target) -> Ints:
        """The label that each node's sums would give under this target's decision rule."""
        parts = (target.values(self.sums[nodes]) for nodes in blocks(*self.sums.shape))
        return np.concatenate([target.choose(values) for values in parts])

    def relabelled(self, target: Target) -> Self:
        """The tree with this target, and with every label chosen by its rule."""
        if target is self.target:
            return self
        return replace(self, target=target, label=self.labels_by(target))

    def deciding_by(self, decision: object) -> Self:
        """The tree under a request's `decision`. Answers that were set by hand stay."""
        tree = self.relabelled(self.target.deciding_by(decision))
        if tree is self:
            return self
        return replace(tree, label=np.where(self.is_set_by_hand, self.label, tree.label))

    def weighted(self) -> Self:
        """The tree as pruners see it: any class weights multiplied in, and no decision rule."""
        if (plain := self.target.plain()) is self.target:
            return self
        sums = self.target.weighted_sums(self.sums)
        # Chosen from the sums themselves, since learners judge a tie in cases and not in shares.
        return replace(self, target=plain, sums=sums, label=plain.choose(sums))

    def unweighted(self, target: Target) -> Self:
        """Undo `weighted`: the tree with true sums, and this target's weights and rule."""
        if target.plain() is target:
            return self
        return replace(self, sums=target.true_sums(self.sums)).relabelled(target)

    @cached_property
    def votes(self) -> Floats:
        """What each node contributes to choosing the class of a row that is divided among several.

        That is its `values`, except that a class set by hand counts as certain.
        """
        if not self.has_own_class.any():
            return self.values
        votes, nodes = self.values.copy(), np.flatnonzero(self.has_own_class)
        votes[nodes] = 0.0
        votes[nodes, self.label[nodes]] = 1.0
        return votes

    @cached_property
    def tested_features(self) -> tuple[Feature, ...]:
        """The features that some node tests, in their order."""
        return tuple(self.features[at] for at in np.unique(self.feature[~self.is_leaf]).tolist())

    @property
    def uncoded_features(self) -> list[str]:
        """The names of the tested features that have no reason code."""
        return [each.name for each in self.tested_features if each.name not in self.reason_codes]

    def with_reason_codes(self, changes: Mapping[str, "ReasonCode | None"] | None) -> Self:
        """The tree with these codes added to its own. None takes one away, or all of them.

        Those of features that it lacks are left out.
        """
        codes = {} if changes is None else {**self.reason_codes, **changes}
        kept = {each.name: code for each in self.features if (code := codes.get(each.name))}
        return self if kept == self.reason_codes else replace(self, reason_codes=kept)

    def without_untested_values(self, *others: Self) -> Self:
        """A copy of the tree that is safe to hand out, and predicts the same.

        A category that neither it nor `others` test lists no values, since they may be people's
        names or addresses.
        """
        tested = {each.name for tree in (self, *others) for each in tree.tested_features}
        features = (f if f.name in tested else replace(f, values=()) for f in self.features)
        return replace(self, features=tuple(features))

    @cached_property
    def child_start(self) -> Ints:
        """int64 (nodes + 1,): where each node's children start in `child_list`."""
        return starts(np.bincount(self.parent[1:], minlength=len(self)))

    @cached_property
    def child_list(self) -> Ints:
        """int32 (nodes - 1,): every node but the root, grouped by parent."""
        return (np.argsort(self.parent[1:], kind="stable") + 1).astype(np.int32)

    @cached_property
    def end(self) -> Ints:
        """The subtree of node n is the nodes from n up to, but not including, `end[n]`."""
        last = np.arange(len(self))
        last[~self.is_leaf] = self.child_list[self.child_start[1:][~self.is_leaf] - 1]
        while not self.is_leaf[last].all():
            last = last[last]  # each round doubles the distance covered
        return last + 1

    @cached_property
    def depth(self) -> Ints:
        return self.tests_above(~self.is_leaf)

    def children(self, node: int) -> Ints:
        return self.child_list[self.child_start[node] : self.child_start[node + 1]]

    def group(self, node: int) -> Ints:
        """The values that lead to a node from its parent's categorical test."""
        return self.group_values[self.group_start[node] : self.group_start[node + 1]]

    def path(self, node: int) -> list[int]:
        """The nodes from the root down to this one."""
        nodes = [node]
        while nodes[-1]:
            nodes.append(int(self.parent[nodes[-1]]))
        return nodes[::-1]

    @cached_property
    def shown(self) -> Target:
        """The target, showing enough digits to tell the leaves' answers apart."""
        if self.stats is None:
            return self.target
        return self.target.telling_apart(self.values[self.is_leaf])

    def title(self, node: int) -> str:
        """A node's answer, in words. A number that a person has set is shown in full."""
        if self.stats is None:  # without `values`, which are large for many classes
            return self.target.title(
                int(self.label[node]), self.target.values(self.sums[[node]])[0]
            )
        if node in self.answer_set:
            return amount(self.values[node, 0], MOST_PLACES)
        return self.shown.title(int(self.label[node]), self.values[node])

    def caption(self, node: int) -> list[str]:
        """The lines under a node's title in a picture: its cases, and at a leaf how they fare."""
        count = f"{self.weight[node]:,.1f}".removesuffix(".0")
        cases = f"{count} {'case' if count == '1' else 'cases'}"
        if not self.is_leaf[node] or not self.weight[node]:
            return [cases]
        lines = self.shown.caption(int(self.label[node]), self.values[node], cases)
        return [*lines, *self.target.describe_sums(self.sums[node])]

    def size(self) -> Size:
        leaves, depth = int(self.is_leaf.sum()), int(self.depth.max())
        return {"nodes": len(self), "leaves": leaves, "depth": depth}

    def tests_above(self, marked: Flags) -> Ints:
        """For each node, how many of its ancestors are marked."""
        nodes, bins = np.flatnonzero(marked), len(self) + 1
        # A running count, which rises just after each marked node and falls where its subtree ends.
        rises = np.bincount(nodes + 1, minlength=bins)
        falls = np.bincount(self.end[nodes], minlength=bins)
        return np.cumsum((rises - falls)[:-1])

    def cut(self, pruned: Flags) -> tuple[Self, Ints]:
        """The tree with these nodes made leaves, and each node's id in it (-1 if it is gone)."""
        stays = self.tests_above(pruned) == 0
        ids = np.where(stays, np.cumsum(stays) - 1, -1).astype(np.int32)
        sizes = np.diff(self.group_start)
        tree = replace(
            self,
            parent=np.where(self.parent < 0, -1, ids[self.parent])[stays],
            test=np.where(pruned, LEAF, self.test)[stays],
            feature=np.where(pruned, -1, self.feature)[stays],
            threshold=np.where(pruned, np.nan, self.threshold)[stays],
            gain=np.where(pruned, np.nan, self.gain)[stays],
            label=self.label[stays],
            sums=self.sums[stays],
            stats=None if self.stats is None else self.stats[stays],
            grafted=self.grafted[stays],
            common=self.common[stays],
            group_start=starts(sizes[stays]),
            group_values=self.group_values[np.repeat(stays, sizes)],
            names={int(ids[node]): name for node, name in self.names.items() if stays[node]},
            edited=frozenset(int(ids[node]) for node in self.edited if stays[node]),
            answer_set=frozenset(int(ids[node]) for node in self.answer_set if stays[node]),
        )
        return tree, ids


def starts(sizes: Ints) -> Ints:
    """int64 (runs + 1,): where runs of these sizes start when laid end to end."""
    return np.concatenate(([0], np.cumsum(sizes, dtype=np.int64)))


def gather_runs(values: Ints, start: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """Lay the runs `values[start[i]:start[i] + sizes[i]]` end to end: their starts and values."""
    new_start = starts(sizes)
    return new_start, values[np.repeat(start - new_start[:-1], sizes) + np.arange(new_start[-1])]
