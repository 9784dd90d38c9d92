"""Phrases that the refusals and warnings of this package share."""

from collections.abc import Iterable
from difflib import get_close_matches

_SHOWN = 60


def shown(value: object) -> str:
    """A user's name or cell, quoted and cut short."""
    text = repr(value)
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or nothing if none is near."""
    spellings = {known.casefold(): known for known in names}
    nearest = get_close_matches(name[:200].strip().casefold(), spellings, n=1)
    return f" Did you mean {shown(spellings[nearest[0]])}?" if nearest else ""
