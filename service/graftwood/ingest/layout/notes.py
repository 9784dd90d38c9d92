"""What people write among and below a table's rows: notes, and further sections."""

import re
from collections.abc import Iterable
from itertools import takewhile

import polars as pl

from graftwood.ingest.layout.rows import (
    SAMPLE_ROWS,
    Row,
    Sample,
    is_code,
    is_word,
    trimmed,
    with_plain_figures,
)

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
    """The rows below a header. Only those near a place in question are ever looked at."""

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
        """The titles above the header's repeats, and the rest of the header below them."""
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
            # Any one of these signs may be a rare row's.
            if len(set(own) & set(known) - {""}) + bool(titles) + bool(data.labels(header)) > 1:
                return min(titles, default=header.line)
        return None

    def _titles(self, header: int, data: Sample) -> list[int]:
        """The lone cells above a further header, less the sparse rows that end the table before."""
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
        """Those that are not empty. A row's `line` is its index here."""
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
