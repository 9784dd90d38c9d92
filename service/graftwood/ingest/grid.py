"""The grid: a file's cells as every format's reader returns them, before columns have types."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.options import ColumnType, Limits, ReadOptions
from graftwood.trees.wording import counted

LINE_END = re.compile(r"\r\n?|\n")
_MOST_PLACES = 10
_CODE_WORDS = ("version", "ver", "release", "build", "code", "icd", "diagnosis", "diag", "dx")


@dataclass(frozen=True)
class Declaration:
    """A column's type as an ARFF or C4.5 file declares it. Without `values`, any may occur."""

    name: str
    type: ColumnType
    values: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class GridNotes:
    """What a reader learned beside the cells. It is stored as JSON, so a new field needs a default.

    declarations: the types that the file declares. Cells are then trimmed, and null if missing.
    unit: what messages call a line, such as "sheet row".
    dropped: the lines that were left out as not being data.
    unplaced: a message about rows that were left out although they may be data.
    percents: the columns that a workbook shows as percentages, where 0.19 is 19%.
    day_offset: what to add to a day number, in a workbook that counts from 1904.
    orders: the values of each Parquet category that has an order, for when it is `ordered`.
    ordered: those of them that are so without being asked, as the ordered factors of pandas and R.
    """

    declarations: Sequence[Declaration] | None = None
    warnings: list[str] = field(default_factory=list)
    unit: str = "line"
    dropped: Sequence[int] = ()
    unplaced: str | None = None
    percents: Sequence[str] = ()
    day_offset: int = 0
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ordered: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Grid(GridNotes):
    """A table's cells as its file has them, before the columns' types are chosen.

    `columns` have distinct names. Each is String, or typed by its format or a fast path: Float64
    (finite or null), Boolean or Datetime("ms") in UTC. One that the option `types` makes
    categorical or ignored is never Float64. `lines` has each row's line in the file, if known.
    """

    columns: list[pl.Series]
    lines: Sequence[int] | pl.Series | None = None

    def require_every_row(self) -> None:
        """Raise if rows that may be data were left out. Scoring must answer every row."""
        if self.unplaced:
            raise InputError("unplaced_rows", self.unplaced)

    def place(self, index: int) -> str:
        return place(index, None if self.lines is None else self.lines[index], self.unit)


def place(index: int, line: int | None, unit: str = "line") -> str:
    return f"Row {index + 1}" + ("" if line is None else f" ({unit} {line})")


def places(numbers: Sequence[int], unit: str = "line") -> str:
    """Such as `lines 2, 5`."""
    listed = ", ".join(map(str, numbers[:_MOST_PLACES]))
    more = f" and {len(numbers) - _MOST_PLACES:,} more" if len(numbers) > _MOST_PLACES else ""
    return f"{unit}{'s' if len(numbers) > 1 else ''} {listed}{more}"


def may_be_numbers(name: str, options: ReadOptions) -> bool:
    """Whether a reader may give this column as Float64, or the options need its text."""
    is_numeric = options.types.get(name, "numeric") == "numeric"
    return is_numeric and not options.missing and not names_a_code(name)


def names_a_code(name: str) -> bool:
    """Whether a column's name says that its cells are labels, even if they look like numbers."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(words) and words[-1].lower() in _CODE_WORDS


def wrong_width(where: str, found: int, width: int) -> InputError:
    fault = "long" if found > width else "short"
    return InputError(
        f"row_too_{fault}",
        f"{where} is too {fault}: it has {counted(found, 'cell')} for {counted(width, 'column')}.",
    )


def split_lines(text: str) -> pl.Series:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return pl.Series([text]).str.split("\n")[0]  # type: ignore[no-any-return]


def filled_lines(lines: pl.Series, first: int, limits: Limits) -> tuple[pl.Series, pl.Series]:
    """The lines that are not empty, and their numbers."""
    filled = lines != ""
    limits.check("rows", int(filled.sum()))
    return lines.filter(filled), filled.arg_true() + first


def flatten(rows: pl.Series, lines: pl.Series, width: int) -> pl.Series:
    """All cells, row after row, from a list of cells for each row. Refuses a ragged row."""
    widths = rows.list.len()
    for index in (widths != width).arg_true().head(1):
        raise wrong_width(place(index, lines[index]), widths[index], width)
    return rows.explode(empty_as_null=False)


def declared_grid(cells: pl.Series, lines: pl.Series, declarations: list[Declaration]) -> Grid:
    """Split the cells from `flatten` into the declared columns."""
    columns = [
        cells.gather_every(len(declarations), offset).alias(declaration.name)
        for offset, declaration in enumerate(declarations)
    ]
    return Grid(columns, lines, declarations=declarations)


def time_text(milliseconds: pl.Series) -> pl.Series:
    """Times of day as a grid holds them: HH:MM:SS, and milliseconds if there are any."""
    return duration_text(milliseconds).str.replace(r"^(\d):", "0${1}:")


def duration_text(milliseconds: pl.Series) -> pl.Series:
    """H:MM:SS with hours past 24 and a sign if need be, and milliseconds if there are any."""
    length = pl.first().abs()
    text = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        length // 3_600_000,
        (length // 60_000 % 60).cast(pl.String).str.zfill(2),
        (length // 1000 % 60).cast(pl.String).str.zfill(2),
        (length % 1000).cast(pl.String).str.zfill(3),
    )
    return milliseconds.to_frame("cells").select(text.str.strip_suffix(".000")).to_series()
