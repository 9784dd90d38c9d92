"""What people write among and below a table's rows: notes, and further sections."""

import re
from collections.abc import Iterable

import polars as pl

from graftwood.ingest.layout.rows import (
    SAMPLE_ROWS,
    Row,
    Sample,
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
    r"|(?:foot)?notes?|sources?",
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
            for row in reversed(self._rows(index - _MOST_TITLES, index)):
                if not _is_title(row, data):
                    break
                found.append(row.line)
            below = self._rows(index + 1, index + 1 + len(subheaders))
            found += [row.line for row in below if row.cells in subheaders]
        return found

    def other_table(self, gaps: Iterable[int], names: list[str]) -> int | None:
        """Where another table starts: after an empty row, with a title and names of its own."""
        for gap in gaps:
            rows = self._rows(gap + 1, gap + 2 + _MOST_TITLES)
            header = next((row for row in rows if row.filled > 1), None)
            if header is None or header == rows[0] or header.cells == names:
                continue
            data = _sample(self._rows(gap - SAMPLE_ROWS, gap))
            is_header = all(map(is_word, filter(None, header.cells))) and data.labels(header)
            if is_header and not data.fitting(header) and _is_title(rows[0], data):
                return rows[0].line
        return None

    def _rows(self, start: int, end: int) -> list[Row]:
        """Those that are not empty. A row's `line` is its index here."""
        start = max(start, 0)
        part = self._frame.slice(start, max(end - start, 0)).cast(pl.String)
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
