"""Phrases that the refusals and warnings of this package share."""

import heapq
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import pairwise

_SHOWN = 60
_COMPARED = 50


def shown(value: object) -> str:
    """A user's name or cell, quoted and cut short."""
    text = repr(value)
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or nothing if none is near."""
    spellings = {known.casefold(): known for known in names}
    wanted = name[:200].strip().casefold()
    nearest = get_close_matches(wanted, _likeliest(wanted, list(spellings)), n=1)
    return f" Did you mean {shown(spellings[nearest[0]])}?" if nearest else ""


def _likeliest(name: str, names: list[str]) -> list[str]:
    """The few that share most pairs of letters with `name`, since a full comparison is slow."""
    if len(names) <= _COMPARED:
        return names
    shared = set(pairwise(f" {name} ")).intersection
    return heapq.nlargest(
        _COMPARED,
        names,
        lambda known: len(shared(pairwise(f" {known} "))) / len(name + known + " "),
    )
