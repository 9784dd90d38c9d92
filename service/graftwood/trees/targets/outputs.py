"""The fields of an answer, which a target declares and every output format writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from graftwood.trees.table import Floats, Ints

ABSENT = -1
"""The place of a number that only another version has. Its column holds zeros."""


@dataclass(frozen=True)
class Output:
    """One field of an answer, such as `class` or `probabilities`.

    A target's first output is the answer itself, which formats with room for only one give alone.
    In JSON a field is text, a number, an object of numbers if it has `keys`, or else a list.

    name: its key in JSON.
    columns: its columns in a flat table.
    labels: for a field of text, the names among which the prediction's label chooses.
    places: for a field of numbers, where each stands in the prediction's values.
    keys: the numbers' keys, if JSON gives them as an object.
    """

    name: str
    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()
    places: tuple[int, ...] = ()
    keys: tuple[str, ...] = ()

    @property
    def is_scalar(self) -> bool:
        """Whether the field is one text or one number."""
        return len(self.columns) == 1 and not self.keys

    def of_row(self, label: int, values: Sequence[float]) -> Any:
        """This field of one prediction, as JSON has it."""
        if self.labels:
            return self.labels[label]
        numbers = [values[at] for at in self.places]
        if self.keys:
            return dict(zip(self.keys, numbers, strict=True))
        return numbers[0] if self.is_scalar else numbers

    def of_rows(self, labels: Ints, values: Floats, failed: Sequence[int] = ()) -> Any:
        """This field of many predictions: a list of texts, an array, or a dict of arrays by key.

        The `failed` rows have None or NaN.
        """
        if self.labels:
            texts = np.array(self.labels, object)[labels]
            texts[list(failed)] = None
            return texts.tolist()
        numbers = self.numbers(values)
        numbers[:, list(failed)] = np.nan
        if self.keys:
            return dict(zip(self.keys, numbers, strict=True))
        return numbers[0] if self.is_scalar else numbers.T.copy()

    def by_column(self, field: Any) -> dict[str, Any]:
        """What `of_rows` gave, as the columns of a flat table."""
        parts = field.values() if self.keys else [field] if self.is_scalar else field.T
        return dict(zip(self.columns, parts, strict=True))

    def numbers(self, values: Floats) -> Floats:
        """This field's numbers, from the values of many predictions: float64 (columns, rows)."""
        numbers = values.T.take(self.places, 0)
        if ABSENT in self.places:
            numbers[np.equal(self.places, ABSENT)] = 0.0
        return numbers


Outputs = tuple[Output, ...]


def answer_fields(outputs: Outputs, label: int, values: Sequence[float]) -> dict[str, Any]:
    """One prediction's fields, as JSON has them."""
    return {output.name: output.of_row(label, values) for output in outputs}


def column_names(outputs: Outputs) -> list[str]:
    """The columns that these outputs have in a flat table."""
    return [column for output in outputs for column in output.columns]


def aligned(versions: Sequence[Outputs]) -> list[Outputs]:
    """Give each version's outputs the columns of all, so that their answers fit one table."""

    def widened(own: Output, alike: Sequence[Output]) -> Output:
        if not own.keys:
            return own
        columns = {k: c for each in alike for k, c in zip(each.keys, each.columns, strict=True)}
        place_of = dict(zip(own.keys, own.places, strict=True))
        places = tuple(place_of.get(key, ABSENT) for key in columns)
        return replace(own, columns=tuple(columns.values()), places=places, keys=tuple(columns))

    fields = list(zip(*versions, strict=True))
    return [tuple(map(widened, outputs, fields)) for outputs in versions]
