"""Removing what is not data below a header, such as notes and totals, with a warning for each."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

import polars as pl

from graftwood.ingest.grid import Grid, places
from graftwood.ingest.layout.header import Header, name_columns
from graftwood.ingest.layout.rows import (
    MOST_NOTES,
    SAMPLE_ROWS,
    Row,
    Sample,
    is_code,
    is_word,
    lowered,
    trimmed,
    with_plain_figures,
)
from graftwood.trees.reading.record import SPACES
from graftwood.trees.wording import shown

_MOST_FOOTNOTES = 20
_TRIMMED = pl.first().str.strip_chars(SPACES)


def lay_out(
    columns: list[pl.Series], lines: pl.Series, header: Header, unit: str, keeps_empty: bool = False
) -> Grid:
    """The grid of the rows that are data, under the header's names.

    `columns` are text or Float64, one for each of the header's cells, and may have any name.
    With `keeps_empty`, a row of empty cells is data, unless the table has sections or notes.
    """
    warnings, dropped = list(header.warnings), list(header.dropped)
    doubtful, height = list(header.doubtful), len(lines)
    kept = [at for at, cells in enumerate(columns) if header.cells[at] or not _is_blank(cells)]
    if unused := sorted(set(range(1, len(columns) + 1)) - {at + 1 for at in kept}):
        warnings.append(f"Left out for having no name and no values: {places(unused, 'column')}.")
    names, renamed = name_columns(header.cells, kept)
    warnings += renamed if header.line else []
    columns = [columns[at] for at in kept]

    def leave_out(rows: Sequence[int] | pl.Series, what: str, detail: str = "") -> None:
        nonlocal columns, lines
        if len(rows):
            gone = lines.gather(pl.Series(rows, dtype=pl.Int64)).to_list()
            dropped.extend(gone)
            warnings.append(f"Left out as {what}: {places(gone, unit)}{detail}.")
            keep = pl.repeat(True, len(lines), eager=True).scatter(rows, False)
            columns, lines = [cells.filter(keep) for cells in columns], lines.filter(keep)

    written = [[row.cell(at) for at in kept] for row in header.rows]
    blank = [""] * len(columns)
    empty = _rows_like(columns, blank) if columns else lines.clear()
    if written and len(columns) > 1:
        named = _rows_with_a_name(columns, written[0])
        starts = sorted([*empty.head(MOST_NOTES), *named.head(MOST_NOTES)])
        if starts and (start := _Body(columns).other_table(starts, written[0])) is not None:
            doubtful += lines.slice(start).to_list()
            leave_out(range(start, len(lines)), "another table, with a header of its own")
        if repeats := _repeated_headers(columns, named.filter(named < len(lines)), written[0]):
            columns = _in_first_order(columns, repeats, lowered(written[0]))
            heads = _Body(columns).section_heads(repeats, written[1:])
            what = "the title and header of a further section" if heads else "a repeated header"
            leave_out(sorted({*repeats, *heads}), what)
        empty = _rows_like(columns, blank) if len(lines) < height else empty
    notes = _footnotes(columns, empty)
    if len(columns) > 1:
        first = len(lines) - _Body(columns).count_notes()
        notes = max(notes, len(lines) - first - int((empty >= first).sum()))
    if notes or len(lines) < height or not keeps_empty:
        leave_out(empty, "empty")
    while 0 < notes < len(lines):  # The first notes may be sparse rows of data.
        text = str(_filled(columns, -notes)[0])
        touches = lines[-notes] == lines[-notes - 1] + 1
        if not (touches and is_code(text)):
            if is_code(text) or (touches and not _is_worded_as_note(text)):
                doubtful.append(lines[-notes])
            break
        notes -= 1
    leave_out(range(len(lines) - notes, len(lines)), "notes below the table")
    if len(columns) > 1 and len(lines) > 1 and (label := _total_label(columns)):
        if _is_total(columns, label):
            leave_out([len(lines) - 1], "a row of totals", f", starting {shown(label)}")
        else:
            warnings.append(
                f"{unit.capitalize()} {lines[-1]} starts with {shown(label)}, but holds no "
                "column's sum and is kept as data."
            )
    columns = [cells.alias(name) for cells, name in zip(columns, names, strict=True)]
    unplaced = None
    if doubtful:
        unplaced = (
            f"The file may have rows of data that have no place in its table: "
            f"{places(sorted(doubtful), unit)}. Give them the table's columns, or take them out."
        )
        warnings.append(unplaced)
    return Grid(
        columns, lines, warnings=warnings, unit=unit, dropped=sorted(dropped), unplaced=unplaced
    )


def _rows_with_a_name(columns: list[pl.Series], names: list[str]) -> pl.Series:
    """The rows that may repeat the header: their first named cell is some column's name."""
    named = [cells for cells, name in zip(columns, names, strict=True) if name]
    if not named or named[0].dtype != pl.String:
        return pl.Series(dtype=pl.UInt32)
    is_name = _TRIMMED.str.to_lowercase().is_in(list(filter(None, lowered(names))))
    return named[0].to_frame().select(is_name.arg_true()).to_series()


def _repeated_headers(
    columns: list[pl.Series], rows: pl.Series, names: list[str]
) -> dict[int, list[str]]:
    """Those of the rows that repeat all the names, in any order or case: index to names."""
    if rows.is_empty():
        return {}
    wanted = sorted(lowered(names))
    found = zip(*(cells.gather(rows).cast(pl.String) for cells in columns), strict=True)
    headers = {index: lowered(trimmed(cells)) for index, cells in zip(rows, found, strict=True)}
    return {index: own for index, own in headers.items() if sorted(own) == wanted}


def _in_first_order(
    columns: list[pl.Series], headers: dict[int, list[str]], names: list[str]
) -> list[pl.Series]:
    """The columns, with each later section's cells rearranged to match the first header."""
    if all(own == names for own in headers.values()):
        return columns
    sections = []
    for start, end in pairwise([0, *headers, len(columns[0])]):
        own = headers.get(start, names)
        sources = sorted(range(len(own)), key=own.__getitem__)
        targets = sorted(range(len(names)), key=names.__getitem__)
        order = [source for _, source in sorted(zip(targets, sources, strict=True))]
        sections.append([columns[at].slice(start, end - start).cast(pl.String) for at in order])
    return [pl.concat(parts) for parts in zip(*sections, strict=True)]


def _matches(cells: pl.Series, text: str) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.to_frame().select(_TRIMMED.fill_null("") == text).to_series()
    return cells.is_null() & (not text)


def _is_blank(cells: pl.Series) -> bool:
    return _matches(cells.head(100), "").all() and _matches(cells, "").all()


def _rows_like(columns: list[pl.Series], texts: list[str]) -> pl.Series:
    """The indexes of the rows whose cells are `texts`. Numbers are compared first, being cheap."""
    (cells, text), *rest = sorted(
        zip(columns, texts, strict=True), key=lambda pair: pair[0].dtype == pl.String
    )
    rows = _matches(cells, text).arg_true()
    for cells, text in rest:
        if len(rows):
            rows = rows.filter(_matches(cells.gather(rows), text))
    return rows


def _filled(columns: list[pl.Series], index: int) -> list[str | float]:
    cells = (cells[index] for cells in columns)
    cells = (cell.strip(SPACES) if isinstance(cell, str) else cell for cell in cells)
    return [cell for cell in cells if cell not in (None, "")]


def _footnotes(columns: list[pl.Series], empty: pl.Series) -> int:
    """How many of the last rows are lone phrases after an empty row."""
    found = notes = 0
    if len(columns) > 2 and len(empty):
        for index in reversed(range(len(columns[0]))[-_MOST_FOOTNOTES:]):
            cells = _filled(columns, index)
            if not cells:
                found = notes
            elif len(cells) == 1 and re.search(r"[^\W\d]\W* ", str(columns[0][index])):
                notes += 1
            else:
                break
    return found


def _total_label(columns: list[pl.Series]) -> str | None:
    label = next((cell for cell in _filled(columns, -1) if isinstance(cell, str)), "")
    return label if _TOTAL.fullmatch(label) else None


def _is_total(columns: list[pl.Series], label: str) -> bool:
    """Whether the last row is a row of totals.

    Total is also a firm's name. So the row must hold a sum, or lack all of the other text.
    """
    lacks_text = []
    for cells in columns:
        above, last = cells.head(-1), cells.tail(1)
        if _matches(last, label)[0]:
            if _matches(above, label).any():
                return False
        elif _ends_in_sum(cells):
            return True
        elif cells.dtype == pl.String and above.str.contains(r"^\s*\pL").any():
            lacks_text.append(_matches(last, "")[0] and not _matches(above, "").any())
    return bool(lacks_text) and all(lacks_text)


def _ends_in_sum(cells: pl.Series) -> bool:
    readings = [cells]
    if cells.dtype == pl.String:
        bare = cells.str.replace_all(r"[\s'$€£]", "")
        with_comma = bare.str.replace_all(".", "", literal=True).str.replace(",", ".")
        readings = [bare.str.replace_all(",", ""), with_comma]
    for reading in readings:
        numbers = reading.cast(pl.Float64, strict=False)
        above, last = numbers.head(-1), numbers[-1]
        if last and (above != 0).sum() > 1 and abs(above.sum() - last) <= 1e-3 * abs(last):
            return True
    return False


# Notes, totals and further sections, among and below the data.

_TOTAL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?(?:totals?|totale|totaal|sum|summe|summa|suma|gesamt|合計|合计|итого)"
    r"(?: général| general)?\s*:?",
    re.IGNORECASE,
)
_MOST_TITLES = 5
_SOURCE = re.compile(r"(?:foot)?notes?:|(?:data )?sources?:", re.IGNORECASE)
_NOTE = re.compile(
    r"[^\W\d][\w ]{0,30}:(?: .*|$)|(?:[*†©#]+|\(\w\)|\[\w+\]) ?\w.*|(?:\S+ ){4,}\S+"
    r"|(?:foot)?notes?|sources?|```",
    re.IGNORECASE | re.DOTALL,
)


class _Body:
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
        known = lowered(names)
        for start in starts:
            rows = self._rows(start, start + 2 + _MOST_TITLES)
            header = next((row for row in rows if row.filled > 1), None)
            if header is None or not all(map(is_word, filter(None, header.cells))):
                continue
            own = lowered(header.cells)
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
        if _TOTAL.fullmatch(row.cells[0]) and row.filled > 1:
            return False
        if _is_labelled(row) and not data.fits(0, row.cells[0]):
            return row.filled < self._frame.width or bool(_SOURCE.match(row.cells[0]))
        return self._is_sparse(row) and any(map(is_word, row.cells)) and not data.fitting(row)


def _is_worded_as_note(text: str) -> bool:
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
