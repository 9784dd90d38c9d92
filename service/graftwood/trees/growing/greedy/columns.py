"""A table and its options, laid out for the growing kernels."""

import threading
from concurrent.futures import Executor

import numpy as np

from graftwood.errors import LimitError
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.kernels.growing import state
from graftwood.trees.kernels.growing.entries import DIGIT_MASK, DIGITS, sort_entries
from graftwood.trees.kernels.growing.state import Arena, EncodedTable, Rules
from graftwood.trees.options.growth import Growth
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Flags, Ints, Table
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
    """int64 (features,): -1 for a numeric feature."""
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

    own = threading.local()  # new memory is dear, so each thread keeps its scratch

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
