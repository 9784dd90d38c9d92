"""A text column's values, and the columns that only name their rows."""

import re
from collections import defaultdict

import polars as pl

from graftwood.ingest.types.rules import in_order
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import likeness

FEWEST_ROWS = 10
"""In fewer rows, any column may be all distinct."""
_NEARLY_ALL = 0.9
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|index|row))|.*[a-z](?:Id|ID)")


def categories(text: pl.Series, merge: bool) -> tuple[pl.Series, str | None]:
    """An Enum, and what was merged. Spellings of one value become the commonest of them."""
    values, note = text.drop_nulls().unique().to_list(), None
    alike = defaultdict(list)
    for value in values if merge else ():
        alike[likeness(value)].append(value)
    if len(alike) < len(values) and merge:
        counts = dict(text.drop_nulls().value_counts().iter_rows())
        chosen = {
            value: min(group, key=lambda spelling: (-counts[spelling], spelling))
            for group in alike.values()
            for value in group
        }
        others = sorted(value for value in values if chosen[value] != value)
        text, values = text.replace(chosen), list(set(chosen.values()))
        note = (
            f"merged {counted(len(others), 'spelling')}, such as {shown(others[0])} into "
            f"{shown(chosen[others[0]])}. Set `keep_spellings` to keep them apart"
        )
    return text.cast(pl.Enum(in_order(values))), note


def is_identifier(distinct: int, known: int) -> bool:
    return known >= FEWEST_ROWS and distinct >= _NEARLY_ALL * known


def is_counter(numbers: pl.Series, name: str) -> bool:
    """Counting rows from 0 or 1, or all different and whole under a name such as `id`."""
    if len(numbers) < FEWEST_ROWS or numbers.null_count():
        return False
    if numbers[0] in (0, 1) and numbers[-1] == numbers[0] + len(numbers) - 1:
        return bool((numbers.diff().drop_nulls() == 1).all())
    named = _ID_NAME.fullmatch(name) is not None
    return named and bool((numbers == numbers.floor()).all()) and numbers.n_unique() == len(numbers)
