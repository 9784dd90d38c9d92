"""How a feature's cells were written in its training file."""

from __future__ import annotations

from typing import NamedTuple

SPACES = " \t\r\n\xa0"
MISSING_TEXT = ("", "?")
# Only among numbers and dates: as text, NA may be Namibia.
MISSING_NUMBER = frozenset((*MISSING_TEXT, "na", "n/a", "#n/a", "nan", "null", "-", "#div/0!"))


class Reading(NamedTuple):
    """What must be known, beside a feature's type, to read its cells as they were in training.

    `missing` (further missing tokens) and `separator` are the file's, and so the same for every
    feature. A `decimal` of None means that only plain numbers were seen.
    """

    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    unit: str | None = None
    date_order: str | None = None

    def is_missing(self, text: str) -> bool:
        """Whether trimmed text among numbers or dates stands for no value."""
        return text in self.missing or text.lower() in MISSING_NUMBER


PLAIN = Reading()
