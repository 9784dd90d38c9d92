"""The cases that a tree is grown on or tested with, as flat arrays."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.targets.target import Actuals, Target

if TYPE_CHECKING:
    from graftwood.trees.targets.classes.target import Classes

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
    """

    name: str
    type: FeatureType
    values: tuple[str, ...] = ()
    reading: Reading = PLAIN
    zero_one: bool = field(default=False, compare=False)


@dataclass(frozen=True, eq=False)
class Table:
    """Cases whose target is known.

    cells: float64 (features, cases), C order. A number is finite, a date is whole milliseconds
        since 1970 in UTC, a time is milliseconds since midnight, a duration is milliseconds, and
        a category is its index. Only test data may hold `UNSEEN`.
    y: each case's target, in the form that `target` takes.
    weights: float64 (cases,), each above zero, or None where every case weighs 1.
    weights_are_rows: whether each weight counts repeats of its row, even for `min_rows`.
    """

    features: tuple[Feature, ...]
    cells: Floats
    target: Target
    y: Actuals
    weights: Floats | None = None
    weights_are_rows: bool = False

    def __len__(self) -> int:
        return len(self.y)

    def row_count(self) -> int:
        """The rows that the cases stand for."""
        return round(self.case_weights().sum()) if self.weights_are_rows else len(self)

    def case_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def sums(self) -> Floats:
        return self.target.sums(self.y, self.weights)

    # Scaffolding, to be deleted.

    @property
    def classes(self) -> tuple[str, ...]:
        return cast("Classes", self.target).classes

    @property
    def labels(self) -> Ints:
        return self.y

    def class_totals(self) -> Floats:
        return self.sums()

    # End of the scaffolding.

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
        return replace(self, cells=cells, y=self.y[cases], weights=weights)


def _is_zero_one(cells: Floats) -> bool:
    zeros, ones = cells == 0, cells == 1
    return bool(zeros.any() and ones.any() and (zeros | ones | np.isnan(cells)).all())
