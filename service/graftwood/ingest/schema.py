"""What a dataset is, how it was read and how large it may be. Cheap to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, get_args

from graftwood.errors import InputError, LimitError

if TYPE_CHECKING:
    import polars as pl

ColumnType = Literal["numeric", "categorical", "date", "ignored"]
Format = Literal["csv", "xlsx", "parquet", "json", "jsonl", "arff", "c45"]
COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
FORMATS: tuple[Format, ...] = get_args(Format)
CHOICES: dict[str, tuple[str, ...]] = {
    "format": FORMATS,
    "separator": (",", "\t", ";", "|"),
    "decimal": (".", ","),
    "date_order": ("day_first", "month_first"),
}
MOST_LINES_ABOVE = 10_000


@dataclass(frozen=True)
class Column:
    """`missing` counts cells. `values` are a category's, in the order that breaks ties.

    `distinct` counts the different known cells. Above the limit on classes it is a lower bound:
    that is enough to refuse the column as a target, and counting on would slow every upload.
    """

    name: str
    type: ColumnType
    missing: int = 0
    values: tuple[str, ...] = ()
    distinct: int = 0

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "values": list(self.values)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        values = tuple(stored["values"])
        return cls(stored["name"], stored["type"], stored["missing"], values, stored["distinct"])


@dataclass(frozen=True)
class ReadOptions:
    """Each option overrides a guess. `types` maps a column's name to its type.

    `header` is a line's number from 1, or "none". `missing` lists further missing tokens.
    """

    format: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | Literal["none"] | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    date_order: str | None = None
    keep_spellings: bool = False
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                _refuse(name, f"be one of {', '.join(map(repr, choices))}")
        if self.header == 0:
            object.__setattr__(self, "header", "none")
        is_line = type(self.header) is int and 0 < self.header <= MOST_LINES_ABOVE
        if not (is_line or self.header in (None, "none")):
            _refuse("header", f"be a line's number, from 1 to {MOST_LINES_ABOVE:,}, or none")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                _refuse("encoding", "name a text encoding, such as utf-8 or cp1251")
        tokens = self.missing
        if not isinstance(tokens, list | tuple) or any(type(each) is not str for each in tokens):
            _refuse("missing", "be a list of texts")
        object.__setattr__(self, "missing", tuple(tokens))
        if not isinstance(self.types, Mapping) or any(
            kind not in COLUMN_TYPES for kind in self.types.values()
        ):
            _refuse("types", f"map column names to {', '.join(COLUMN_TYPES)}")

    def as_dict(self) -> dict[str, Any]:
        """JSON from which `ReadOptions(**stored)` makes the same options."""
        return {**vars(self), "missing": list(self.missing), "types": dict(self.types)}


def _refuse(option: str, wanted: str) -> NoReturn:
    raise InputError("invalid_option", f"`{option}` must {wanted}.")


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 1 << 30
    unpacked_bytes: int = 4 << 30
    rows: int = 20_000_000
    columns: int = 5_000
    classes: int = 1_000

    def check(self, limit: str, amount: int, subject: str = "The file") -> None:
        """Refuse `amount` if it is past the limit of that name."""
        allowed: int = getattr(self, limit)
        if amount > allowed:
            what = limit.replace("_", " ")
            raise LimitError(
                "limit_exceeded", f"{subject} is past the limit of {allowed:,} {what}."
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every row and column of an upload, in the file's order.

    In `frame` a numeric column is Float64, a categorical one an Enum of its `values`, a date
    Datetime("ms") in UTC and an ignored one its text. A missing cell is null.
    `reading` holds the options with every guess filled in.
    """

    frame: "pl.DataFrame"
    columns: tuple[Column, ...]
    warnings: tuple[str, ...] = ()
    reading: ReadOptions = field(default_factory=ReadOptions)

    @property
    def rows(self) -> int:
        return self.frame.height
