"""The greedy learners C4.5, ID3 and CART, which choose one best test at a time, for classes.

The kernels do the work. This lays the table out for them, brings their memory, and runs them on
several threads. `survey` reports each feature's best test at one node, to explain a split.
"""

import math
import threading
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.errors import LimitError
from graftwood.trees.conditions import show_threshold
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.compiler import Array
from graftwood.trees.kernels.constants import EPSILON, LEAF, THRESHOLD, TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.entries import sort_entries
from graftwood.trees.kernels.growing.grow import arrange, grow_slice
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
from graftwood.trees.options.recipe import Growth
from graftwood.trees.resources import SameThread, thread_count, thread_pool
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.tree import Tree, gather_runs, starts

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
        ("classes", table.target.sum_count, state.CLASS_MASK + 1),
    ):
        if size > most:
            raise LimitError(f"too_many_{name}", f"A tree takes {most:,} {name}, not {size:,}.")
    values = value_counts(table)
    cells = (values + 1) * table.target.sum_count
    numeric = values < 0
    narrow = (values >= 2) & (values <= NARROW_VALUES) & (cells <= NARROW_CELLS)
    place = np.where(numeric, np.cumsum(numeric) - 1, np.where(narrow, np.cumsum(narrow) - 1, -1))
    codes = np.empty((narrow.sum(), len(table)), np.uint16)
    for feature in np.flatnonzero(narrow):
        # `fmin` passes over NaN, so a missing cell gets the code after the last value.
        codes[place[feature]] = np.fmin(table.cells[feature], values[feature])
    codes *= table.target.sum_count
    return EncodedTable(
        cells=np.require(table.cells, np.float64, ["C", "W"]),
        labels=np.require(table.y, np.int32, ["C", "W"]),
        value_count=values,
        place=place,
        codes=np.ascontiguousarray(codes.T),
        offsets=starts(cells[narrow]).astype(np.uint32),
        in_mean=counts_in_mean(table, growth),
        stop=monitor.stop_flag,
    )


def make_arena(numeric: int, cases: int, has_gaps: bool) -> Arena:
    """With room for the copies of cases that gaps bring. It costs nothing until it is touched."""
    size = 2 * cases if has_gaps else cases
    return Arena(np.empty(size, np.int64), np.empty(size), np.empty((numeric, size), np.int64))


def copy_run(arena: Arena, start: int, end: int, room: int) -> Arena:
    """A new arena for at least `room` cases, which begins with this run."""
    copy = make_arena(len(arena.entries), room, has_gaps=True)
    for old, new in zip(arena, copy, strict=True):
        new[..., : end - start] = old[..., start:end]
    return copy


def sort_cases(
    table: Table, columns: EncodedTable, has_gaps: bool, pool: Executor, monitor: Monitor
) -> Arena:
    """Sort the root's cases by each numeric feature. No feature is sorted again after this."""
    numeric = np.flatnonzero(columns.value_count < 0)
    arena = make_arena(len(numeric), len(table), has_gaps)
    cases, weights, entries = (array[..., : len(table)] for array in arena)
    cases[:] = np.arange(len(table)) * (2**state.CASE_BITS + 1)  # each is its own slot
    weights[:] = table.case_weights()

    own = threading.local()  # allocating is slow, so each thread keeps its scratch

    def sort(row: int) -> None:
        monitor.report(row / len(numeric))
        if not hasattr(own, "buffer"):
            own.buffer = np.empty(len(table), np.int64)
        sort_entries(columns.cells[numeric[row]], columns.labels, entries[row], own.buffer)

    list(pool.map(sort, range(len(numeric))))
    return arena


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
            moves=empty(cases, int64),
            owners=empty(cases, int32),
            sides=empty(cases // 4 + 1, np.uint8),
            sizes=empty(values, int64),
            shares=empty(values),
            starts=empty(values, int64),
            cursors=empty(values, int64),
            taking=empty(values, int32),
            cases=empty(cases, int64),
            weights=empty(cases),
        ),
        SplitCandidates(
            status=empty(features, np.int8),
            gain=np.full(features, np.nan),
            split=np.full(features, np.nan),
            low=np.zeros(features, int64),
            high=np.zeros(features, int64),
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

    Its root is node 0, and has the `run` of the arena. `origin` is the subtree and node that it
    was taken from, if any.
    """

    def __init__(
        self,
        arena: Arena,
        run: tuple[int, int],
        counts: Floats,
        depth: int = 0,
        origin: "tuple[Subtree, int] | None" = None,
    ) -> None:
        self.arena, self.origin = arena, origin
        arrays = {name: np.zeros(1, NODE_TYPES.get(name, np.int32)) for name in Nodes._fields}
        self.nodes = Nodes(**arrays | {"counts": np.array([counts])})
        self.nodes.depth[0] = depth
        self.stack = np.array([[0, *run, FRESH]], np.int64)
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

    def split_off(self, features: int, has_gaps: bool) -> "Subtree | None":
        """Give another thread a waiting node: the largest that leaves this thread enough work.

        Without gaps, children stay within their parent's run, so the threads can share an arena.
        """
        stack = self.stack[: self.used[WAITING]]
        sizes = stack[:, END] - stack[:, START]
        sizes[(stack[:, NEXT_BRANCH] != FRESH) | (sizes > sizes.sum() / 2)] = 0
        if sizes.max(initial=0) * features < SHARE_CELLS:
            return None
        index = int(sizes.argmax())
        node, start, end, _ = stack[index].tolist()
        stack[index:-1] = stack[index + 1 :]
        self.used[WAITING] -= 1
        arena, run = self.arena, (start, end)
        if has_gaps:
            arena, run = copy_run(arena, start, end, end - start), (0, end - start)
        return Subtree(arena, run, self.nodes.counts[node], self.nodes.depth[node], (self, node))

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
            top = self.stack[self.used[WAITING] - 1, END]
            self.arena = copy_run(self.arena, 0, top, self.used[ARENA_WANTED])


def with_rows(array: Array, rows: int) -> Array:
    """Return the array, or a longer copy of it, so that it has at least this many rows."""
    if len(array) >= rows:
        return array
    longer = np.zeros((2 * rows + 256, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


# Growing on several threads.


class ParallelGrower:
    """Grows one tree on several threads. A busy thread hands a waiting node to an idle one.

    Each thread calls `work`. `subtrees` lists every subtree after the one it came from.
    """

    def __init__(
        self, root: Subtree, columns: EncodedTable, rules: Rules, has_gaps: bool, monitor: Monitor
    ) -> None:
        self.subtrees, self._has_gaps = [root], has_gaps
        self._columns, self._rules, self._monitor = columns, rules, monitor
        self._weight = root.weight_waiting
        self._unfinished = {root: self._weight}
        self._offered = [root]
        self._idle = 0
        self._change = threading.Condition()

    def work(self) -> None:
        """Grow subtrees until the tree is whole, or another thread has failed."""
        try:
            scratch = make_scratch(self._columns, self.subtrees[0].nodes.counts.shape[1])
            while subtree := self._take():
                while not subtree.done and self._unfinished:
                    subtree.advance(self._columns, self._rules, scratch)
                    self._share_and_report(subtree)
        finally:
            with self._change:  # whether all is grown or this thread failed, the others may go
                self._unfinished.clear()
                self._change.notify_all()

    def _take(self) -> Subtree | None:
        """Wait for a subtree to grow. None means that there will be no more."""
        with self._change:
            self._idle += 1
            self._change.wait_for(lambda: self._offered or not self._unfinished)
            self._idle -= 1
            return self._offered.pop() if self._unfinished else None

    def _share_and_report(self, subtree: Subtree) -> None:
        """Between slices of work: hand waiting nodes to idle threads, and report progress."""
        with self._change:
            if not self._unfinished:
                return
            features = len(self._columns.cells)
            while self._idle > len(self._offered) and (
                taken := subtree.split_off(features, self._has_gaps)
            ):
                self.subtrees.append(taken)
                self._offered.append(taken)
                self._unfinished[taken] = taken.weight_waiting
                self._change.notify()
            self._unfinished[subtree] = subtree.weight_waiting
            if subtree.done:
                del self._unfinished[subtree]
            self._monitor.report(1 - sum(self._unfinished.values()) / self._weight)


TEST_FIELDS = ("test", "feature", "gain", "low", "high", "first_child", "child_count", "common")


def assemble(subtrees: list[Subtree], table: Table, growth: Growth, pool: Executor) -> Tree:
    """Join the threads' subtrees into one tree in pre-order, and place its thresholds.

    For C4.5, the tree is also collapsed.
    """
    nodes = _join(subtrees)
    stack, label, parent, order = np.empty((4, len(nodes.test)), np.int32)
    links = nodes.first_child, nodes.child_count
    scratch = np.empty(len(order)), stack
    size = arrange(growth.algorithm == "c45", nodes.counts, *links, *scratch, label, parent, order)
    order = order[:size]
    is_test = nodes.child_count[order] > 0
    test = np.where(is_test, nodes.test[order], LEAF)
    feature = np.where(is_test, nodes.feature[order], -1)

    threshold, cuts = np.full(size, np.nan), np.flatnonzero(test == THRESHOLD)

    def place(position: int) -> None:
        own = cuts[feature[cuts] == position]
        low, high = nodes.low[order[own]], nodes.high[order[own]]
        threshold[own] = place_thresholds(table, position, low, high, growth)

    list(pool.map(place, np.unique(feature[cuts]).tolist()))
    common = np.zeros(len(nodes.test), np.bool_)
    recording = order[is_test & (nodes.common[order] >= 0)]
    common[nodes.first_child[recording] + nodes.common[recording]] = True
    groups = gather_runs(nodes.values, nodes.group_start[order], nodes.group_size[order])
    return Tree(
        features=table.features,
        target=table.target.plain(),
        parent=parent[order],
        test=test,
        feature=feature,
        threshold=threshold,
        gain=np.where(is_test, nodes.gain[order], np.nan),
        label=label[order],
        sums=nodes.counts[order],
        grafted=np.zeros(size, np.bool_),
        common=common[order],
        group_start=groups[0],
        group_values=groups[1],
        missing="most_common" if growth.missing == "most_common" else "blend",
    )


def _join(subtrees: list[Subtree]) -> Nodes:
    """Concatenate the subtrees' nodes. A handed-over node takes the test of its subtree's root."""
    used = np.array([subtree.used for subtree in subtrees])
    nodes = Nodes._make(
        np.concatenate([each.release(name) for each in subtrees]) for name in Nodes._fields
    )
    roots = starts(used[:, NODES])[:-1]
    nodes.first_child[:] += np.repeat(roots, used[:, NODES])
    nodes.group_start[:] += np.repeat(starts(used[:, VALUES])[:-1], used[:, NODES])
    root_of = dict(zip(subtrees, roots.tolist(), strict=True))
    handed = [root_of[each.origin[0]] + each.origin[1] for each in subtrees if each.origin]
    for name in TEST_FIELDS:
        array = getattr(nodes, name)
        array[handed] = array[roots[1:]]
    return nodes


def grow(
    table: Table, growth: Growth, monitor: Monitor | None = None, threads: int | None = None
) -> Tree:
    """Grow a tree from the top down, giving each node the test that is best for it alone."""
    monitor, threads = monitor or Monitor(), thread_count(table.cells.size, threads)
    columns = encode_table(table, growth, monitor)
    with thread_pool(threads) as pool:
        has_gaps = any(pool.map(lambda column: np.isnan(column).any(), table.cells))
        arena = sort_cases(table, columns, has_gaps, pool, monitor.part(0, 0.1))
        root = Subtree(arena, (0, len(table)), table.sums())
        del arena  # so that it is freed once the subtree has outgrown it
        grower = ParallelGrower(root, columns, make_rules(growth), has_gaps, monitor.part(0.1, 1))
        for worker in [pool.submit(grower.work) for _ in range(threads)]:
            worker.result()
        return assemble(grower.subtrees, table, growth, pool)


# Running the growing kernel on one node alone, to see what it made of every feature.

EXCLUSIONS = {
    state.ONE_VALUE: ("one_value", "It has fewer than two values."),
    state.FEW_KNOWN: ("few_known", "Too few cases here have a value."),
    state.NO_CUT: ("no_cut", "No cut leaves enough cases on each hand."),
    state.NO_GAIN: ("no_gain", "Its best test gains nothing, after any cost of the cut."),
    state.SMALL_BRANCHES: ("small_branches", "Fewer than two branches would have min_cases."),
    state.NO_SPLIT: ("no_split", "Nearly all the cases would take one branch."),
    state.BELOW_MEAN: ("below_mean_gain", "Its gain is below the mean gain of the candidates."),
}
OFFERED = (state.CANDIDATE, state.NO_SPLIT, state.BELOW_MEAN)


class Stump(NamedTuple):
    """A tree of one test. `winner` is its feature or -1, and `groups` its branches' values."""

    candidates: SplitCandidates
    winner: int
    groups: list[list[int]]


def survey(cases: Table, table: Table, growth: Growth) -> SplitSurvey:
    """Find each feature's best test of the `cases` at a node of a tree grown on `table`."""
    counts = cases.sums()
    if counts.sum() - counts.max() <= (EPSILON if growth.algorithm == "c45" else TIE):
        return SplitSurvey(unsplittable="one_class")
    if counts.sum() < 2 * growth.min_cases - TIE:
        return SplitSurvey(unsplittable="few_cases")
    in_mean = counts_in_mean(table, growth)
    found, winner, _ = _grow_stump(cases, growth, in_mean)
    candidates = [
        _candidate(index, cases, table, growth, found) for index in range(len(table.features))
    ]
    gains = found.gain[np.isin(found.status, OFFERED) & in_mean].tolist()
    mean_gain = sum(gains) / len(gains) if gains and growth.criterion == "gain_ratio" else None
    return SplitSurvey(candidates, candidates[winner] if winner >= 0 else None, mean_gain)


def _grow_stump(cases: Table, growth: Growth, in_mean: Flags) -> Stump:
    """Choose one test for these cases, whatever the limits on depth and gain."""
    monitor = Monitor()
    columns = encode_table(cases, growth, monitor)._replace(in_mean=in_mean)
    rules = make_rules(replace(growth, max_depth=1, min_gain=0.0), thorough=True)
    arena = sort_cases(cases, columns, False, SameThread(), monitor)
    root = Subtree(arena, (0, len(cases)), cases.sums())
    scratch = make_scratch(columns, cases.target.sum_count)
    root.advance(columns, rules, scratch)
    nodes = root.nodes
    runs = np.column_stack([nodes.group_start, nodes.group_size])[1 : 1 + nodes.child_count[0]]
    groups = [nodes.values[start : start + size].tolist() for start, size in runs if size]
    return Stump(scratch.candidates, -1 if nodes.test[0] == LEAF else int(nodes.feature[0]), groups)


def _candidate(
    index: int, cases: Table, table: Table, growth: Growth, found: SplitCandidates
) -> SplitCandidate:
    """Read one feature's best test and its figures out of the kernel's arrays."""
    feature, status = table.features[index], int(found.status[index])
    known = ~np.isnan(cases.cells[index])
    counts = cases.target.sums(cases.y[known], cases.case_weights()[known])
    weight = float(cases.case_weights().sum())
    gain, split = float(found.gain[index]), float(found.split[index])
    rule, detail = EXCLUSIONS.get(status, (None, None))
    candidate = SplitCandidate(feature.name, float(counts.sum()), excluded=rule, detail=detail)
    if math.isnan(gain) or (growth.criterion == "gini" and status == state.SMALL_BRANCHES):
        return candidate

    candidate = replace(candidate, gain=gain, split_information=max(split, 0.0))
    if growth.criterion != "gini":
        candidate = replace(candidate, gain_ratio=gain / split if split > TIE else None)
    elif growth.missing == "fractional" or known.all():
        before = float(cases.target.impurity(counts[None], "gini")[0])
        gini = (before - gain * weight) / candidate.known
        candidate = replace(candidate, gini=max(gini, 0.0))
    if feature.type != "categorical":
        low, high = cases.cells[index, [[found.low[index]], [found.high[index]]]]
        cuts = int(found.cuts[index])
        threshold = show_threshold(feature, place_thresholds(table, index, low, high, growth)[0])
        cost = math.log2(cuts) / weight if growth.algorithm == "c45" else 0.0
        return replace(candidate, threshold=threshold, cuts=cuts, cut_cost=cost)
    if status in OFFERED and (growth.subsets or growth.algorithm == "cart"):
        return replace(candidate, groups=_best_groups(index, cases, growth) or None)
    return candidate


def _best_groups(index: int, cases: Table, growth: Growth) -> list[list[str]]:
    """Find a category's best grouping by a run on it alone: the kernel keeps only the winner's."""
    feature = cases.features[index]
    alone = replace(cases, features=(feature,), cells=cases.cells[[index]])
    groups = _grow_stump(alone, growth, np.ones(1, np.bool_)).groups
    return [[feature.values[value] for value in group] for group in groups]
