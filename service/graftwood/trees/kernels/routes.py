"""A tree laid out for predicting."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]  # not from `compiler`, since predicting one row loads no Numba


class Routes(NamedTuple):
    """Arrays by node, in pre-order, except `values` and `children`.

    A new field needs a default, since old estimators' pickles hold one of these.
    """

    feature: Array  # int32; -1 at a leaf
    threshold: Array  # float64; NaN but at a threshold test
    end: Array  # int32; the node after this one's subtree, and so its next sibling
    sides: Array  # int32 (2 * nodes,); a threshold test's two children
    start: Array  # int64 (nodes + 1,); a categorical test's run in `values` and `children`
    values: Array  # int32; the values that have a branch, ascending within a test
    children: Array  # int32; where each of them leads
    share: Array  # float64; the node's part of its parent's weight
    common: Array  # int32; the child that `missing: most_common` follows
    label: Array  # int32
    answers: Array  # float64 (nodes, values); the tree's `values`
    routed: Array = None  # type: ignore[assignment]  # bool; a missing value must go to `common`
