"""A dataset in memory, with a type for each column. Importing this does not load Polars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.trees.document.format import reading_as_dict, reading_from
from graftwood.trees.reading.record import PLAIN, Reading

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Column:
    """The description of one of a dataset's columns.

    `missing` counts missing cells. `values` are a categorical column's, in tie-break order.
    `reading` says how its text is parsed. `ordered` says that the values are in an order, in which
    a tree cuts them. A `repeated_id` says whose each row is, as a customer's number does.

    `distinct` counts the different known cells. Above the limit on classes it is a lower bound:
    that is enough to refuse the column as a target, and counting on would slow every upload.
    """

    name: str
    type: ColumnType
    missing: int = 0
    values: tuple[str, ...] = ()
    distinct: int = 0
    reading: Reading = PLAIN
    ordered: bool = False
    repeated_id: bool = False

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "values": list(self.values), "reading": reading_as_dict(self.reading)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        values, reading = tuple(stored["values"]), reading_from(stored.get("reading", {}))
        return cls(**{**stored, "values": values, "reading": reading})


def default_keep_together(columns: Sequence[Column]) -> str | None:
    """The repeated identifier with the fewest values: the customer's, rather than the order's."""
    found = [column for column in columns if column.repeated_id]
    return min(found, key=lambda column: column.distinct).name if found else None


@dataclass(frozen=True, eq=False)
class TypedFrame:
    """Every row and column of an upload, in the file's order.

    In `frame` a numeric column is Float64, a categorical one an Enum of its `values`, a date
    Datetime("ms") in UTC, a time or a duration Float64 milliseconds, and an ignored one its text.
    A missing cell is null. `reading` holds the options with every guess filled in.
    """

    frame: "pl.DataFrame"
    columns: tuple[Column, ...]
    warnings: tuple[str, ...] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def rows(self) -> int:
        return self.frame.height
