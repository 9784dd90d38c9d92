"""Removing what is not data below a header, such as notes and totals, with a warning for each."""

import re
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from graftwood.ingest.grid import Grid, places
from graftwood.ingest.layout.header import Header, name_columns
from graftwood.ingest.layout.rows import (
    MOST_NOTES,
    TOTAL,
    Body,
    folded,
    is_code,
    is_worded_as_note,
    trimmed,
)
from graftwood.ingest.wording import shown
from graftwood.trees.reading.record import SPACES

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
        if starts and (start := Body(columns).other_table(starts, written[0])) is not None:
            doubtful += lines.slice(start).to_list()
            leave_out(range(start, len(lines)), "another table, with a header of its own")
        if repeats := _repeated_headers(columns, named.filter(named < len(lines)), written[0]):
            columns = _in_first_order(columns, repeats, folded(written[0]))
            heads = Body(columns).section_heads(repeats, written[1:])
            what = "the title and header of a further section" if heads else "a repeated header"
            leave_out(sorted({*repeats, *heads}), what)
        empty = _rows_like(columns, blank) if len(lines) < height else empty
    notes = _footnotes(columns, empty)
    if len(columns) > 1:
        first = len(lines) - Body(columns).count_notes()
        notes = max(notes, len(lines) - first - int((empty >= first).sum()))
    if notes or len(lines) < height or not keeps_empty:
        leave_out(empty, "empty")
    while 0 < notes < len(lines):  # The first notes may be sparse rows of data.
        text = str(_filled(columns, -notes)[0])
        touches = lines[-notes] == lines[-notes - 1] + 1
        if not (touches and is_code(text)):
            if is_code(text) or (touches and not is_worded_as_note(text)):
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
    return Grid(columns, lines, None, warnings, unit, sorted(dropped), unplaced)


def _rows_with_a_name(columns: list[pl.Series], names: list[str]) -> pl.Series:
    """The rows that may repeat the header: their first named cell is some column's name."""
    named = [cells for cells, name in zip(columns, names, strict=True) if name]
    if not named or named[0].dtype != pl.String:
        return pl.Series(dtype=pl.UInt32)
    is_name = _TRIMMED.str.to_lowercase().is_in(list(filter(None, folded(names))))
    return named[0].to_frame().select(is_name.arg_true()).to_series()


def _repeated_headers(
    columns: list[pl.Series], rows: pl.Series, names: list[str]
) -> dict[int, list[str]]:
    """Those of the rows that repeat all the names, in any order or case: index to names."""
    if rows.is_empty():
        return {}
    wanted = sorted(folded(names))
    found = zip(*(cells.gather(rows).cast(pl.String) for cells in columns), strict=True)
    headers = {index: folded(trimmed(cells)) for index, cells in zip(rows, found, strict=True)}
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
    return label if TOTAL.fullmatch(label) else None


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
