"""Sorting without allocating."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import step


@step
def sort_by(items: Array, keys: Array) -> None:
    """Shell sort of int32 `items` by float64 `keys[item]`; among equals the lower item is first."""
    gap = len(items)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for index in range(gap, len(items)):
            item, place = items[index], index
            while place >= gap:
                before = items[place - gap]
                if keys[before] < keys[item] or (keys[before] == keys[item] and before < item):
                    break
                items[place] = before
                place -= gap
            items[place] = item
