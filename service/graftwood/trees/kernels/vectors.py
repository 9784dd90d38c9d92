"""Summing, copying, sorting and prefetching flat arrays, without allocating."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from graftwood.trees.kernels.compiler import Array, inline, step
from graftwood.trees.kernels.constants import TIE

# Summing, clearing and copying flat arrays, by plain loops that allocate nothing.


@inline
def total(counts: Array) -> float:
    weight = 0.0
    for label in range(len(counts)):
        weight += counts[label]
    return weight


@inline
def heaviest(weights: Array, first: int) -> int:
    """The index of the greatest weight. Among equals, `first` wins, and then the earliest."""
    for index in range(len(weights)):
        if weights[index] > weights[first] + TIE:
            first = index
    return first


@inline
def clear(counts: Array) -> None:
    for index in range(len(counts)):
        counts[index] = 0


@inline
def copy(source: Array, destination: Array) -> None:
    """Copy to the start of `destination`. Numba's slice assignment may allocate; kernels cannot."""
    for index in range(len(source)):
        destination[index] = source[index]


@inline
def add(source: Array, destination: Array, factor: float) -> None:
    for index in range(len(source)):
        destination[index] += factor * source[index]


# Sorting without allocating.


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


# Asking the processor for memory before it is needed.


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_context: Any, array: Any) -> Any:
    """Start loading the cache line that holds an array's first item."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, flag = builder.bitcast(data, ir.IntType(8).as_pointer()), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data

    return types.void(array), generate
