"""The arrays that the growing kernels work in: the table, scratch space and a subtree."""

import threading
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from graftwood.errors import LimitError
from graftwood.trees.kernels.compiler import Array
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.entries import DIGIT_MASK, DIGITS, sort_entries
from graftwood.trees.kernels.growing.grow import grow_slice
from graftwood.trees.kernels.growing.state import (
    ARENA_WANTED,
    END,
    FRESH,
    LEAST_BLOCK,
    NEXT_BRANCH,
    NODE,
    NODES,
    START,
    VALUES,
    WAITING,
    Arena,
    Division,
    EncodedTable,
    Groups,
    Nodes,
    Rules,
    Scan,
    SplitCandidates,
    Tally,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import starts

NARROW_VALUES, NARROW_CELLS = 64, 1024
"""A category is narrow if its histogram is small enough to clear and read at every node."""


def make_rules(growth: Growth, thorough: bool = False) -> Rules:
    return Rules(
        criterion=state.CRITERIA.index(growth.criterion),
        c45=growth.algorithm == "c45",
        subsets=growth.subsets,
        most_common=growth.missing == "most_common",
        min_cases=float(growth.min_cases),
        min_gain=float(growth.min_gain),
        max_depth=2**31 if growth.max_depth is None else growth.max_depth,
        thorough=thorough,
    )


def value_counts(table: Table) -> Ints:
    """Count each feature's categories: int64 (features,), with -1 for a numeric feature."""
    sizes = [len(f.values) if f.type == "categorical" else -1 for f in table.features]
    return np.array(sizes, np.int64)


def counts_in_mean(table: Table, growth: Growth) -> Flags:
    """Which features count in C4.5's mean gain.

    A category with nearly a value a case has a gain that would lift the mean out of reach.
    """
    values = value_counts(table)
    many_valued = values >= 0.3 * len(table) - TIE
    if growth.subsets or many_valued[(values < 0) | (values >= 2)].all():
        return np.ones(len(values), np.bool_)
    return ~many_valued


def encode_table(table: Table, growth: Growth, monitor: Monitor) -> EncodedTable:
    """Lay a table out for the kernels, or refuse one that is too large for them."""
    for name, size, most in (
        ("cases", len(table), state.CASE_MASK - 1),
        ("classes", len(table.classes), state.CLASS_MASK + 1),
    ):
        if size > most:
            raise LimitError(f"too_many_{name}", f"A tree takes {most:,} {name}, not {size:,}.")
    values = value_counts(table)
    cells = (values + 1) * len(table.classes)
    numeric = values < 0
    narrow = (values >= 2) & (values <= NARROW_VALUES) & (cells <= NARROW_CELLS)
    place = np.where(numeric, np.cumsum(numeric) - 1, np.where(narrow, np.cumsum(narrow) - 1, -1))
    codes = np.empty((narrow.sum(), len(table)), np.uint16)
    for feature in np.flatnonzero(narrow):
        # `fmin` passes over NaN, so a missing cell gets the code after the last value.
        codes[place[feature]] = np.fmin(table.cells[feature], values[feature])
    codes *= len(table.classes)
    return EncodedTable(
        cells=np.require(table.cells, np.float64, ["C", "W"]),
        labels=np.require(table.labels, np.int32, ["C", "W"]),
        value_count=values,
        place=place,
        codes=np.ascontiguousarray(codes.T),
        offsets=starts(cells[narrow]).astype(np.uint32),
        in_mean=counts_in_mean(table, growth),
        stop=monitor.stop_flag,
    )


def sort_cases(table: Table, columns: EncodedTable, pool: Executor, monitor: Monitor) -> Arena:
    """Sort the root's cases by each numeric feature. No feature is sorted again after this."""
    numeric = np.flatnonzero(columns.value_count < 0)
    entries = np.empty((len(numeric), len(table)), np.int64)

    own = threading.local()  # allocating is slow, so each thread keeps its scratch

    def sort(row: int) -> None:
        monitor.report(row / len(numeric))
        if not hasattr(own, "scratch"):
            own.scratch = (
                np.empty(len(table), np.int64),
                np.empty((DIGITS, DIGIT_MASK + 1), np.int64),
            )
        column = columns.cells[numeric[row]]
        sort_entries(column, column.view(np.int64), columns.labels, entries[row], *own.scratch)

    list(pool.map(sort, range(len(numeric))))
    weights = np.array(table.case_weights(), np.float64)
    return Arena(np.arange(len(table), dtype=np.int32), weights, entries)


class Scratch(NamedTuple):
    scan: Scan
    tally: Tally
    groups: Groups
    division: Division
    candidates: SplitCandidates


def make_scratch(columns: EncodedTable, classes: int) -> Scratch:
    """Allocate one thread's buffers.

    Memory that a table never touches, such as `Groups` without subsets, costs nothing.
    """
    features, cases = columns.cells.shape
    values = int(columns.value_count.max(initial=2))
    blocks = cases // max(LEAST_BLOCK, classes) + 1
    empty, int32, int64 = np.empty, np.int32, np.int64
    return Scratch(
        Scan(
            weight_of=empty(cases),
            buffer=empty(cases + 1, int64),
            known=empty(classes),
            left=empty(classes),
            shares=empty(classes),
            scales=empty(classes),
            slopes=empty(classes),
            edges=empty((blocks + 1, classes)),
            bounds=empty(blocks),
        ),
        Tally(
            histogram=empty(columns.offsets[-1]),
            counts=empty((values, classes)),
            weights=empty(values),
            values=empty(values, int32),
            row_of=np.full(values, -1, int32),
            known=empty(classes),
            unknown=empty(classes),
            group_of=empty(values, int32),
        ),
        Groups(
            counts=empty((values, classes)),
            weights=empty(values),
            info=empty(values),
            order=empty(values, int32),
            keys=empty(values),
        ),
        Division(
            route=empty(values, int32),
            branches=empty(cases, int32),
            branch_of=empty(cases, int32),
            sides=empty(cases // 4 + 1, np.uint8),
            sizes=empty(values, int64),
            shares=empty(values),
            starts=empty(values, int64),
            cursors=empty(values, int64),
            taking=empty(values, int32),
            cases=empty(cases, int32),
            weights=empty(cases),
        ),
        SplitCandidates(
            status=empty(features, np.int8),
            gain=np.full(features, np.nan),
            split=np.full(features, np.nan),
            low=np.full(features, np.nan),
            high=np.full(features, np.nan),
            cuts=np.zeros(features, int64),
        ),
    )


SLICE_CELLS = 2**19
"""About a millisecond of work, after which a thread reports progress and shares work."""

SHARE_CELLS = 2**13
"""A node with fewer cells than this is quicker to grow than to hand to another thread."""

NODE_TYPES = {"test": np.int8, "gain": float, "low": float, "high": float, "group_start": np.int64}


class Subtree:
    """The part of a tree that one thread grows.

    Its root is node 0. `origin` is the subtree and node that it was taken from, if any.
    """

    def __init__(
        self, arena: Arena, counts: Floats, depth: int, origin: "tuple[Subtree, int] | None"
    ) -> None:
        self.arena, self.origin = arena, origin
        arrays = {name: np.zeros(1, NODE_TYPES.get(name, np.int32)) for name in Nodes._fields}
        self.nodes = Nodes(**arrays | {"counts": np.array([counts])})
        self.nodes.depth[0] = depth
        self.stack = np.array([[0, 0, len(arena.cases), FRESH]], np.int64)
        self.used = np.zeros(4, np.int64)
        self.used[WAITING] = self.used[NODES] = 1

    @property
    def done(self) -> bool:
        return not self.used[WAITING]

    @property
    def weight_waiting(self) -> float:
        return float(self.nodes.counts[self.stack[: self.used[WAITING], NODE]].sum())

    def advance(self, columns: EncodedTable, rules: Rules, scratch: Scratch) -> None:
        """Grow for about a millisecond."""
        self._make_room(len(scratch.tally.values))
        budget = SLICE_CELLS // max(len(columns.cells), 1) + 1
        grow_slice(budget, columns, rules, self.arena, self.nodes, self.stack, self.used, *scratch)
        if self.done:
            self.arena = Arena(*(array[..., :0].copy() for array in self.arena))

    def split_off(self, features: int) -> "Subtree | None":
        """Give another thread a waiting node: the largest that leaves this thread enough work."""
        stack = self.stack[: self.used[WAITING]]
        sizes = stack[:, END] - stack[:, START]
        sizes[(stack[:, NEXT_BRANCH] != FRESH) | (sizes > sizes.sum() / 2)] = 0
        if sizes.max(initial=0) * features < SHARE_CELLS:
            return None
        index = int(sizes.argmax())
        node, start, end, _ = stack[index].tolist()
        stack[index:-1] = stack[index + 1 :]
        self.used[WAITING] -= 1
        arena = Arena(*(array[..., start:end].copy() for array in self.arena))
        return Subtree(arena, self.nodes.counts[node], self.nodes.depth[node], (self, node))

    def release(self, name: str) -> Array:
        """Hand over the filled part of a node array and forget it, so that it can be freed."""
        array: Array = getattr(self.nodes, name)
        self.nodes = self.nodes._replace(**{name: array[:0].copy()})
        return array[: self.used[VALUES if name == "values" else NODES]]

    def _make_room(self, widest: int) -> None:
        """Lengthen any buffer that a test with `widest` branches could overflow."""
        self.stack = with_rows(self.stack, self.used[WAITING] + widest)
        *by_node, values = self.nodes
        self.nodes = Nodes._make(
            [with_rows(array, self.used[NODES] + widest) for array in by_node]
            + [with_rows(values, self.used[VALUES] + widest)]
        )
        if self.used[ARENA_WANTED] > len(self.arena.cases):
            size = self.used[ARENA_WANTED] * 3 // 2
            top = self.stack[self.used[WAITING] - 1, END]
            larger = Arena(*(np.empty((*a.shape[:-1], size), a.dtype) for a in self.arena))
            for old, new in zip(self.arena, larger, strict=True):
                new[..., :top] = old[..., :top]
            self.arena = larger


def with_rows(array: Array, rows: int) -> Array:
    """Return the array, or a longer copy of it, so that it has at least this many rows."""
    if len(array) >= rows:
        return array
    longer = np.zeros((2 * rows + 256, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
