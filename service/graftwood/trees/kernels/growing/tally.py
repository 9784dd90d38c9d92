"""Counting a categorical feature's values by class at a node."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline, step
from graftwood.trees.kernels.growing.state import CASE_MASK, CLASS_MASK, EncodedTable, Tally
from graftwood.trees.kernels.prefetch import prefetch
from graftwood.trees.kernels.sorting import sort_by
from graftwood.trees.kernels.vectors import add, clear, copy, heaviest, total


@step
def fill_histogram(columns: EncodedTable, cases: Array, weights: Array, tally: Tally) -> None:
    """Count every narrow feature in one pass, reading each case's codes from one cache line."""
    histogram, offsets = tally.histogram, columns.offsets
    clear(histogram)
    for index in range(len(cases)):
        ahead = cases[min(index + 8, len(cases) - 1)] & CASE_MASK
        prefetch(columns.codes[ahead])
        prefetch(columns.labels[ahead:])
        case = cases[index] & CASE_MASK
        codes, weight = columns.codes[case], weights[index]
        label = columns.labels[case] & CLASS_MASK
        of_class = histogram[label:]
        for narrow in range(len(codes)):
            of_class[offsets[narrow] + codes[narrow]] += weight


@inline
def tally_feature(
    feature: int, columns: EncodedTable, cases: Array, weights: Array, tally: Tally, keys: Array
) -> int:
    """Fill the tally, and return its number of rows."""
    if columns.place[feature] >= 0:
        start = columns.offsets[columns.place[feature]]
        rows = read_histogram(tally.histogram[start:], columns.value_count[feature], tally)
    else:
        rows = count_wide(columns.cells[feature], columns.labels, cases, weights, tally, keys)
    clear(tally.known)
    for row in range(rows):
        add(tally.counts[row], tally.known, 1.0)
    return rows


@inline
def read_histogram(histogram: Array, value_count: int, tally: Tally) -> int:
    """Fill the tally from a narrow feature's histogram, and return its number of rows."""
    rows, classes = 0, len(tally.known)
    for value in range(value_count):
        counts = histogram[value * classes : (value + 1) * classes]
        copy(counts, tally.counts[rows])
        tally.values[rows], tally.weights[rows] = value, total(counts)
        rows += tally.weights[rows] > 0.0
    copy(histogram[value_count * classes : (value_count + 1) * classes], tally.unknown)
    return rows


@step
def count_wide(
    column: Array, labels: Array, cases: Array, weights: Array, tally: Tally, keys: Array
) -> int:
    """Fill the tally for a category with many values, and return its number of rows.

    The cost follows the node's cases, however many values the feature has.
    """
    rows, row_of = 0, tally.row_of
    for index in range(len(cases)):
        cell = column[cases[index]]
        if cell == cell and row_of[int(cell)] < 0:
            tally.values[rows], row_of[int(cell)], keys[int(cell)] = int(cell), 0, cell
            rows += 1
    sort_by(tally.values[:rows], keys)
    clear(tally.unknown)
    for row in range(rows):
        row_of[tally.values[row]] = row
        clear(tally.counts[row])
    for index in range(len(cases)):
        cell, label = column[cases[index]], labels[cases[index]]
        if cell == cell:
            tally.counts[row_of[int(cell)], label] += weights[index]
        else:
            tally.unknown[label] += weights[index]
    for row in range(rows):
        row_of[tally.values[row]], tally.weights[row] = -1, total(tally.counts[row])
    return rows


@step
def fill_commonest(rows: int, tally: Tally) -> None:
    """Count the unknown cases as having the commonest value."""
    row = heaviest(tally.weights[:rows], 0)
    add(tally.unknown, tally.counts[row], 1.0)
    add(tally.unknown, tally.known, 1.0)
    tally.weights[row] += total(tally.unknown)
    clear(tally.unknown)
