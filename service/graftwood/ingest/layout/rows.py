"""Heuristics that tell rows of data from titles, notes and further headers.

They compare a row with a sample of the data. A "figure" is a cell that looks like a number or a
date, and a "word" is any other cell that is not missing.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graftwood.trees.reading.record import MISSING_NUMBER, SPACES

SAMPLE_ROWS, MOST_NOTES = 200, 100
_FIGURE_SAMPLE_ROWS = 50
# A number or a date, however it is punctuated.
_FIGURE = re.compile(r"[-+(]?[$€£]?[.,]?[0-9][-+0-9.,:/'eETZ\s]*[%)€]?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_LETTERED_FIGURE = re.compile(
    r"(?P<time>[0-9][-0-9/.: ]*[ap]\.?m\.?)"
    r"|(?P<amount>[-+(]?[$€£]?[0-9][0-9.,]* ?(?:k|m|b|t|mm|mn|bn)\)?)"
    r"|(?P<duration>(?:[0-9][0-9.]* ?(?:d|days?|h|hrs?|m|mins?|s|secs?)[, ]*)++[0-9:.]*)"
    rf"|(?P<date>(?:[0-9]{{1,4}}[-/ ])?{_MONTH}[-/ ][0-9][-0-9/,: ]*(?:[ap]m)?)",
    re.IGNORECASE,
)
# What people write in a row of data where they have no exact figure.
_NO_FIGURE = re.compile(
    r"unknown|unk|missing|refused|declined|none|nil|pending|tb[acd]|n\.?[ad]\.?|(?:not|no|don't) .*"
    r"|[-\u2013\u2014.…:*?_x]+|#.+[!?]|[<>≤≥~]=? ?[0-9.,]+|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
# Such as `NEW-1` or `A17`, but not the unit `cm3`.
_CODE = re.compile(r"(?![^A-Z]*[a-z][23]$)(?=.*[0-9])[\w#][\w#/.-]*")


class Row(NamedTuple):
    """A row that is not empty, with its cells trimmed."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        return max((index for index, cell in enumerate(self.cells, 1) if cell), default=0)

    def cell(self, at: int) -> str:
        return self.cells[at] if at < len(self.cells) else ""


class Sample:
    """Rows of data, against which a doubtful row is judged."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.figure_columns = figure_columns(rows)

    def column(self, at: int) -> list[str]:
        return [row.cell(at) for row in self.rows]

    def fits(self, at: int, cell: str) -> bool:
        """Whether the cell is a figure among figures, or a word that its column has too."""
        if at in self.figure_columns and is_figure(cell):
            return True
        return cell.lower() not in MISSING_NUMBER and any(row.cell(at) == cell for row in self.rows)

    def fitting(self, row: Row) -> list[int]:
        return [at for at, cell in enumerate(row.cells) if self.fits(at, cell)]

    def labels(self, row: Row) -> dict[int, str]:
        """The row's words that stand in columns of figures, and do not mean a missing value."""
        return {
            at: cell
            for at, cell in enumerate(row.cells)
            if at in self.figure_columns and is_word(cell) and not _NO_FIGURE.fullmatch(cell)
        }

    def is_category(self, at: int) -> bool:
        """Whether the column's words repeat, so that a new word would be unusual."""
        words = list(filter(is_word, self.column(at)))
        return bool(words) and 2 * len(set(words)) <= len(words)


class ColumnPatterns:
    """What each column usually holds, used to judge which cells a short row lacks."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self._values = [{row.cell(at) for row in rows} - {""} for at in range(width)]
        self._figures = figure_columns(rows)
        self._words = {at for at, cells in enumerate(self._values) if all(map(is_word, cells))}
        self._digits = [set(map(_digits, cells)) for cells in self._values]

    def fit(self, cells: list[str]) -> bool:
        """Whether a short row lacks only its last cells: each suits its column, not a later one."""
        if not any(self._values) or (len(cells) == 1 and not self._is_usual(0, cells[0])):
            return False
        absent = len(self._values) - len(cells)
        return all(self._fits(at, cell, absent) for at, cell in enumerate(cells))

    def _fits(self, at: int, cell: str, absent: int) -> bool:
        if cell.lower() in MISSING_NUMBER or not cell or self._is_usual(at, cell):
            return True
        if self._values[at] and at in (self._words if is_figure(cell) else self._figures):
            return False
        return not any(self._is_usual(later, cell) for later in range(at + 1, at + 1 + absent))

    def _is_usual(self, at: int, cell: str) -> bool:
        return cell in self._values[at] or (is_figure(cell) and _digits(cell) in self._digits[at])


def _digits(figure: str) -> str:
    """The figure's size and punctuation: `00.0` for 31.25."""
    return re.sub(r"(?<=[.,])0+", "0", re.sub(r"[0-9]", "0", figure.lstrip("-")))


def trimmed(cells: Sequence[str | None]) -> list[str]:
    return [(cell or "").strip(SPACES) for cell in cells]


def lowered(names: list[str]) -> list[str]:
    return [name.lower() for name in names]


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_figure(cell) and cell.lower() not in MISSING_NUMBER


def is_code(cell: str) -> bool:
    """Whether a cell looks like a row's id, such as A17, and not like a title, note or unit."""
    return bool(_CODE.fullmatch(cell))


def figure_columns(rows: list[Row]) -> set[int]:
    figures, words = Counter[int](), Counter[int]()
    for row in rows[:_FIGURE_SAMPLE_ROWS]:
        for index, cell in enumerate(row.cells):
            figures[index] += is_figure(cell)
            words[index] += is_word(cell)
    return {index for index, count in figures.items() if count > 2 * words[index]}


def count_recurring(cells: list[str], below: list[Row]) -> int:
    return sum(
        is_word(cell) and any(row.cell(at) == cell for row in below)
        for at, cell in enumerate(cells)
    )


def with_plain_figures(rows: list[Row]) -> list[Row]:
    """The rows with cells such as `9:30 AM`, `$7.3M` or `Jan-2011` replaced by a number.

    One that is the only such cell in its column stays a word, since it may be the column's name.
    """
    found: dict[tuple[int, str | None], list[int]] = {}
    for index, row in enumerate(rows):
        for at, cell in enumerate(row.cells):
            if match := _LETTERED_FIGURE.fullmatch(cell):
                found.setdefault((at, match.lastgroup), []).append(index)
    plain = [Row(row.line, row.cells.copy()) for row in rows]
    for (at, _), indexes in found.items():
        for index in indexes if len(indexes) > 1 else ():
            plain[index].cells[at] = "0.5"
    return plain
