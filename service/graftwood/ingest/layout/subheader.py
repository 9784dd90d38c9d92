"""Rows under the names that belong to the header: units, a survey's answers, types and roles."""

import re
from collections import Counter
from itertools import pairwise

from graftwood.ingest.layout.rows import Row, Sample, is_word

_MOST_SUBHEADERS = 4
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")
_UNIT_SIGN = re.compile(r"[$€£¥%]|°[CF]?")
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
    for index in range(1, min(_MOST_SUBHEADERS + 1, end - 1)):
        row, data = rows[index], Sample(rows[index + 1 : end])
        are_roles = count and all(map(_ROLES.fullmatch, filter(None, row.cells)))
        if are_roles and (row.filled < len(names.cells) or not data.fitting(row)):
            return count + 1
        if not (_are_types(row, data) or _describes_columns(row, names, data)):
            break
        count += 1
    return count


def completes(names: Row, row: Row) -> bool:
    """Whether each row fills the other's gaps, as a survey's questions and their parts do."""
    pairs = [(names.cell(at), row.cell(at)) for at in range(max(names.extent, row.extent))]
    has_parts = any(name and not after for (name, _), (after, _) in pairwise(pairs))
    return has_parts and all(map(any, pairs)) and row.filled < len(pairs)


def joined_names(names: Row, parts: Row) -> list[str]:
    """The names, with `question: part` for each column of a question that spans several."""
    questions: list[str] = []
    for at, name in enumerate(names.cells):
        questions.append(name or (questions[-1] if questions and parts.cell(at) else ""))
    spans, joined = Counter(questions), []
    for at, question in enumerate(questions):
        part = "" if _SURVEY_WORD.fullmatch(parts.cell(at)) else parts.cell(at)
        is_part = part and (spans[question] > 1 or not question)
        joined.append(": ".join(filter(None, (question, part))) if is_part else question)
    return joined


def _describes_columns(row: Row, names: Row, data: Sample) -> bool:
    """No cell may be like the data. Even so it may be a rare row, so a sign of a header is due."""
    # Under a box to tick, the part's name is also the column's only value.
    fitting = (at for at in data.fitting(row) if set(data.column(at)) - {"", row.cells[at]})
    if next(fitting, None) is not None:
        return False
    words = {at: cell for at, cell in enumerate(row.cells) if is_word(cell)}
    new = {at: cell for at, cell in words.items() if not data.fits(at, cell)}
    labels = {at: cell for at, cell in data.labels(row).items() if at in new}
    surprises = [cell for at, cell in new.items() if data.is_category(at)]
    lacks_key = not row.cells[0] and 0 in data.figure_columns and all(data.column(0))
    if not any(cell.strip("-") for cell in row.cells):  # a dash says that there is no unit
        return not any("-" in each.cells for each in data.rows)
    return bool(new) and (
        (all(map(_BRACKETED.fullmatch, words.values())) and bool(data.figure_columns))
        or any(map(_SURVEY_WORD.fullmatch, new.values()))
        or any(map(_UNIT_SIGN.fullmatch, labels.values()))
        or completes(names, row)
        or len(set(labels.values())) > 1
        or (bool(labels) and (len(labels) == row.filled or len(surprises) > 1))
        or (lacks_key and len(set(surprises)) < len(surprises) and _is_unheard_of(surprises, data))
    )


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
