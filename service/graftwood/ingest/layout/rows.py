"""Heuristics that tell rows of data from titles, notes and further headers.

They compare a row with a sample of the data. A "figure" is a cell that looks like a number or a
date, and a "word" is any other cell that is not missing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from graftwood.trees.reading.record import MISSING_NUMBER, SPACES

SAMPLE_ROWS = 200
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


# Notes, totals and further sections, among and below the data.

TOTAL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|summa|suma|gesamt|合計|合计|итого)"
    r"(?: général| general)?\s*:?",
    re.IGNORECASE,
)
MOST_NOTES = 100
_MOST_TITLES = 5
_SOURCE = re.compile(r"(?:foot)?notes?:|(?:data )?sources?:", re.IGNORECASE)
_NOTE = re.compile(
    r"[^\W\d][\w ]{0,30}:(?: .*|$)|(?:[*†©#]+|\(\w\)|\[\w+\]) ?\w.*|(?:\S+ ){4,}\S+"
    r"|(?:foot)?notes?|sources?|```",
    re.IGNORECASE | re.DOTALL,
)


class Body:
    """Finds notes and further sections below a header, reading only the rows that it needs."""

    def __init__(self, columns: list[pl.Series]) -> None:
        self._frame = pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})

    def count_notes(self) -> int:
        """How many of the last rows are notes: unlike the data, and at least one plainly a note."""
        height = self._frame.height
        for row in self._rows(height - 1, height):
            if not (self._is_sparse(row) or ":" in row.cells[0]):
                return 0
        last = self._rows(height - MOST_NOTES, height)
        full = [row for row in self._rows(0, SAMPLE_ROWS) if row.filled > 1]
        notes, start, is_plain = [], height, False
        data = _sample(row for row in full if not self._is_sparse(row) and not _is_labelled(row))
        for row in reversed(last):
            if not data.rows or not self._may_be_note(row, data):
                break
            notes.append(row)
        above = last[-len(notes) - 1].line if len(notes) < len(last) else height
        for row, before in zip(notes, [*(note.line for note in notes[1:]), above], strict=False):
            is_plain = is_plain or _is_plainly_note(row, data)
            is_apart = row.line > before + 1
            if is_plain and (is_apart or row.filled == 1 or _is_plainly_note(row, data)):
                start = row.line
        return height - start

    def section_heads(self, repeats: Iterable[int], subheaders: list[list[str]]) -> list[int]:
        """The rows around each repeated header: titles above it, and subheaders below."""
        data = _sample(row for row in self._rows(0, SAMPLE_ROWS) if row.filled > 1)
        found = []
        for index in repeats:
            found += self._titles(index, data)
            below = self._rows(index + 1, index + 1 + len(subheaders))
            found += [row.line for row in below if row.cells in subheaders]
        return found

    def other_table(self, starts: Iterable[int], names: list[str]) -> int | None:
        """Where a table with other columns begins, if one does at or just below one of `starts`."""
        known = folded(names)
        for start in starts:
            rows = self._rows(start, start + 2 + _MOST_TITLES)
            header = next((row for row in rows if row.filled > 1), None)
            if header is None or not all(map(is_word, filter(None, header.cells))):
                continue
            own = folded(header.cells)
            data = _sample(row for row in self._rows(start - SAMPLE_ROWS, start) if row.filled > 1)
            if sorted(own) == sorted(known) or not data.rows or data.fitting(header):
                continue
            titles = self._titles(header.line, data)
            # Two signs are needed, since an unusual row of data may show one.
            if len(set(own) & set(known) - {""}) + bool(titles) + bool(data.labels(header)) > 1:
                return min(titles, default=header.line)
        return None

    def _titles(self, header: int, data: Sample) -> list[int]:
        """The one-cell rows above a further header, except sparse rows that end the data before."""
        above = self._rows(header - _MOST_TITLES - 1, header)
        titles = list(takewhile(lambda row: _is_title(row, data), reversed(above)))[::-1]
        if not titles or len(titles) == len(above):
            return [row.line for row in titles]
        end = above[-len(titles) - 1].line
        has_gap = header - end - 1 > len(titles)
        while titles and titles[0].line == end + 1 and (has_gap or is_code(max(titles[0].cells))):
            end = titles.pop(0).line
        return [row.line for row in titles]

    def _rows(self, start: int, end: int) -> list[Row]:
        """The non-empty rows in a range. Each one's `line` is its index in the body."""
        start = max(start, 0)
        part = self._frame.slice(start, max(end - start, 0))
        part = part.cast(pl.String) if pl.Float64 in part.dtypes else part
        rows = (Row(index, trimmed(cells)) for index, cells in enumerate(part.rows(), start))
        return [row for row in rows if row.filled]

    def _is_sparse(self, row: Row) -> bool:
        return 2 * row.filled <= self._frame.width

    def _may_be_note(self, row: Row, data: Sample) -> bool:
        if TOTAL.fullmatch(row.cells[0]) and row.filled > 1:
            return False
        if _is_labelled(row) and not data.fits(0, row.cells[0]):
            return row.filled < self._frame.width or bool(_SOURCE.match(row.cells[0]))
        return self._is_sparse(row) and any(map(is_word, row.cells)) and not data.fitting(row)


def folded(names: list[str]) -> list[str]:
    return [name.lower() for name in names]


def is_worded_as_note(text: str) -> bool:
    return bool(_NOTE.fullmatch(text)) or len(text.split()) > 2 or text.startswith("(")


def _sample(rows: Iterable[Row]) -> Sample:
    return Sample(with_plain_figures(list(rows)))


def _is_labelled(row: Row) -> bool:
    """Such as `Updated:` beside a date, or a `Source: ...` that its own commas have divided."""
    return bool(_SOURCE.match(row.cells[0])) or (row.cells[0].endswith(":") and row.filled == 2)


def _is_title(row: Row, data: Sample) -> bool:
    return row.filled == 1 and any(map(is_word, row.cells)) and not data.fitting(row)


def _is_plainly_note(row: Row, data: Sample) -> bool:
    """It is worded as a note and its column's cells are not, or is a lone word among figures."""
    at, text = next((at, cell) for at, cell in enumerate(row.cells) if cell)
    if _NOTE.fullmatch(text) and not any(map(_NOTE.fullmatch, data.column(at))):
        return row.filled == 1 or ":" in text
    return row.filled == 1 and bool(data.labels(row))
