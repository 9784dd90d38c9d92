"""Rows under the names that belong to the header: units, a survey's answers, types and roles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from graftwood.ingest.layout.rows import Row, Sample, is_code, is_figure, is_word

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
# Orange's two rows.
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
    """Whether a row that is unlike the data is worded or laid out as no rare row of data is."""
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
    # Under a box to tick, the part's name is also the column's only value.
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
