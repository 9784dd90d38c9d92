"""How a file is to be read, and how large it may be. Cheap to import."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from graftwood.declaration import Invalid, Option, fields_of
from graftwood.errors import LimitError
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


# For what is stored. It met the limits of its day, which may have been lowered since.
NO_LIMITS = Limits(**dict.fromkeys(vars(Limits()), sys.maxsize // 2))

ColumnType = Literal["numeric", "categorical", "date", "time", "duration", "ignored"]
Format = Literal["csv", "xlsx", "xls", "ods", "parquet", "json", "jsonl", "arff", "c45"]
AskedType = Literal["numeric", "categorical", "ordered", "date", "time", "duration", "ignored"]
COLUMN_TYPES: tuple[AskedType, ...] = get_args(AskedType)
WORKBOOKS = ("xlsx", "xls", "ods")
MOST_LINES_ABOVE = 10_000
_SEPARATORS = (",", "\t", ";", "|", " ")


def _check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise Invalid("must name a text encoding, such as utf-8 or cp1251") from None


def _check_separator(separator: str) -> None:
    if separator not in _SEPARATORS:
        raise Invalid(f"must be one of {', '.join(map(repr, _SEPARATORS))}")


def _check_order(values: list[str]) -> None:
    if len(set(values)) < len(values) or not all(value.strip(SPACES) for value in values):
        raise Invalid("must list each value once, and none that is blank")


Order = Annotated[list[str], Option(least=1, check=_check_order)]


def _header(given: object) -> object:
    if isinstance(given, str) and given.isdecimal() and len(given) < 10:
        given = int(given)
    if given in (0, "none"):
        return "none"
    if type(given) is not int or not 0 < given <= MOST_LINES_ABOVE:
        raise Invalid(f"must be a line's number, from 1 to {MOST_LINES_ABOVE:,}, or none")
    return given


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Each option that is set overrides a guess."""

    null_is_default = True

    format: Format | None = None
    encoding: Annotated[
        str | None,
        Option("Such as cp1251. By default it is detected.", example="", check=_check_encoding),
    ] = None
    separator: Annotated[
        str | None,
        Option(
            "A comma, a tab, a semicolon, a bar, or a space for runs of spaces.",
            example="",
            check=_check_separator,
        ),
    ] = None
    decimal: Literal[".", ","] | None = None
    header: Annotated[
        int | str | None, Option("The header's line, from 1, or none.", example="", parse=_header)
    ] = None
    sheet: Annotated[str | None, Option("A workbook's sheet, by name.", example="")] = None
    missing: Annotated[
        Sequence[str], Option('More texts that mean a missing value: `["-999"]`.', example="")
    ] = ()
    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    keep_spellings: Annotated[bool, Option("Keep Yes and yes apart.")] = False
    types: Annotated[
        Mapping[str, AskedType | Order],
        Option(
            'Columns\' types, such as `{"zip": "categorical"}`. An ordered category may list its '
            'values instead: `{"risk": ["low", "high"]}`.',
            example="",
        ),
    ] = field(default_factory=dict)
    unreadable: Annotated[
        Literal["refuse", "missing", "ignore"] | None,
        Option("What becomes of a cell that does not fit its column's type."),
    ] = None

    @property
    def tokens(self) -> tuple[str, ...]:
        """The further missing tokens, trimmed as cells are."""
        return tuple(dict.fromkeys(token.strip(SPACES) for token in self.missing))

    def type_of(self, column: str) -> ColumnType | None:
        """The type that a column is asked to have. An ordered one is categorical."""
        asked = self.types.get(column)
        return "categorical" if isinstance(asked, list) or asked == "ordered" else asked

    def as_dict(self) -> dict[str, Any]:
        """JSON whose keys and values make the same options again."""
        options = {name: getattr(self, name) for name in fields_of(ReadOptions)}
        return options | {"missing": list(self.missing), "types": dict(self.types)}


CHOICES = {name: each.choices for name, each in fields_of(ReadOptions).items() if each.choices}
CHOICES["separator"] = _SEPARATORS
