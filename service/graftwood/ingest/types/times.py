"""A column of times of day, or of durations."""

import polars as pl

from graftwood.ingest.types.attempt import (
    STRAY_SHARE,
    Attempt,
    Typed,
    count_like,
    has_many_values,
    may_hold,
)
from graftwood.ingest.types.convert import try_rule
from graftwood.ingest.wording import shown
from graftwood.trees.reading.record import PLAIN
from graftwood.trees.reading.times import DurationRule, TimeRule, format_duration

_TWO_PARTS, _THREE_PARTS = r"-?\d+:\d\d(?:\.\d+)?", r"-?\d+:\d\d:\d\d(?:\.\d+)?"
_AM_PM = r"\d[\d:. ]*[ap]\.?m\.?"
# Not 5m or 30s alone, which may be metres, millions or a decade of life.
_IN_WORDS = r"-?PT?\d.*[DHMS]|-?\d.*(?:days?|hours?|hrs?|min|sec).*|-?\d[\d.]* ?(?:h|[dhm],? ?\d.*)"


def try_times(known: pl.Series, asked: str | None) -> Attempt | None:
    """The column as times of day or durations, if it is asked to be or mostly is."""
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
        typed = Typed("time", try_rule(known, rule), reading=rule.reading)
    else:
        short = known.filter(known.str.contains(f"^{_TWO_PARTS}$"))
        is_short = len(short) and not count_like(known, _THREE_PARTS)
        rule = DurationRule(PLAIN.with_styles("minutes") if is_short else PLAIN)
        typed = Typed("duration", try_rule(known, rule), reading=rule.reading)
        for text, cell in zip(short[:1], try_rule(short[:1], rule).drop_nulls(), strict=False):
            note = f"{shown(text)} is read as minutes and seconds, {format_duration(cell)}"
            typed.notes.append(note)
    return Attempt(typed, rule, is_sure=asked or has_many_values(typed.cells))


def _passes_an_hour(known: pl.Series) -> bool:
    """Whether the cells are like 19:45 and 1:02:33, where only the long ones give their hours."""
    long = count_like(known, _THREE_PARTS)
    return 0 < long == count_like(known, r"[1-9]:\d\d:\d\d.*") and count_like(known, _TWO_PARTS) > 0
