"""The one rule for what a row's id is, so that a prediction, its outcome and a lookup agree."""

import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Integral
from uuid import UUID

from graftwood.errors import InputError
from graftwood.trees.reading.record import MISSING_TEXT

MAX_ID = 200
EXACT_BELOW = 2**53
"""From here on, one float stands for several whole numbers."""
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]{0,15})\.0")
"""How pandas and its like write a whole number in a column that has a gap."""


def id_text(cell: object) -> str | None:
    """A cell as an id, or None if missing. 7, 7.0 and "7.0" are one id, and "007" is another.

    Raises InputError if it cannot be an id. The caller adds the place.
    """
    text = cell.strip() if isinstance(cell, str) else _written(cell)
    if len(text) > MAX_ID:
        raise _refusal(f"An id may have at most {MAX_ID} characters, and this has {len(text):,}.")
    if not text.isprintable() and UNSTORABLE.search(text):
        raise _refusal("An id cannot hold a NUL character or half of a surrogate pair.")
    if WHOLE_FLOAT.fullmatch(text) and abs(float(text)) < EXACT_BELOW:
        return text.removesuffix(".0")
    return None if text in MISSING_TEXT else text


def _written(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, int | Integral | UUID):
        return str(cell)
    if isinstance(cell, float):
        return _written_float(float(cell))
    if isinstance(cell, Decimal) and cell.is_finite():
        return str(int(cell)) if cell == int(cell) else f"{cell:f}".rstrip("0")
    if isinstance(cell, datetime) and cell.timetz() == time():
        return cell.date().isoformat()
    if isinstance(cell, date | time):
        return cell.isoformat()
    raise _refusal("An id must be text or a number.")


def _written_float(number: float) -> str:
    if math.isnan(number):
        return ""
    if abs(number) >= EXACT_BELOW:
        raise _refusal(f"The id {number!r} is too large to be exact as a number. Send it as text.")
    return str(int(number)) if number.is_integer() else repr(number)


def _refusal(detail: str) -> InputError:
    return InputError("invalid_id", detail)
