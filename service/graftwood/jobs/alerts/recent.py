"""Which rows count as recent, and how firmly an alert holds."""

from collections.abc import Mapping

FEWEST_ROWS = 100
"""No alert fires on fewer rows."""
HOLDING = 2 / 3
"""A firing alert is held to this much of each threshold, so that one on the edge does not flap."""


def first_recent(rows: Mapping[int, int], always_from: int, enough: int) -> int:
    """The first of the recent hours or days, given the rows of each.

    They are those from `always_from` on, and as many before as it takes to have `enough` rows.
    """
    first, total = always_from, 0
    for period in sorted(rows, reverse=True):
        if period < always_from and total >= enough:
            break
        first, total = min(first, period), total + rows[period]
    return first
