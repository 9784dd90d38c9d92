"""One thread's scratch space for the growing kernels."""

from typing import NamedTuple

import numpy as np

from graftwood.trees.kernels.growing.state import (
    LEAST_BLOCK,
    Division,
    EncodedTable,
    Groups,
    Offers,
    Scan,
    Tally,
)


class Scratch(NamedTuple):
    scan: Scan
    tally: Tally
    groups: Groups
    division: Division
    offers: Offers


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
        Offers(
            status=empty(features, np.int8),
            gain=np.full(features, np.nan),
            split=np.full(features, np.nan),
            low=np.full(features, np.nan),
            high=np.full(features, np.nan),
            cuts=np.zeros(features, int64),
        ),
    )
