"""Parsing a column of dates, times of day or durations, and detecting how it writes them.

For dates that means the order of day, month and year, the century of two-digit years, and serials,
which are a spreadsheet's day numbers.
"""

import re
from datetime import UTC, datetime

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.attempt import (
    STRAY_SHARE,
    Attempt,
    TypedColumn,
    any_of,
    count_like,
    has_many_values,
    may_hold,
)
from graftwood.ingest.types.convert import DATE, Place, plain_numbers, try_rule
from graftwood.trees.reading.dates import (
    DATE_FORMS,
    DATE_ORDERS,
    EITHER_ORDER,
    FIRST_YEAR,
    MONTH_FORMS,
    MONTHS,
    SERIAL,
    DateRule,
)
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.record import PLAIN, Reading
from graftwood.trees.reading.times import DurationRule, TimeRule, format_duration
from graftwood.trees.wording import shown

# Dates.

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d.*)?"
_DAY = f"{_ISO}|{any_of(DATE_FORMS)}"
_MONTH = any_of(MONTH_FORMS)
_ISO_MONTH = r"^\d{4}[/-]\d\d$"
_FEWEST_AMONG_SERIALS = 0.05
"""With a smaller share of dates, five-digit numbers are likelier to be amounts."""
_FEWEST_VALID = 0.9
_MARGIN_YEARS = 15
"""How many years before or after the training dates a new date must still be read right."""


def try_dates(
    known: pl.Series, asked: str | None, order: str | None, place: Place, day_offset: int
) -> Attempt | None:
    """Try the column as dates, if the user asked for that or most of its cells look like dates."""
    if asked not in (None, "date") or not (asked or may_hold(known, _DAY, _MONTH)):
        return None
    days, months, serials = (count_like(known, form) for form in (_DAY, _MONTH, SERIAL.pattern))
    days -= 0 if asked else _count_lookalikes(known)
    if known.str.contains(_ISO_MONTH).sum() > months:
        months = 0  # 2011-12 beside 2012-13 is a season
    serials = serials if asked or days >= _FEWEST_AMONG_SERIALS * known.count() else 0
    if not asked and days + months + serials < STRAY_SHARE * known.count():
        return None
    order = _settle_order(known, order, place)
    styles = [style for style, count in (("months", months), ("serials", serials)) if count]
    reading = Reading(date_order=order).with_styles(*styles)
    rule = DateRule(_with_century(known, reading, place.column))
    cells = try_rule(usual_serials(known, day_offset), rule).cast(pl.Int64).cast(DATE)
    typed = TypedColumn("date", cells, date_order=order, reading=rule.reading)
    for form, count in ((_MONTH, months), (SERIAL.pattern, serials)):
        if count:
            found = known.str.contains(f"(?i)^(?:{form})$") & cells.is_not_null()
            for at in found.arg_true().head(1):
                read = format_date(cells.to_physical()[at])
                typed.notes.append(f"cells such as {shown(known[at])} are read as {read}")
    if start := rule.reading.first_year:
        typed.notes.append(f"a year of two digits is read as one from {start} to {start + 99}")
    return Attempt(typed, rule, is_sure=bool(asked or days) or has_many_values(cells))


def may_be_serials(numbers: pl.Series, name: str) -> bool:
    """Whether a column is named for dates, and holds day numbers from the years 1954 to 2064."""
    is_named = re.search(r"(?i)date|day|ed$|(?:^|[\W_])(?:on|at|dob)$", name)
    return bool(is_named and numbers.count() and numbers.is_between(20_000, 60_000).all())


def usual_serials(text: pl.Series, day_offset: int) -> pl.Series:
    """Shift the day numbers of a workbook that counts from 1904 to the usual start in 1900."""
    if not day_offset:
        return text
    is_serial = text.str.contains(f"^{SERIAL.pattern}$").fill_null(False)
    return (plain_numbers(text) + day_offset).cast(pl.String).zip_with(is_serial, text)


def own_order(text: pl.Series) -> str | None:
    """The date order that most cells show by a number above 12, or None if no cell shows one."""
    one, two, last = _parts(text)
    # One typo, such as 32/01/24, must not change the whole column's order.
    if _fits_year_first(one, two, last) and one.is_between(1, 31).sum() < STRAY_SHARE * one.count():
        return "year_first"
    day_first, month_first = (one > 12).sum(), (two > 12).sum()
    if not day_first and not month_first:
        return None
    return "day_first" if day_first >= month_first else "month_first"


def may_start_with_year(text: pl.Series) -> bool:
    """Whether the dates are like 22/01/28, with a first number that varies less than the last."""
    one, two, last = _parts(text)
    may_be_years = (
        _fits_year_first(one, two, last) and one.is_between(1, _this_year() % 100 + 1).all()
    )
    return may_be_years and one.n_unique() < last.n_unique()


def _settle_order(text: pl.Series, asked: str | None, place: Place) -> str | None:
    one, two, last = _parts(text)
    if asked == "year_first":
        if (last < 100).any():
            return asked
        asked = None
    if not (one != two).any():
        return None
    if not asked and may_start_with_year(text):
        raise _ambiguous(text, one.is_not_null(), place, "the year", "year_first, day_first")
    if order := asked or own_order(text):
        return order
    raise _ambiguous(text, one != two, place, "the day or the month", "day_first")


def _ambiguous(
    text: pl.Series, doubtful: pl.Series, place: Place, start: str, orders: str
) -> InputError:
    at = doubtful.arg_true()[0]
    return InputError(
        "ambiguous_date",
        f"{place.row(at)}, column {shown(place.column)}: nothing in the column says whether "
        f"{shown(text[at])} starts with {start}. Set `date_order` to {orders} or month_first.",
    )


def _parts(text: pl.Series) -> list[pl.Series]:
    """The three numbers of each date that may be in any order."""
    parts = text.str.extract_groups(rf"^(?:[A-Za-z]+\.?,? )?{EITHER_ORDER}").struct.unnest()
    return [part.cast(pl.Int16, strict=False) for part in parts]


def _fits_year_first(one: pl.Series, two: pl.Series, last: pl.Series) -> bool:
    return bool(one.count() and two.is_between(1, 12).all() and last.is_between(1, 31).all())


def _count_lookalikes(text: pl.Series) -> int:
    """Count the cells such as 1.4.10 or 20-45-67, if they seem to be codes and not dates."""
    short = text.filter(text.str.contains(r"^\d\d?[.-]\d\d?[.-]\d\d$"))
    if short.is_empty():
        return 0
    fitting = max(try_rule(short, DateRule(Reading(date_order=o))).count() for o in DATE_ORDERS)
    is_padded = (short.str.len_bytes() == len("01.02.24")).all()
    varies_as_days = max(part.n_unique() for part in _parts(short)[:2]) > len(MONTHS)
    return (
        0 if fitting >= _FEWEST_VALID * len(short) and (is_padded or varies_as_days) else len(short)
    )


def _with_century(text: pl.Series, reading: Reading, name: str) -> Reading:
    """The reading with a 100-year window chosen so that two-digit years stay in order."""
    short = text.filter(~text.str.contains(r"^\d{4}|[^\d.+-]\d{4}|[.-]\d{4}(?:$|[ T,])"))
    years = try_rule(short, DateRule(reading)).cast(pl.Int64).cast(DATE).dt.year().drop_nulls()
    if years.is_empty():
        return reading
    return reading._replace(first_year=_first_year(*_likeliest_years(set(years.unique()), name)))


def _likeliest_years(years: set[int], name: str) -> tuple[int, int]:
    """The likeliest first and last year of two-digit years: close together, and near today."""
    now, is_birth = _this_year(), re.search(r"(?i)birth|born|dob", name)

    def span(first: int) -> tuple[int, int]:
        return first, max(first + (year - first) % 100 for year in years)

    def cost(ends: tuple[int, int]) -> int:
        first, last = ends
        ahead = (last - now) * (1000 if is_birth else 2)
        return 2 * (last - first) + max(ahead, now - last)

    return min((span(start + year % 100) for year in years for start in (1900, 2000)), key=cost)


def _first_year(first: int, last: int) -> int | None:
    """The start of a 100-year window around these years, or None if the default one will do."""
    if (
        last - first > 99
        or FIRST_YEAR + _MARGIN_YEARS <= first <= last < FIRST_YEAR + 100 - _MARGIN_YEARS
    ):
        return None
    return first - (99 - last + first) // 2


def _this_year() -> int:
    return datetime.now(UTC).year


# Times of day and durations.

_TWO_PARTS, _THREE_PARTS = r"-?\d+:\d\d(?:\.\d+)?", r"-?\d+:\d\d:\d\d(?:\.\d+)?"
_AM_PM = r"\d[\d:. ]*[ap]\.?m\.?"
# Not 5m or 30s alone, which may be metres, millions or a decade of life.
_IN_WORDS = r"-?PT?\d.*[DHMS]|-?\d.*(?:days?|hours?|hrs?|min|sec).*|-?\d[\d.]* ?(?:h|[dhm],? ?\d.*)"


def try_times(known: pl.Series, asked: str | None) -> Attempt | None:
    """Try the column as times of day or durations, if asked to or if most of its cells parse."""
    if asked:
        return _attempt(known, asked, True) if asked in ("time", "duration") else None
    if not may_hold(known, _TWO_PARTS, _THREE_PARTS, _AM_PM, _IN_WORDS):
        return None
    times, durations = (_attempt(known, kind, False) for kind in ("time", "duration"))
    best = max(times, durations, key=lambda attempt: attempt.typed.cells.count())
    if durations.typed.cells.count() == times.typed.cells.count() and _passes_an_hour(known):
        best = durations
    return best if best.typed.cells.count() >= STRAY_SHARE * known.count() else None


def _attempt(known: pl.Series, kind: str, asked: bool) -> Attempt:
    if kind == "time":
        rule = TimeRule(PLAIN.with_styles("am_pm") if count_like(known, _AM_PM) else PLAIN)
        typed = TypedColumn("time", try_rule(known, rule), reading=rule.reading)
    else:
        short = known.filter(known.str.contains(f"^{_TWO_PARTS}$"))
        is_short = len(short) and not count_like(known, _THREE_PARTS)
        rule = DurationRule(PLAIN.with_styles("minutes") if is_short else PLAIN)
        typed = TypedColumn("duration", try_rule(known, rule), reading=rule.reading)
        for text, cell in zip(short[:1], try_rule(short[:1], rule).drop_nulls(), strict=False):
            note = f"{shown(text)} is read as minutes and seconds, {format_duration(cell)}"
            typed.notes.append(note)
    return Attempt(typed, rule, is_sure=asked or has_many_values(typed.cells))


def _passes_an_hour(known: pl.Series) -> bool:
    """Whether the cells are like 19:45 and 1:02:33, where only the long ones give their hours."""
    long = count_like(known, _THREE_PARTS)
    return 0 < long == count_like(known, r"[1-9]:\d\d:\d\d.*") and count_like(known, _TWO_PARTS) > 0
