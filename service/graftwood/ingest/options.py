"""How a file is to be read, and how large it may be. Cheap to import."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, get_args

from graftwood.errors import InputError, LimitError
from graftwood.trees.reading.dates import DATE_ORDERS
from graftwood.trees.reading.numbers import MARKS
from graftwood.trees.reading.record import SPACES


@dataclass(frozen=True)
class Limits:
    """How large a file may be."""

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


ColumnType = Literal["numeric", "categorical", "date", "time", "duration", "ignored"]
Format = Literal["csv", "xlsx", "xls", "ods", "parquet", "json", "jsonl", "arff", "c45"]
COLUMN_TYPES: tuple[ColumnType, ...] = get_args(ColumnType)
FORMATS: tuple[Format, ...] = get_args(Format)
CHOICES: dict[str, tuple[str, ...]] = {
    "format": FORMATS,
    "separator": (",", "\t", ";", "|", " "),
    "decimal": MARKS,
    "date_order": DATE_ORDERS,
    "unreadable": ("refuse", "missing", "ignore"),
}
MOST_LINES_ABOVE = 10_000
_CODE_WORDS = ("version", "ver", "release", "build", "code", "icd", "diagnosis", "diag", "dx")
WORKBOOKS = ("xlsx", "xls", "ods")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Each option that is set overrides a guess.

    header: the header's line number, from 1, or "none".
    missing: further texts that mean a missing value.
    types: a type for each column that it names.
    unreadable: what becomes of a cell that does not fit its column's type.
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
    unreadable: str | None = None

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

    @property
    def tokens(self) -> tuple[str, ...]:
        """The further missing tokens, trimmed as cells are."""
        return tuple(dict.fromkeys(token.strip(SPACES) for token in self.missing))

    def as_dict(self) -> dict[str, Any]:
        """JSON whose keys and values make the same options again."""
        return {**vars(self), "missing": list(self.missing), "types": dict(self.types)}


def names_a_code(name: str) -> bool:
    """Whether a column's name says that its cells are labels, even if they look like numbers."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words) and words[-1].lower() in _CODE_WORDS


def _refuse(option: str, wanted: str) -> NoReturn:
    raise InputError("invalid_option", f"`{option}` must {wanted}.")
