"""Covering some of a tree's leaves with a few wide boxes, each of which is a rule.

The tree's own tests cut each feature into *pieces*, within which no value is treated differently:
the ranges between thresholds, or a category's values and then any other, and last a missing value.
A box gives, for the features that it restricts, the pieces that it takes as the bits of an int.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import ABOVE_ALL, Condition
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.tree import Tree

Box = dict[int, int]
ALL = -1
"""The bits of a feature that a box does not restrict."""
FEW_LEAVES = 64
"""Up to this many, the conditions of each leaf are dropped in several orders, to find the best."""
MOST_PARTS = 100
"""A box that would have to be cut into more parts than this is taken not to be covered."""
MOST_BLENDS = 8


class Term(NamedTuple):
    """A box's condition on one feature. If `negated`, it takes the values that are not listed."""

    condition: Condition
    negated: bool = False

    def label(self) -> str:
        if not self.negated:
            return self.condition.label()
        name, values = self.condition.feature.name, self.condition.values
        text = f"{name} is none of {{{', '.join(values)}}}" if values else f"{name} is known"
        return f"{text} or missing" if self.condition.or_missing else text


class Space:
    """The pieces of a tree's features, and the box of rows that reach each node undivided."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._cuts: dict[int, Floats] = {}
        self._missing: dict[int, int] = {}
        for at in np.unique(tree.feature[~tree.is_leaf]).tolist():
            feature = tree.features[at]
            if feature.type != "categorical":
                cuts = np.unique(tree.threshold[tree.feature == at])
                self._cuts[at] = cuts[cuts < ABOVE_ALL[feature.type]]
            self._missing[at] = 2 << len(self._cuts.get(at, feature.values))
        self.boxes: list[Box] = [{}]
        self._tested = tree.feature.tolist()
        self._branches: list[list[tuple[int, int]]] = [[] for _ in range(len(tree))]
        for node, parent in enumerate(tree.parent[1:].tolist(), 1):
            at, above = self._tested[parent], self.boxes[parent]
            self.boxes.append(above | {at: above.get(at, ALL) & self._taken(node, parent)})
            self._branches[parent].append((node, self.boxes[node][at]))

    def _taken(self, node: int, parent: int) -> int:
        """The pieces that the parent's test sends to this node."""
        tree, at = self.tree, self._tested[parent]
        if tree.test[parent] == THRESHOLD:
            low = (2 << int(np.searchsorted(self._cuts[at], tree.threshold[parent]))) - 1
            known = low if node == parent + 1 else (self._missing[at] - 1) & ~low
        else:
            known = sum(1 << code for code in tree.group(node).tolist())
        return known | (self._missing[at] if tree.takes_missing[node] else 0)

    def leaves_in(self, box: Box) -> Iterator[int]:
        """The leaves that some row of the box reaches."""
        waiting = [0]
        while waiting:
            if (at := self._tested[node := waiting.pop()]) < 0:
                yield node
            else:
                own = box.get(at, ALL)
                waiting += [child for child, bits in self._branches[node] if bits & own]

    def dead_ends(self) -> Iterator[tuple[int, Box, bool]]:
        """The rows that a test has no branch for: its node, their box, and whether they blend."""
        for node in np.flatnonzero(~self.tree.is_leaf).tolist():
            at, box = self._tested[node], self.boxes[node]
            missing, rest = self._missing[at], box.get(at, self.every_piece(at))
            for _, bits in self._branches[node]:
                rest &= ~bits
            for bits in filter(None, (rest & ~missing, rest & missing)):
                if all(box.values()):
                    yield node, box | {at: bits}, bits == missing and self.tree.missing == "blend"

    def widened(self, box: Box, order: Sequence[int], wanted: Flags) -> Box:
        """Drop each condition, or else loosen it, as far as the box meets only `wanted` leaves."""
        for at in order:
            rest = _without(box, at)
            if all(wanted[leaf] for leaf in self.leaves_in(rest)):
                box = rest
        for at in (at for at in order if at in box):
            missing, pieces = self._missing[at], [0, 0]
            for leaf in self.leaves_in(_without(box, at)):
                pieces[int(wanted[leaf])] |= self.boxes[leaf].get(at, self.every_piece(at))
            barred, useful = pieces
            if barred == missing:
                box = box | {at: missing - 1}
            elif at in self._cuts:
                known = _run_around(box[at] & ~missing, ~barred & (missing - 1))
                box = box | {at: known | (useful & ~barred & missing)}
            else:
                box = box | {at: useful & ~barred}
        return box

    def every_piece(self, at: int) -> int:
        return 2 * self._missing[at] - 1

    def lacking(self, at: int) -> Box:
        return {at: self._missing[at]}

    def terms(self, box: Box) -> list[Term]:
        return [self._term(at, bits) for at, bits in box.items()]

    def _term(self, at: int, bits: int) -> Term:
        feature, missing = self.tree.features[at], self._missing[at]
        known, or_missing = bits & ~missing, bool(bits & missing)
        if at not in self._cuts:
            negated = bool(known & missing >> 1)
            codes = tuple(np.flatnonzero(self._flags(at, bits)[:-2] != negated).tolist())
            values = tuple(feature.values[code] for code in codes)
            listed = Condition(feature, values=values, codes=codes, or_missing=or_missing)
            return Term(listed, negated)
        top = ABOVE_ALL[feature.type]
        if not known:
            return Term(Condition(feature, above=top, or_missing=or_missing))
        edges = [None, *self._cuts[at].tolist(), None]
        above, up_to = edges[(known & -known).bit_length() - 1], edges[known.bit_length()]
        up_to = top if above is None and up_to is None else up_to
        return Term(Condition(feature, above, up_to, or_missing=or_missing))

    def _flags(self, at: int, bits: int) -> Flags:
        size = self._missing[at].bit_length()
        packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little").astype(np.bool_)

    def rows_in(self, boxes: Sequence[Box], cells: Floats) -> Iterator[Flags]:
        """For each box, which rows are in it. `cells` is float64 (features, rows)."""
        pieces = {at: self._pieces(at, cells[at]) for at in {at for box in boxes for at in box}}
        for box in boxes:
            inside = np.ones(cells.shape[1], np.bool_)
            for at, bits in box.items():
                inside &= self._flags(at, bits)[pieces[at]]
            yield inside

    def _pieces(self, at: int, cells: Floats) -> Ints:
        last = self._missing[at].bit_length() - 1
        if at in self._cuts:
            known = np.searchsorted(self._cuts[at], cells).astype(float)
        else:
            known = np.where((cells < 0) | (cells >= last), last - 1, cells)
        return np.where(np.isnan(cells), last, known).astype(np.int32)


def _without(box: Box, at: int) -> Box:
    return {other: bits for other, bits in box.items() if other != at}


def _run_around(bits: int, free: int) -> int:
    """Grow a run of bits in both directions, for as long as the next ones are `free`."""
    while (wider := (bits | bits << 1 | bits >> 1) & (free | bits)) != bits:
        bits = wider
    return bits


def _meet(one: Box, other: Box) -> bool:
    return all(bits & other.get(at, ALL) for at, bits in one.items())


def _holds(outer: Box, inner: Box) -> bool:
    return not any(inner.get(at, ALL) & ~bits for at, bits in outer.items())


class Cover:
    """Boxes that hold every row of the `wanted` leaves, and no row of any other leaf.

    rules: the boxes, the one that adds most weight first.
    left: the rows that end at a test or are blended, and to which the rules might give another
        answer than the tree does.
    """

    def __init__(self, tree: Tree, wanted: Flags) -> None:
        self.space, self._wanted = Space(tree), wanted
        self.rules = self._without_spares(self._chosen(self._candidates()))
        if tree.is_leaf.sum() <= FEW_LEAVES:
            self._drop_needless_gaps()
        self.left = self._left()

    def _candidates(self) -> list[tuple[Box, set[int]]]:
        """Widened leaves, each with the leaves that it holds whole."""
        space, found = self.space, dict[frozenset[tuple[int, int]], tuple[Box, set[int]]]()
        is_small, held = space.tree.is_leaf.sum() <= FEW_LEAVES, set[int]()
        leaves = [leaf for leaf in space.leaves_in({}) if self._wanted[leaf]]
        for leaf in sorted(leaves, key=lambda leaf: (-space.tree.weight[leaf], leaf)):
            tested = list(space.boxes[leaf])
            orders = [] if leaf in held else [tested]
            if is_small:
                turns = [tested[at:] + tested[:at] for at in range(len(tested) or 1)]
                orders = [*turns, *(turn[::-1] for turn in turns)]
            for order in orders:
                box = space.widened(space.boxes[leaf], order, self._wanted)
                if (key := frozenset(box.items())) not in found:
                    inside = {at for at in space.leaves_in(box) if _holds(box, space.boxes[at])}
                    found[key] = box, inside
                    held |= inside
        return list(found.values())

    def _chosen(self, candidates: list[tuple[Box, set[int]]]) -> list[Box]:
        """Take in turn the box that adds most weight, and of equals the shortest."""
        weight = self.space.tree.weight.tolist()

        def entry(at: int) -> tuple[float, int, int]:
            box, leaves = candidates[at]
            return -sum(weight[leaf] for leaf in sorted(leaves - held)), len(box), at

        held, chosen = set[int](), []
        waiting = sorted(map(entry, range(len(candidates))))
        while waiting:
            box, leaves = candidates[at := heapq.heappop(waiting)[2]]
            if leaves <= held:
                continue
            if waiting and entry(at) > waiting[0]:  # it adds less than it did
                heapq.heappush(waiting, entry(at))
                continue
            chosen.append(box)
            held |= leaves
        return chosen

    def _without_spares(self, rules: list[Box]) -> list[Box]:
        """Drop each rule whose rows the others cover between them, the last first."""
        reached = [list(self.space.leaves_in(rule)) for rule in rules]
        meeting: dict[int, set[int]] = defaultdict(set)
        for at, leaves in enumerate(reached):
            for leaf in leaves:
                meeting[leaf].add(at)
        spare = set[int]()
        for at in reversed(range(len(rules))):
            leaves = sorted(reached[at], key=lambda leaf: len(meeting[leaf]))  # to fail soon
            others = ((leaf, sorted(meeting[leaf] - spare - {at})) for leaf in leaves)
            boxes = self.space.boxes
            if all(self._covers([rules[i] for i in rest], boxes[leaf]) for leaf, rest in others):
                spare.add(at)
        return [rule for at, rule in enumerate(rules) if at not in spare]

    def _drop_needless_gaps(self) -> None:
        """Take "or missing" out of each condition where the other rules cover those rows."""
        for rule in self.rules:
            others = [each for each in self.rules if each is not rule]
            for at, bits in rule.items():
                gaps = rule | self.space.lacking(at)
                leaves = (self.space.boxes[leaf] for leaf in self.space.leaves_in(gaps))
                parts = (
                    box | {f: own & box.get(f, ALL) for f, own in gaps.items()} for box in leaves
                )
                if bits & ~gaps[at] and all(self._covers(others, part) for part in parts):
                    rule[at] = bits & ~gaps[at]

    def _covers(self, rules: list[Box], box: Box) -> bool:
        """Whether every row of the box is in some rule. It errs only by saying no."""
        waiting = [(box, rules)]
        for _ in range(MOST_PARTS):
            if not waiting:
                return True
            part, rules = waiting.pop()
            if any(_holds(each, part) for each in rules):
                continue
            if not (meeting := [each for each in rules if _meet(each, part)]):
                return False
            rule, *rules = meeting
            for at, bits in rule.items():  # what is outside the rule, a feature at a time
                own = part.get(at, self.space.every_piece(at))
                if own & ~bits:
                    waiting.append((part | {at: own & ~bits}, rules))
                    part = part | {at: own & bits}
        return False

    def _left(self) -> list[Box]:
        stops, blends = [], []
        for node, box, is_blended in self.space.dead_ends():
            if is_blended:
                blends.append((int(self.space.tree.feature[node]), box))
                continue
            meeting = [rule for rule in self.rules if _meet(rule, box)]
            agrees = self._covers(meeting, box) if self._wanted[node] else not meeting
            if not agrees:
                stops.append(box)
        if len(blends) <= MOST_BLENDS:
            return [*(box for _, box in blends), *stops]
        # Too many to list, so any row that lacks one of their features is left to the tree.
        return [*map(self.space.lacking, dict.fromkeys(at for at, _ in blends)), *stops]
