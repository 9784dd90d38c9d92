"""A threshold as the training file would have written it, for people to read."""

from decimal import Decimal

from graftwood.trees.reading.dates import MONTHS
from graftwood.trees.reading.iso_dates import EPOCH, MILLISECOND, format_date
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DAY, HOUR, MINUTE, format_duration, format_time
from graftwood.trees.table import Feature

_SCALES = (("B", 9), ("M", 6), ("K", 3))


def as_written(feature: Feature, value: float) -> str:
    """Nothing is rounded, so the text is the very threshold that is applied."""
    styles = feature.reading.styles
    if feature.type == "date":
        return _month(value) if "months" in styles else format_date(value)
    if feature.type == "time":
        return _time(value, "am_pm" in styles)
    if feature.type == "duration":
        return _in_minutes(value) if "minutes" in styles else format_duration(value)
    if ("brackets" in styles or "scaled" in styles) and "fractions" not in styles:
        return _money(value, feature.reading)
    return str(float(value)).removesuffix(".0")


def _month(value: float) -> str:
    moment = EPOCH + int(value) * MILLISECOND
    if value % DAY or moment.day != 1:
        return format_date(value)
    return f"{MONTHS[moment.month - 1].capitalize()}-{moment.year}"


def _time(value: float, am_pm: bool) -> str:
    clock, half = format_time(value), ""
    if am_pm and value < DAY:
        clock = format_duration((value - HOUR) % (12 * HOUR) + HOUR)  # the hours run from 1 to 12
        half = " AM" if value < 12 * HOUR else " PM"
    return (clock if value % MINUTE else clock.removesuffix(":00")) + half


def _in_minutes(value: float) -> str:
    seconds = format_duration(abs(value) % MINUTE).removeprefix("0:00")
    return f"{'-' if value < 0 else ''}{int(abs(value) // MINUTE)}{seconds}"


def _money(value: float, reading: Reading) -> str:
    amount, suffix = Decimal(repr(abs(float(value)))).normalize(), ""
    for letter, power in _SCALES if "scaled" in reading.styles else ():
        if amount >= 10**power:
            amount, suffix = amount.scaleb(-power), letter
            break
    text = f"{amount:f}"
    if reading.unit not in (None, "%") and not suffix and len(text.partition(".")[2]) == 1:
        text += "0"  # cents come in twos
    text = text.replace(".", reading.decimal or ".") + suffix
    text = f"{text}%" if reading.unit == "%" else f"{reading.unit or ''}{text}"
    if value >= 0:
        return text
    return f"({text})" if "brackets" in reading.styles else f"-{text}"
