"""Impurity times weight, the unit in which gains are summed before dividing by a node's weight."""

import math

import numpy as np

from graftwood.trees.kernels.compiler import Array, inline

TABLE_SIZE = 4096
BITS_TABLE = np.arange(TABLE_SIZE) * np.log2(np.maximum(np.arange(TABLE_SIZE), 1))


@inline
def bits(weight: float) -> float:
    """weight * log2(weight). Most weights are small whole numbers, which a table holds."""
    if weight <= 0.0:
        return 0.0
    if weight < TABLE_SIZE and weight == int(weight):
        return float(BITS_TABLE[int(weight) & (TABLE_SIZE - 1)])
    return weight * math.log2(weight)


@inline
def term(weight: float, gini: bool) -> float:
    """One class's part of an impurity."""
    return weight * weight if gini else bits(weight)


@inline
def from_terms(weight: float, terms: float, gini: bool) -> float:
    """An impurity, from the total weight and the sum of its classes' `term`s."""
    if gini:
        return weight - terms / weight if weight > 0.0 else 0.0
    return bits(weight) - terms


@inline
def impurity(counts: Array, gini: bool) -> float:
    """The entropy or Gini index of these class weights, float64 (classes,), times their sum."""
    weight = terms = 0.0
    for label in range(len(counts)):
        weight += counts[label]
        terms += term(counts[label], gini)
    return from_terms(weight, terms, gini)


@inline
def impurity_of_parts(part: Array, whole: Array, gini: bool) -> float:
    """The impurity of `part` plus that of the rest of `whole`; both float64 (classes,)."""
    left = right = left_terms = right_terms = 0.0
    for label in range(len(whole)):
        rest = max(whole[label] - part[label], 0.0)
        left, left_terms = left + part[label], left_terms + term(part[label], gini)
        right, right_terms = right + rest, right_terms + term(rest, gini)
    return from_terms(left, left_terms, gini) + from_terms(right, right_terms, gini)
