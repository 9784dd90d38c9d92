"""Whether one rate is clearly below or above another, going by their intervals."""

from collections.abc import Sequence
from typing import Literal

Standing = Literal["below", "above"] | None
ROUNDING = 1e-6  # so that a promise of 100% lies within an interval that ends there


def standing(interval: Sequence[float] | None, other: Sequence[float] | None) -> Standing:
    """Where `interval` lies against `other`. None if they overlap, or if either is unknown."""
    if interval is None or other is None:
        return None
    if interval[1] < other[0] - ROUNDING:
        return "below"
    return "above" if interval[0] > other[1] + ROUNDING else None
