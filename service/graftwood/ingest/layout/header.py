"""Where a table starts and what its columns are called, judged by the file's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from graftwood.errors import InputError
from graftwood.ingest.grid import places
from graftwood.ingest.wording import shown
from graftwood.trees.reading.record import MISSING_NUMBER, SPACES

SAMPLE_ROWS = 200
_MOST_NOTES = 50
# A number or a date, however it is punctuated.
_FIGURE = re.compile(r"[-+(]?[$€£]?[.,]?[0-9][-+0-9.,:/'eETZ\s]*[%)€]?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")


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


class Header(NamedTuple):
    """`line` is None if no row names the columns. `skipped` rows of the sample precede the data."""

    line: int | None
    cells: list[str]
    skipped: int
    dropped: list[int]
    warnings: list[str]


def trimmed(cells: Sequence[str | None]) -> list[str]:
    return [(cell or "").strip(SPACES) for cell in cells]


def find_header(rows: list[Row], asked: int | str | None, unit: str) -> Header:
    if not rows:
        raise InputError("empty_file", "The file has no rows of data.")
    if asked is None:
        index = _count_notes(rows)
    elif asked in ("none", 0):
        # The same notes are left out as when the lack of a header was guessed.
        index = _count_notes(rows) if _is_data(rows[_count_notes(rows) :]) else 0
    elif (found := next((i for i, row in enumerate(rows) if row.line == asked), None)) is None:
        raise InputError("invalid_option", f"`header`: no row starts on {unit} {asked}.")
    else:
        index = found
    first, dropped, warnings = rows[index], [row.line for row in rows[:index]], []
    if dropped:
        warnings.append(
            f"Left out above the table: {places(dropped, unit)}, starting "
            f"{shown(next(filter(None, rows[0].cells)))}. `header` names the header's {unit}."
        )
    if asked in ("none", 0) or (asked is None and _is_data(rows[index:])):
        if asked is None:
            warnings.append(
                f"{unit.capitalize()} {first.line} looks like data, so the columns are called "
                f"column_1 and so on. If it holds their names, set `header` to {first.line}."
            )
        return Header(None, [""] * len(first.cells), index, dropped, warnings)
    if asked is None and 2 * sum(map(_is_figure, first.cells)) > first.filled:
        warnings.append(
            "The first row is mostly numbers, but is taken as the columns' names. "
            "If it is data, set `header` to none."
        )
    if _are_units(rows[index + 1 :]):
        index += 1
        dropped.append(rows[index].line)
        units = shown(", ".join(filter(None, rows[index].cells)))
        warnings.append(f"Left out as a row of units: {unit} {rows[index].line}, {units}.")
    return Header(first.line, first.cells, index + 1, dropped, warnings)


def name_columns(cells: Sequence[str], positions: Sequence[int]) -> tuple[list[str], list[str]]:
    """A distinct name for the header's cell at each position, and a warning for each new one."""
    taken, seen = set(cells), Counter[str]()
    names, warnings = [], []
    for position in positions:
        name = given = cells[position]
        seen[given] += 1
        if not given or seen[given] > 1:
            name = f"{given}_{seen[given]}" if given else f"column_{position + 1}"
            while name in taken:
                name += "_"
            taken.add(name)
            fault = f"repeats the name {shown(given)}" if given else "has no name"
            warnings.append(f"Column {position + 1} {fault} and is called {shown(name)}.")
        names.append(name)
    return names, warnings


def _count_notes(rows: list[Row]) -> int:
    """Notes fill fewer cells than the header below them, but so may a header with blank names."""
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
    full = max(row.filled for row in rows if len(row.cells) == usual)
    widest = 0
    for index, (above, row) in enumerate(pairwise(rows[:_MOST_NOTES]), 1):
        widest = max(widest, above.filled)
        if widest >= full:
            break
        if row.filled <= widest or 2 * row.filled <= full:
            continue
        if widest == 1 and full > 2 and rows[0].cells[0]:
            if row.filled > 2:
                return index
        elif not any(map(_is_figure, row.cells)):
            below = _figure_columns(rows[index + 1 :])
            titles = any(_is_word(cell) for at, cell in enumerate(row.cells) if at in below)
            narrow = 2 * widest < full or 2 * len(above.cells) <= usual
            if titles or narrow or row.line > above.line + 1:
                return index
        elif row.filled == full:
            break
    return 0


def _is_data(rows: list[Row]) -> bool:
    """Whether the first row is like those below it."""
    first = rows[0].cells
    below = [row for row in rows[1:] if row.cells != first]
    columns = _figure_columns(below)
    cells = [cell for index, cell in enumerate(first) if index in columns]
    if any(map(_is_word, cells)):
        return False
    figures = list(filter(_is_figure, cells))
    if not figures:
        return 2 * _count_recurring(first, below) > len(first)
    return bool(_count_recurring(first, below)) or not _is_series(figures)


def _is_series(figures: list[str]) -> bool:
    """Such as years or wavelengths, which do name columns."""
    try:
        steps = [after - before for before, after in pairwise(map(float, figures))]
    except ValueError:
        return len(figures) > 2 and figures == sorted(set(figures))
    return bool(steps) and min(steps) > 0 and (set(steps) == {1} or len(steps) > 5)


def _are_units(rows: list[Row]) -> bool:
    columns = _figure_columns(rows[1:])
    if not columns or any(map(_is_figure, rows[0].cells)):
        return False
    first = rows[0].cells
    if all(map(_BRACKETED.fullmatch, filter(None, first))):
        return True
    words = {cell for index, cell in enumerate(first) if index in columns and _is_word(cell)}
    return len(words) > 1 and not _count_recurring(first, rows[1:])


def _figure_columns(rows: list[Row]) -> set[int]:
    figures, words = Counter[int](), Counter[int]()
    for row in rows[:_MOST_NOTES]:
        for index, cell in enumerate(row.cells):
            figures[index] += _is_figure(cell)
            words[index] += _is_word(cell)
    return {index for index, count in figures.items() if count > 2 * words[index]}


def _count_recurring(cells: list[str], below: list[Row]) -> int:
    return sum(
        _is_word(cell) and any(row.cells[index : index + 1] == [cell] for row in below)
        for index, cell in enumerate(cells)
    )


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not _is_figure(cell) and cell.lower() not in MISSING_NUMBER
