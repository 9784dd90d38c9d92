"""Finding where a table starts and what its columns are called, from the file's first rows.

A header may have several rows. Those under the names are subheaders: units, the parts of a survey's
questions, or types and roles.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from graftwood.errors import InputError
from graftwood.ingest.grid import places
from graftwood.ingest.layout.rows import (
    Row,
    Sample,
    count_recurring,
    figure_columns,
    is_code,
    is_figure,
    is_word,
    with_plain_figures,
)
from graftwood.trees.wording import shown

# Subheaders.

MOST_SUBHEADERS = 4
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_UNIT = re.compile(
    r".*[$€£¥%°²³].*|[^\W\d]+/[^\W\d]+|[kcdmµn]?[glmsvw][23]?|kwh|[km]?(?:pa|hz)|k?cal|mmhg|bpm"
    r"|(?:year|yr|month|week|day|hour|hr|minute|min|second|sec|lb|mile|unit|point|dollar|euro)s?"
    r"|h|t|ha|ft|oz|mph|ppm|pcs|count|number|percent|usd|eur|gbp|jpy|chf",
    re.IGNORECASE,
)
# What SurveyMonkey and Qualtrics put under a question that has no parts.
_SURVEY_WORD = re.compile(r'(?:Open-Ended )?Response|\{"ImportId":.*')
# The rows of types and of roles that the Orange toolkit writes.
_TYPE = re.compile(r"[cdst]|continuous|discrete|string|text|time|numeric|categorical|basket")
_ROLES = re.compile(r"(?:(?:[cmiw]|class|meta|ignore|weight|\w+=\S*+)(?: +|$))+")


def count_subheaders(rows: list[Row]) -> int:
    """How many rows after the first, which has the names, are unlike the data below them."""
    names, count = rows[0], 0
    # A later section may have the whole header again, which says nothing about the data.
    end = next((at for at in range(2, len(rows)) if rows[at].cells == names.cells), len(rows))
    for index in range(1, min(MOST_SUBHEADERS + 1, end - 1)):
        row, data = rows[index], Sample(rows[index + 1 : end])
        is_next = index == count + 1
        are_roles = count and is_next and all(map(_ROLES.fullmatch, filter(None, row.cells)))
        if are_roles and (row.filled < len(names.cells) or not data.fitting(row)):
            return index
        # A row that shows no sign of its own belongs to the header if one below it does.
        are_unlike = all(_is_unlike(each, data) for each in rows[count + 1 : index + 1])
        if (is_next and _are_types(row, data)) or (
            are_unlike and (is_plainly_header(row, names, data) or _has_labels(row, data))
        ):
            count = index
        elif row.filled < names.filled or any(map(is_figure, row.cells)):
            break
    return count


def completes(names: Row, row: Row) -> bool:
    """Whether each row fills the other's gaps, as a survey's questions and their parts do."""
    pairs = [(names.cell(at), row.cell(at)) for at in range(max(names.extent, row.extent))]
    has_parts = any(name and not after for (name, _), (after, _) in pairwise(pairs))
    return has_parts and all(map(any, pairs)) and row.filled < len(pairs)


def are_levels(levels: Sequence[Row]) -> bool:
    """Whether the last row cannot name the columns alone, but does with the groups above it."""
    top, last = levels[0], levels[-1]
    own = last.cells[: last.extent]
    if top.filled < 2 or (_are_distinct(own) and not any(map(_SURVEY_WORD.fullmatch, own))):
        return False
    names = joined_names(levels)[: max(top.extent, last.extent)]
    # A note in two cells may also happen to give distinct names, but it would hide one below it.
    return _are_distinct(names) and all(
        name.endswith(_part(last, at)) for at, name in enumerate(names)
    )


def joined_names(levels: Sequence[Row]) -> list[str]:
    """The first row's names, with `question: part` for each column of one that spans several.

    Further rows add their parts for as long as some columns are not told apart.
    """
    paths: list[tuple[str, ...]] = [()] * len(levels[0].cells)
    divided = set(range(len(paths)))
    for depth, level in enumerate(levels):
        above, part = paths.copy(), ""
        for at in range(len(paths)):
            has_parts = any(row.cell(at) for row in levels[depth + 1 :])
            spans = has_parts and at > 0 and above[at] == above[at - 1]
            part = _part(level, at) or (part if spans else "")
            if at in divided and part and (part,) != above[at][-1:]:
                paths[at] += (part,)
        if depth == 0:
            widths = Counter(paths)
            divided = {at for at, path in enumerate(paths) if not path or widths[path] > 1}
        if _are_distinct(paths):
            break
    return [": ".join(path) for path in paths]


def is_plainly_header(row: Row, names: Row, data: Sample) -> bool:
    """Whether a row that is unlike the data is clearly a subheader, not just an odd row."""
    if _are_types(row, data):
        return True
    if not any(cell.strip("-") for cell in row.cells):  # a dash says that there is no unit
        return not any("-" in each.cells for each in data.rows)
    words = {at: cell for at, cell in enumerate(row.cells) if is_word(cell)}
    new = {at: cell for at, cell in words.items() if not data.fits(at, cell)}
    labels = {cell for at, cell in data.labels(row).items() if at in new}
    surprises = [cell for at, cell in new.items() if data.is_category(at)]
    lacks_key = not row.cells[0] and 0 in data.figure_columns and all(data.column(0))
    return bool(new) and (
        (all(map(_BRACKETED.fullmatch, words.values())) and bool(data.figure_columns))
        or any(map(_SURVEY_WORD.fullmatch, new.values()))
        or any(map(_UNIT.fullmatch, labels))
        or len(labels) > 1
        or completes(names, row)
        or (len(surprises) > 1 and _tells_apart(names, row))
        or _are_questions(new, data)
        or (lacks_key and len(set(surprises)) < len(surprises) and _is_unheard_of(surprises, data))
    )


def _part(row: Row, at: int) -> str:
    return "" if _SURVEY_WORD.fullmatch(row.cell(at)) else row.cell(at)


def _are_distinct(names: Sequence[object]) -> bool:
    return all(names) and len(set(names)) == len(names)


def _tells_apart(names: Row, row: Row) -> bool:
    """Whether the row divides a name that is repeated, and only repeats or skips the others."""
    widths, joined = Counter(names.cells), joined_names([names, row])
    others = (at for at, name in enumerate(names.cells) if name and widths[name] == 1)
    return _are_distinct(joined) and all(joined[at].endswith(_part(row, at)) for at in others)


def _is_unlike(row: Row, data: Sample) -> bool:
    # In a survey's checkbox column, the subheader is also the column's only value.
    return not any(
        data.fits(at, cell) and set(data.column(at)) - {"", cell}
        for at, cell in enumerate(row.cells)
    )


def _has_labels(row: Row, data: Sample) -> bool:
    """A weaker sign of a header: a word where the data has figures, and nothing usual beside it."""
    new = [at for at, cell in enumerate(row.cells) if is_word(cell) and not data.fits(at, cell)]
    labels = [at for at, cell in data.labels(row).items() if at in new and not is_code(cell)]
    return bool(labels) and (len(labels) == row.filled or sum(map(data.is_category, new)) > 1)


def _are_questions(words: dict[int, str], data: Sample) -> bool:
    """Questions or descriptions, above columns whose answers are short."""
    signs = 0
    for at, cell in words.items():
        answers = data.column(at)
        is_closed = at in data.figure_columns or data.is_category(at)
        if cell.endswith(("?", "\uff1f")) and not any("?" in each[1:] for each in answers):
            signs += 1 + is_closed
        elif is_closed and len(cell.split()) > 1 + max(len(each.split()) for each in answers):
            signs += 1
    return signs > 1


def _is_unheard_of(words: list[str], data: Sample) -> bool:
    return all(set(words).isdisjoint(row.cells) for row in data.rows)


def _are_types(row: Row, data: Sample) -> bool:
    """Each cell names a type, or lists its column's values."""

    def lists_values(at: int, cell: str) -> bool:
        values = {value.replace("\\ ", " ") for value in re.split(r"(?<!\\) ", cell)}
        cells = [each for each in data.column(at)[1:] if each not in ("", "?")]
        return len(values) > 1 and bool(cells) and values.issuperset(cells)

    return (
        len(data.rows) > 2
        and row.filled > max(1, len(row.cells) // 2)
        and all(
            not c or _TYPE.fullmatch(c) or lists_values(at, c) for at, c in enumerate(row.cells)
        )
        and 3 * len(data.fitting(row)) <= row.filled
    )


# Finding the header.

_MOST_ROWS_ABOVE = 50


class Header(NamedTuple):
    """A table's header, as found among the file's first rows.

    line: the line of the names, or None if no row names the columns.
    cells: the columns' names.
    skipped: how many of those first rows come before the data.
    dropped: the lines that were left out, as titles or subheaders.
    rows: the header's rows as they are written.
    doubtful: those of the dropped lines that may be data.
    """

    line: int | None
    cells: list[str]
    skipped: int
    dropped: list[int]
    warnings: list[str]
    rows: Sequence[Row] = ()
    doubtful: Sequence[int] = ()


def find_header(rows: list[Row], asked: int | str | None, unit: str) -> Header:
    """The header among a file's first rows. `asked` is the option `header`; `unit` names a line."""
    if not rows:
        raise InputError("empty_file", "The file has no rows of data.")
    judged = with_plain_figures(rows)
    if asked is None or asked in ("none", 0):
        index = _find_start(judged)
        is_data = _is_data(judged[index:])
        if asked is not None and not is_data:
            index, is_data = 0, True
    elif (found := next((i for i, row in enumerate(rows) if row.line == asked), None)) is None:
        raise InputError("invalid_option", f"`header`: no row starts on {unit} {asked}.")
    else:
        index, is_data = found, False
    first, dropped, warnings = rows[index], [row.line for row in rows[:index]], []
    if dropped:
        warnings.append(
            f"Left out above the table: {places(dropped, unit)}, starting "
            f"{shown(next(filter(None, rows[0].cells)))}. `header` names the header's {unit}."
        )
    if is_data:
        warnings += [no_names_warning(first.line, unit)] if asked is None else []
        return Header(None, [""] * len(first.cells), index, dropped, warnings)
    if asked is None and is_mostly_figures(first):
        warnings.append(
            "The first row is mostly numbers, but is taken as the columns' names. "
            "If it is data, set `header` to none."
        )
    below = rows[index + 1 : index + 1 + count_subheaders(judged[index:])]
    for row in below:
        dropped.append(row.line)
        cells = shown(", ".join(filter(None, row.cells)))
        warnings.append(
            f"Taken as part of the header, like a row of units: {unit} {row.line}, {cells}."
        )
    skipped, doubtful = index + 1 + len(below), []
    if len(below) == 1 and not is_plainly_header(below[0], first, Sample(judged[skipped:])):
        doubtful.append(below[0].line)
    if asked is None:
        doubtful += _earlier_table(rows[:index], first)
    names = joined_names([first, *below]) if below else first.cells
    return Header(first.line, names, skipped, dropped, warnings, [first, *below], doubtful)


def starts_with_data(rows: list[Row]) -> bool:
    return _is_data(with_plain_figures(rows))


def no_names_warning(line: int, unit: str) -> str:
    return (
        f"{unit.capitalize()} {line} looks like data, so the columns are called "
        f"column_1 and so on. If it holds their names, set `header` to {line}."
    )


def is_mostly_figures(row: Row) -> bool:
    return 2 * sum(map(is_figure, row.cells)) > row.filled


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


def _find_start(rows: list[Row]) -> int:
    """The index of the table's first row."""
    index = _count_notes(rows)
    for top, (names, parts) in enumerate(pairwise(rows[: index + 1])):
        # A survey's questions fill fewer cells than their parts, as notes would.
        if names.filled > 1 and completes(names, parts) and count_subheaders(rows[top:]):
            return top
    for top in range(max(0, index - MOST_SUBHEADERS), index):
        if are_levels(rows[top : index + 1]) and top + count_subheaders(rows[top:]) >= index:
            return top
    return _names_after_break(rows, index) or index


def _earlier_table(above: list[Row], names: Row) -> list[int]:
    """The lines above the header that are a narrower table with some of the same names."""
    known = {name.lower() for name in names.cells if name}
    for at, row in enumerate(above):
        if sum(cell.lower() in known for cell in row.cells) > 1:
            rest = [each for each in above[at + 1 :] if each.filled > 1]
            if len(rest) > MOST_SUBHEADERS or any(any(map(is_figure, r.cells)) for r in rest):
                return [each.line for each in rest]
    return []


def _names_after_break(rows: list[Row], start: int) -> int | None:
    """The index of a later, better row of names, if the row at `start` is really a note."""
    data = Sample(rows[max(start + 1, min(len(rows) // 2, _MOST_ROWS_ABOVE)) :])
    if not data.rows:
        return None
    full = max(row.filled for row in data.rows)
    for index in range(start + 1, min(len(rows) - 1, _MOST_ROWS_ABOVE)):
        above, row = rows[index - 1], rows[index]
        if 2 * above.filled > full and any(map(is_figure, above.cells)) and data.fitting(above):
            break
        is_apart = row.line > above.line + 1 or len(above.cells) < len(row.cells)
        if row.filled < full or row.cells == rows[start].cells:
            continue
        if all(2 * note.filled <= full for note in rows[:index]):
            return index if is_apart and not _is_data(rows[index:]) else None
        below = Sample(rows[index + 1 :])
        if below.fitting(row):
            break
        is_names = 0 < len(below.labels(row)) == len(below.figure_columns)
        if is_names and 2 * above.filled <= full and not count_subheaders(rows[start:]):
            return index
    return None


def _count_notes(rows: list[Row]) -> int:
    """How many rows of notes come before the header.

    Notes fill fewer cells than the header below them, but so may a header with blank names.
    """
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width] * min(width, 3), width))
    full = max(row.filled for row in rows if len(row.cells) == usual)
    widest = 0
    for index, (above, row) in enumerate(pairwise(rows[:_MOST_ROWS_ABOVE]), 1):
        widest = max(widest, above.filled)
        if widest >= full:
            break
        if row.filled <= widest or 2 * row.filled <= full:
            continue
        if widest == 1 and full > 2 and rows[0].cells[0]:
            if row.filled > 2:
                return index
        elif not any(map(is_figure, row.cells)):
            below = figure_columns(rows[index + 1 :])
            titles = any(is_word(cell) for at, cell in enumerate(row.cells) if at in below)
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
    columns = figure_columns(below)
    cells = [cell for index, cell in enumerate(first) if index in columns]
    if any(map(is_word, cells)):
        return False
    figures = list(filter(is_figure, cells))
    if not figures:
        return 2 * count_recurring(first, below) > len(first)
    return bool(count_recurring(first, below)) or not _is_series(figures)


def _is_series(figures: list[str]) -> bool:
    """Whether the figures rise steadily, as do years or wavelengths that name columns."""
    try:
        steps = [after - before for before, after in pairwise(map(float, figures))]
    except ValueError:
        return len(figures) > 2 and figures == sorted(set(figures))
    return bool(steps) and min(steps) > 0 and (set(steps) == {1} or len(steps) > 5)
