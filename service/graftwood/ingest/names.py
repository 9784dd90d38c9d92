"""Column names: matching them to a model's, suggesting near misses, and avoiding clashes."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from itertools import pairwise

from graftwood.trees.wording import shown

_COMPARED = 50


def folded(name: str) -> str:
    return name.replace("\r\n", "\n").strip().casefold()


def names_beside(own: Sequence[str], answers: Collection[str]) -> list[str]:
    """The user's column names and then the answers', which get a prefix if any would clash."""
    prefix = ""
    while {name.casefold() for name in own} & {f"{prefix}{name}".casefold() for name in answers}:
        prefix += "predicted_"
    return [*own, *(prefix + name for name in answers)]


def match_names(given: Iterable[str], wanted: Iterable[str]) -> dict[str, str]:
    """The given name for each wanted one that has one.

    Exact names come first. Of the rest, two match if they differ only in letter case or outer
    spaces, and no other name on either side is as like them.
    """
    given, wanted = dict.fromkeys(given), dict.fromkeys(wanted)
    matches = {name: name for name in wanted if name in given}
    spare = {name: folded(name) for name in given if name not in matches}
    if spare and len(matches) < len(wanted):
        alike, spare_by_key = Counter(spare.values()), {key: name for name, key in spare.items()}
        rivals = Counter(map(folded, wanted))
        for name in wanted:
            if name not in matches and alike[key := folded(name)] == rivals[key] == 1:
                matches[name] = spare_by_key[key]
    return matches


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
