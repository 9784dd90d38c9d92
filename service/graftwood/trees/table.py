"""The cases that a tree is grown on or tested with, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from graftwood.trees.kernels.constants import TIE
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.targets.target import Actuals, Target

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
FeatureType = Literal["numeric", "categorical", "date", "time", "duration"]

UNSEEN = -1.0
"""The cell of a category that is not among its feature's values. A missing cell is NaN."""


@dataclass(frozen=True)
class Feature:
    """A column that a tree may test. A categorical cell is an index into `values`.

    `zero_one` says that training saw only the numbers 0 and 1. It changes labels, never answers.
    `ordered` says that a category's `values` are in order, and are cut in it.
    """

    name: str
    type: FeatureType
    values: tuple[str, ...] = ()
    reading: Reading = PLAIN
    zero_one: bool = field(default=False, compare=False)
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """Cases whose target is known.

    cells: float64 (features, cases), C order. A number is finite, a date is whole milliseconds
        since 1970 in UTC, a time is milliseconds since midnight, a duration is milliseconds, and
        a category is its index. Only test data may hold `UNSEEN`.
    y: each case's target, in the form that `target` takes.
    weights: float64 (cases,), each above zero, or None where every case weighs 1.
    weights_are_rows: whether each weight counts repeats of its row, even for `min_rows`.
    group_ids: int64 (cases,), or None. Cases with one id, such as a customer's, stay on one side of
        every random split. See `group_ids_of`.
    """

    features: tuple[Feature, ...]
    cells: Floats
    target: Target
    y: Actuals
    weights: Floats | None = None
    weights_are_rows: bool = False
    group_ids: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def row_count(self) -> int:
        """The rows that the cases stand for."""
        return round(self.case_weights().sum()) if self.weights_are_rows else len(self)

    def case_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def sums(self) -> Floats:
        return self.target.sums(self.y, self.weights)

    def impurity(self, criterion: str) -> float:
        """How mixed the cases' targets are, by one of the growth option's criteria."""
        sums = self.sums()[None]
        return float(self.target.impurity(sums, criterion)[0] / self.target.weight(sums)[0])

    @property
    def is_constant(self) -> bool:
        """Whether all the cases have the same target, which leaves nothing to learn."""
        return bool((self.y == self.y[:1]).all())

    def group_count(self) -> int:
        """How many parts the cases can be split into, and so the most folds."""
        return len(self) if self.group_ids is None else len(np.unique(self.group_ids))

    def groups(self) -> "Groups":
        """The groups that `group_ids` make. Without those, each case is a group by itself."""
        strata = self.target.strata(self.y)
        if self.group_ids is None:
            return Groups(np.arange(len(self)), np.ones(len(self), np.int64), strata)
        _, of_case, sizes = np.unique(self.group_ids, return_inverse=True, return_counts=True)
        by_rarity = np.argsort(np.bincount(strata), kind="stable")
        rarest = np.full(len(sizes), len(by_rarity))
        np.minimum.at(rarest, of_case, by_rarity.argsort()[strata])
        return Groups(of_case, sizes, by_rarity[rarest])

    def folds(self, count: int, seed: int) -> Ints:
        """Assign each case to a fold: int32 (cases,).

        The groups are shuffled and dealt out stratum after stratum, such as class after class, the
        largest first. So folds differ by one group at most, in all and in each stratum.
        """
        of_case, sizes, strata = self.groups()
        shuffled = np.random.default_rng(seed).permutation(len(sizes))
        order = shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]
        fold = np.empty(len(sizes), np.int32)
        fold[order] = np.arange(len(sizes)) % count
        return fold[of_case]

    def as_cases(self) -> Self:
        """Rescale row weights to numbers of cases, the unit of limits such as `min_cases`.

        Whole numbers count repeated rows. Any others say only which rows matter more, so they are
        scaled to a mean of 1.
        """
        if self.weights is None:
            return self
        if are_counts(self.weights):
            return replace(self, weights=self.weights.round(), weights_are_rows=True)
        relative = self.weights / self.weights.max()  # first, so that equal weights become just 1
        return replace(self, weights=_evened(relative / relative.mean()))

    def weighted(self, target: Target) -> Self:
        """The cases as a learner sees them, with any class weights of `target` multiplied in."""
        if not target.is_weighted:
            return self
        weights = self.case_weights() * target.case_factors(self.y)
        return replace(self, weights=weights, weights_are_rows=False)

    def with_zero_one_marked(self) -> Self:
        """The same table, whose features say whether they hold just 0 and 1."""
        features = tuple(
            replace(feature, zero_one=feature.type == "numeric" and _is_zero_one(cells))
            for feature, cells in zip(self.features, self.cells, strict=True)
        )
        return replace(self, features=features)

    def take(self, cases: Ints) -> Self:
        """The given cases alone, with the target and values of the whole table."""
        weights = None if self.weights is None else self.weights[cases]
        cells = self.cells.take(cases, axis=1)
        ids = None if self.group_ids is None else self.group_ids[cases]
        return replace(self, cells=cells, y=self.y[cases], weights=weights, group_ids=ids)


class Groups(NamedTuple):
    """A table's groups of cases. A group's stratum is the rarest among its cases."""

    of_case: Ints
    sizes: Ints
    strata: Ints


def group_ids_of(values: Sequence[str | None], codes: Ints) -> Ints:
    """The `group_ids` of rows that index these values. None, or a code of -1, is a missing one.

    An id is a hash of the text, so it is the same in any file and any release. A row with no value
    is a group by itself, with a negative id.
    """
    hashes = np.array([*(-1 if each is None else _hash(each) for each in values), -1], np.int64)
    ids = hashes[codes]
    return np.where(ids < 0, -1 - np.arange(len(ids)), ids)


def _hash(text: str) -> int:
    # One file may have 1001 where another, whose column has gaps, has 1001.0.
    plain = text.strip().removesuffix(".0").encode(errors="surrogatepass")
    return int.from_bytes(blake2b(plain, digest_size=8).digest()) >> 1


def _is_zero_one(cells: Floats) -> bool:
    zeros, ones = cells == 0, cells == 1
    return bool(zeros.any() and ones.any() and (zeros | ones | np.isnan(cells)).all())


def are_counts(weights: Floats) -> bool:
    is_whole = np.abs(weights - weights.round()) <= TIE
    return bool((is_whole & (weights > 0.5) & (weights < 2**53)).all())  # all larger are whole


def _evened(weights: Floats) -> Floats:
    """Round away the last bits of the weights, which depend on the scale that they came in."""
    fractions, exponents = np.frexp(weights)
    evened: Floats = np.ldexp(np.round(fractions * 2**40), exponents - 40)
    return evened
