"""Matching a file's or a request's column names to a model's."""

from collections import Counter
from collections.abc import Iterable


def folded(name: str) -> str:
    return name.replace("\r\n", "\n").strip().casefold()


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
