"""What the growing kernels read and write. `trees.growing.greedy` allocates it all."""

from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array

# An entry is one case in one numeric feature's order: rank, slot and class in a single int64.
# Scanning and dividing then read one array, from start to end.
# A slot is the case's number within its node. At the root it is the case itself. A test of many
# branches numbers each child's cases afresh, so that what is kept by slot stays in the cache.
CLASS_BITS, CASE_BITS = 13, 25
CLASS_MASK, CASE_MASK = 2**CLASS_BITS - 1, 2**CASE_BITS - 1
RANK_SHIFT = CLASS_BITS + CASE_BITS
UNKNOWN_ENTRY = CASE_MASK << RANK_SHIFT
"""A case with no value has the highest rank, so that it stays at the end."""

LEAST_BLOCK = 8
"""Entries are scanned in blocks of at least this many, and at least one for each class."""

GAIN_RATIO, GAIN, GINI = range(3)
CRITERIA = ("gain_ratio", "gain", "gini")

# What became of a feature at a node.
CANDIDATE, ONE_VALUE, FEW_KNOWN, NO_CUT, NO_GAIN, SMALL_BRANCHES, NO_SPLIT, BELOW_MEAN = range(8)


class Rules(NamedTuple):
    """The growth options, as numbers and flags that a kernel can take."""

    criterion: int
    c45: bool  # C4.5's cut cost, side rule and collapsing
    subsets: bool
    most_common: bool
    min_cases: float
    min_gain: float
    max_depth: int
    thorough: bool  # find a feature's best cut even if it cannot be a candidate


class EncodedTable(NamedTuple):
    """The table, shared by all threads. A *narrow* feature is a category with few values."""

    cells: Array  # float64 (features, cases)
    labels: Array  # int32 (cases,)
    value_count: Array  # int64 (features,); -1 if numeric
    place: Array  # int64 (features,); row of `entries`, column of `codes`, or -1 if neither
    codes: Array  # uint16 (cases, narrow); a value (unknown is one past the last) times classes
    offsets: Array  # uint32 (narrow + 1,); where each narrow feature starts in the histogram
    in_mean: Array  # bool (features,); whether its gain counts in the mean
    stop: Array  # uint8 (1,); set from another thread


class Arena(NamedTuple):
    """A stack of the waiting nodes' cases. Each node has the same run in every row."""

    cases: Array  # int64 (capacity,); slot << CASE_BITS | case
    weights: Array  # float64 (capacity,)
    entries: Array  # int64 (numeric, capacity), ascending within a run


class Nodes(NamedTuple):
    """The nodes that one thread has made. A test's children lie side by side."""

    counts: Array  # float64 (capacity, classes)
    depth: Array  # int32
    test: Array  # int8
    feature: Array  # int32
    gain: Array  # float64
    low: Array  # float64; the values on either hand of a cut
    high: Array  # float64
    first_child: Array  # int32
    child_count: Array  # int32
    common: Array  # int32; the branch that unknown values take whole, or -1
    group_start: Array  # int64; the run of `values` that leads to this node
    group_size: Array  # int32
    values: Array  # int32 (capacity of values,)


# The columns of the stack of waiting nodes. NEXT_BRANCH is FRESH until the node has a test.
NODE, START, END, NEXT_BRANCH = range(4)
FRESH = -1

# The places in `used`, which counts what is filled, and the arena that is asked for.
WAITING, NODES, VALUES, ARENA_WANTED = range(4)


class SplitCandidates(NamedTuple):
    """Each feature's best test at the node in hand."""

    status: Array  # int8 (features,)
    gain: Array  # float64
    split: Array  # float64
    low: Array  # int64; the slots with the values on either hand of a cut
    high: Array  # int64
    cuts: Array  # int64; how many cuts a numeric feature has


class Scan(NamedTuple):
    """Scratch for numeric features."""

    weight_of: Array  # float64 (cases,); each slot's weight at the node in hand
    buffer: Array  # int64 (cases + 1,)
    known: Array  # float64 (classes,)
    left: Array  # float64 (classes,)
    shares: Array  # float64 (classes,)
    scales: Array  # float64 (classes,)
    slopes: Array  # float64 (classes,)
    edges: Array  # float64 (most blocks + 1, classes)
    bounds: Array  # float64 (most blocks,)


class Tally(NamedTuple):
    """Scratch for categorical features: a row for each value present at the node, in order."""

    histogram: Array  # float64; (values + 1, classes) for each narrow feature, end to end
    counts: Array  # float64 (most values, classes)
    weights: Array  # float64 (most values,)
    values: Array  # int32 (most values,)
    row_of: Array  # int32 (most values,); by value, all -1 between uses
    known: Array  # float64 (classes,)
    unknown: Array  # float64 (classes,)
    group_of: Array  # int32 (most values,); each row's branch, or -1 for the rest


class Groups(NamedTuple):
    """Scratch for searching among groupings of a tally's rows."""

    counts: Array  # float64 (most values, classes)
    weights: Array  # float64 (most values,)
    info: Array  # float64 (most values,)
    order: Array  # int32 (most values,)
    keys: Array  # float64 (most values,)


class Division(NamedTuple):
    """Scratch for handing a node's cases down."""

    route: Array  # int32 (most values,); the branch of each value
    branches: Array  # int32 (cases,); by place in the run, -1 if unknown
    moves: Array  # int64 (cases,); by slot, branch << CASE_BITS | the slot in that child
    owners: Array  # int32 (cases,); the branch of each entry in the buffer
    sides: Array  # uint8 (cases / 4,); two bits a slot: whether each of two children takes it
    sizes: Array  # int64 (most values,); known cases by branch
    shares: Array  # float64 (most values,)
    starts: Array  # int64 (most values,); each branch's new run, or -1 if it gets none
    cursors: Array  # int64 (most values,)
    taking: Array  # int32 (most values,); the branches that get a run
    cases: Array  # int64 (cases,); a copy of the node's run
    weights: Array  # float64 (cases,)
