"""Numbers as people write them: plain, or with a decimal comma, thousands marks or a unit."""

from __future__ import annotations

import math
import re

from graftwood.trees.reading.record import PLAIN, SPACES, Reading

MARKS = (".", ",")
UNITS = (
    "%", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "₱", "₦", "₴", "฿", "円", "元", "원",
    "US$", "A$", "AU$", "C$", "CA$", "HK$", "MX$", "NZ$", "R$", "S$", "kr", "kr.", "zł", "Kč", "Ft",
    "AED", "ARS", "AUD", "BGN", "BRL", "CAD", "CHF", "CLP", "CNY", "COP", "CZK", "DKK", "EGP",
    "EUR", "GBP", "HKD", "HUF", "IDR", "ILS", "INR", "ISK", "JPY", "KES", "KRW", "MXN", "MYR",
    "NGN", "NOK", "NZD", "PHP", "PKR", "PLN", "RON", "RUB", "SAR", "SEK", "SGD", "THB", "TRY",
    "TWD", "UAH", "USD", "VND", "ZAR",
)  # fmt: skip
"""The percent sign and the currencies. One of them may stand before or after a column's numbers."""
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
NEGATIVE = r"^\(\s*([^()]*?)\s*\)$|^([^-]*[0-9])-$"
"""The style `brackets`: accountants write -7.30 as (7.30) or 7.30-."""
SCALES = {"[kK]": "e3", "(?:[mM]|MM|[mM]n)": "e6", "(?:[bB]|[bB]n)": "e9"}
"""The style `scaled`: each letter that may follow a number, and its exponent."""


def thousands_pattern(mark: str) -> str:
    """What may stand between groups of three digits, given the decimal mark."""
    other = "," if mark == "." else "."
    return f"[{other} '\u2019\xa0\u202f]"


def number_pattern(mark: str) -> str:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{thousands_pattern(mark)}[0-9]{{3}})+)"
    return rf"[+-]?{whole}(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"


_WITH_MARK = {
    mark: (re.compile(number_pattern(mark)), re.compile(thousands_pattern(mark))) for mark in MARKS
}


def plain_number(text: str) -> float | None:
    return float(text) if PLAIN_NUMBER.fullmatch(text) else None


def marked_number(text: str, mark: str) -> float | None:
    """The number that the text is with this decimal mark, if it is one."""
    number, thousands = _WITH_MARK[mark]
    if not number.fullmatch(text):
        return None
    return plain_number(thousands.sub("", text).replace(",", "."))


def shifted(number: float, places: int) -> float:
    """The number with its decimal point moved right. Multiplying would make 0.07 miss 7."""
    digits, _, exponent = repr(number).partition("e")
    return float(f"{digits}e{int(exponent or 0) + places}") if math.isfinite(number) else number


class NumberRule:
    """Reads a numeric feature. A number is that number, unless it is a missing token.

    Text such as 1.200 may mean one thing plainly and another in the training file. It has the
    plain meaning unless `as_in_file` is set. 19% is 19, or 0.19 in the style `fractions`. A feature
    that is `zero_one` takes false and true for 0 and 1.
    """

    def __init__(
        self, reading: Reading = PLAIN, as_in_file: bool = False, zero_one: bool = False
    ) -> None:
        self.reading, self.as_in_file = reading, as_in_file
        self._booleans = {"false": 0.0, "true": 1.0} if zero_one else {}
        tokens = (self.in_file(token) for token in reading.missing)
        self.missing_numbers = sorted({n for n in tokens if n is not None and math.isfinite(n)})

    def __call__(self, value: object) -> float:
        if value is None:
            return math.nan
        if self._booleans and isinstance(value, (bool, str)):
            value = self._booleans.get(str(value).strip(SPACES).lower(), value)
        if isinstance(value, str):
            text = value.strip(SPACES)
            if self.reading.is_missing(text):
                return math.nan
            plain = None if self.as_in_file else plain_number(text)
            value = self.in_file(text) if plain is None else plain
            if value is None:
                return self.reading.unreadable_text("is not a number")
        if isinstance(value, bool) or not isinstance(value, (int, float)):
            raise ValueError("is not a number")
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isinf(number):
            if self.reading.is_missing(str(value)):
                return math.nan
            return self.reading.unreadable_text("is not a finite number")
        return math.nan if number in self.missing_numbers else number

    def in_file(self, text: str) -> float | None:
        """The number that trimmed text would be in the training file, or else plainly."""
        bare, mark = text.replace("\u2212", "-", 1), self.reading.decimal
        if self.reading.unit:
            before, _, after = bare.partition(self.reading.unit)
            bare = before.rstrip() + after.lstrip()
        if "brackets" in self.reading.styles:
            bare = re.sub(NEGATIVE, r"-\1\2", bare)
        for letters, exponent in SCALES.items() if "scaled" in self.reading.styles else ():
            bare = re.sub(rf"([0-9]) ?{letters}$", rf"\g<1>{exponent}", bare)
        number = marked_number(bare, mark) if mark else None
        number = plain_number(bare) if number is None else number
        is_fraction = "fractions" in self.reading.styles and "%" in text
        return shifted(number, -2) if number and is_fraction else number
