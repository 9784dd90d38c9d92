"""Growing a tree one best test at a time, as C4.5, ID3 and CART do, on several threads.

`survey` reports each feature's best test at one node, to explain a split.
"""

import math
import threading
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graftwood.trees.conditions import show_threshold
from graftwood.trees.growing.greedy.buffers import (
    Subtree,
    counts_in_mean,
    encode_table,
    make_rules,
    make_scratch,
    sort_cases,
)
from graftwood.trees.growing.split_candidates import SplitCandidate, SplitSurvey, impurity
from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.kernels.constants import EPSILON, LEAF, THRESHOLD, TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.grow import arrange
from graftwood.trees.kernels.growing.state import (
    NODES,
    VALUES,
    EncodedTable,
    Nodes,
    Rules,
    SplitCandidates,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.resources import SameThread, thread_count, thread_pool
from graftwood.trees.table import Flags, Table
from graftwood.trees.tree import Tree, gather_runs, starts


class ParallelGrower:
    """Grows one tree on several threads. A busy thread hands a waiting node to an idle one.

    Each thread calls `work`. `subtrees` lists every subtree after the one it came from.
    """

    def __init__(
        self, root: Subtree, columns: EncodedTable, rules: Rules, monitor: Monitor
    ) -> None:
        self.subtrees = [root]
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
            while self._idle > len(self._offered) and (taken := subtree.split_off(features)):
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
        target=table.target,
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
        sorting = monitor.part(0, 0.1)
        root = Subtree(sort_cases(table, columns, pool, sorting), table.class_totals(), 0, None)
        grower = ParallelGrower(root, columns, make_rules(growth), monitor.part(0.1, 1))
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
    counts = cases.class_totals()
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
    root = Subtree(sort_cases(cases, columns, SameThread(), monitor), cases.class_totals(), 0, None)
    scratch = make_scratch(columns, len(cases.classes))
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
    counts = np.bincount(cases.labels[known], cases.case_weights()[known]).astype(float)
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
        gini = impurity(counts, growth) - gain * weight / candidate.known
        candidate = replace(candidate, gini=max(gini, 0.0))
    if feature.type != "categorical":
        low, high, cuts = found.low[[index]], found.high[[index]], int(found.cuts[index])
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
