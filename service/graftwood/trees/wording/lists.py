"""A long list in a short sentence."""

from collections.abc import Sequence


def listed(items: Sequence[object], most: int = 8) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
