"""How a feature's cells were written in its training file."""

from __future__ import annotations

import math
from typing import NamedTuple

SPACES = " \t\r\n\xa0"
MISSING_TEXT = ("", "?")
# Only among numbers and dates: as text, NA may be Namibia.
MISSING_NUMBER = frozenset((*MISSING_TEXT, "na", "n/a", "#n/a", "nan", "null", "-", "#div/0!"))
MISSING_WORDS = frozenset((
    ".", "..", "...", "--", "---", "\u2013", "\u2014", "<na>", "n.a.", "n.a", "nat", "(blank)",
    "unknown", "unk", "not known", "don't know", "dk", "missing", "undefined", "tbd", "tba", "tbc",
    "refused", "declined", "prefer not to say", "no answer", "no response", "no data", "withheld",
    "undisclosed", "not available", "not applicable", "not reported", "not recorded", "not stated",
    "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!",
    "inf", "-inf", "+inf", "infinity", "-infinity", "+infinity", "\\n", "._",
    *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),
))  # fmt: skip
"""These plainly mean missing too, in a column that has the style `missing_words`.

The last are a ratio with nothing to divide by, a database dump's null, and the missing values of
SAS and Stata.
"""


class Reading(NamedTuple):
    """What must be known, beside a feature's type, to read its cells as they were in training.

    `missing` (further missing tokens) and `separator` are the file's, and so the same for every
    feature. A `decimal` of None means that only plain numbers were seen. `styles` name further ways
    of writing that the column had. With `unreadable` as "missing", so is any text that fits none.
    `first_year` starts the hundred years in which a year of two digits lies.
    """

    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    unit: str | None = None
    date_order: str | None = None
    styles: tuple[str, ...] = ()
    unreadable: str | None = None
    first_year: int | None = None

    def with_styles(self, *styles: str) -> Reading:
        return self._replace(styles=tuple(sorted({*self.styles, *styles})))

    def is_missing(self, text: str) -> bool:
        """Whether trimmed text among numbers or dates stands for no value."""
        if text in self.missing or text.lower() in MISSING_NUMBER:
            return True
        return "missing_words" in self.styles and text.lower() in MISSING_WORDS

    def unreadable_text(self, fault: str) -> float:
        """The cell for text that cannot be read: missing if that was asked for, else a refusal."""
        if self.unreadable == "missing":
            return math.nan
        raise ValueError(fault)

    def not_text(self, value: object, fault: str) -> float:
        """The cell for another value where text is due: missing if it says so, else a refusal."""
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
        if value is None or (is_number and str(value).removesuffix(".0") in ("nan", *self.missing)):
            return math.nan
        raise ValueError(fault)


PLAIN = Reading()
