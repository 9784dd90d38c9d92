"""A text column's values."""

import re
from collections import defaultdict

import polars as pl

from graftwood.ingest.types.rules import in_order
from graftwood.ingest.wording import counted, shown
from graftwood.trees.reading.categories import likeness
from graftwood.trees.reading.numbers import plain_number

_LETTERED_CODE = re.compile(r"[A-Za-z]{1,3}-?[0-9][0-9.]*")


def are_codes(values: list[str]) -> bool:
    """Whether a number's last zeros tell values apart: 3.10 beside 3.1, or 410.10 beside V58.6."""
    numbers = {value: number for value in values if (number := plain_number(value)) is not None}
    fractions = [number for number in numbers.values() if not number.is_integer()]
    if len(set(fractions)) < len(fractions):
        return True
    # Beside a code with a point, even 250.0 is not 250.
    lettered = any("." in value and _LETTERED_CODE.fullmatch(value) for value in values)
    return bool(numbers) and (
        lettered or (bool(fractions) and any(map(_LETTERED_CODE.fullmatch, values)))
    )


def categories(text: pl.Series, merge: bool) -> tuple[pl.Series, str | None]:
    """An Enum, and what was merged. Spellings of one value become the commonest of them."""
    values, note = text.drop_nulls().unique().to_list(), None
    alike = defaultdict(list)
    has_codes = merge and are_codes(values)
    for value in values if merge else ():
        key = likeness(value)
        alike[value if has_codes and isinstance(key, float) else key].append(value)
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
