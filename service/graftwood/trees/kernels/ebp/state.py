"""What the pruning kernel reads and writes. `trees.pruning.ebp` allocates it all."""

from typing import NamedTuple

from graftwood.trees.kernels.compiler import Array

# The places in `used`, which all threads share. FULL is set when a buffer is too short; the caller
# then starts again.
NODES, VALUES, FULL = range(3)

# The places in `counters`, which one call has to itself.
LOGGED, VISITS = range(2)

# What a call does at its node: everything, or just the work before or after that on its children.
WHOLE, SEND_DOWN, JUDGE = range(3)


class Inputs(NamedTuple):
    """The training table and the pruning options, which the kernel only reads."""

    cells: Array  # float64 (features, cases)
    labels: Array  # int32 (cases,)
    value_count: Array  # int64 (features,)
    bound: int
    confidence: float
    z: float
    grafting: bool
    stop: Array  # uint8 (1,); set from another thread


class Links(NamedTuple):
    """The tree as linked lists, which pruning edits. Arrays are by node; -1 is no node."""

    parent: Array  # int32
    first_child: Array  # int32
    next_sibling: Array  # int32
    source: Array  # int32; the grown node whose test this is
    test: Array  # int8
    feature: Array  # int32
    threshold: Array  # float64
    common: Array  # bool; its parent sends unknown values here, whole
    group_start: Array  # int64; the run of `values` that leads to this node
    group_size: Array  # int32
    values: Array  # int32 (capacity of values,)


class Figures(NamedTuple):
    """What the latest pass found at each node."""

    counts: Array  # float64 (nodes, classes)
    label: Array  # int32
    estimate: Array  # float64; the sum over its leaves
    known: Array  # float64; the weight that came here by a known value
    shared: Array  # bool; unknown values were shared out at or below it
    raised: Array  # bool; a graft put a branch in this place
    visit: Array  # int64; the visit on which this place was last entered; no two are equal
    judged: Array  # int64; the visit on which its test was last judged


class Runs(NamedTuple):
    """A stack of cases, and where the runs of the nodes on the present path lie in it.

    A test sorts its run by branch, unknown cases last. If it has none, each child works on its
    own part in place. Otherwise the child's part and its share of the unknown are copied to `top`.
    """

    cases: Array  # int32 (capacity,)
    weights: Array  # float64 (capacity,)
    start: Array  # int64, by node; its run
    end: Array  # int64
    top: Array  # int64; the first free place while the node is in hand
    unknown_start: Array  # int64; where the unknown cases start in a test's run
    part_start: Array  # int64; the node's known cases in its parent's run
    part_end: Array  # int64
    share: Array  # float64; its share of its parent's unknown cases


class Branches(NamedTuple):
    """Scratch for dividing one run. Arrays are by branch unless they say otherwise."""

    route: Array  # int32, by value; all -1 between uses
    child: Array  # int32; -1 for cases that no stored branch takes
    value: Array  # int32; the value of such cases
    start: Array  # int64; with a place more for the unknown cases
    end: Array  # int64
    share: Array  # float64
    known: Array  # float64
    order: Array  # int32
    keys: Array  # float64
    branch_of: Array  # int32 (cases,), by place in the run
    cases: Array  # int32 (cases,); a copy of the run
    weights: Array  # float64 (cases,)
    counts: Array  # float64 (classes,)
    unknown: Array  # float64 (classes,)


class StepLog(NamedTuple):
    """The pruning steps: a row for each test that was judged, in that order."""

    node: Array  # int32; the place in the tree
    source: Array  # int32; the grown node whose test was judged
    visit: Array  # int64
    action: Array  # int8
    cases: Array  # float64
    keep: Array  # float64
    leaf: Array  # float64
    graft: Array  # float64; NaN without grafting
