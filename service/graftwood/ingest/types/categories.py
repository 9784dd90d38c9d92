"""A text column's values."""

from collections import defaultdict

import polars as pl

from graftwood.ingest.types.rules import in_order
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import likeness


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
