"""Summing, clearing and copying flat arrays, by plain loops that allocate nothing."""

from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.compiler import inline
from graftwood.trees.kernels.constants import TIE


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
