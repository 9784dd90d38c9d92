"""Counting where a replayed version answers otherwise than another, and which was right."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from graftwood.trees.evaluation.paired import PairedTest, paired_counts

MOST_MOVES = 50
MOST_SAMPLES = 5


class Verdict(NamedTuple):
    """What one entry is counted by. "To" is the replayed answer, and "from" its rival."""

    version: int  # that logged the entry
    from_class: str
    to_class: str
    has_outcome: bool
    from_right: bool
    to_right: bool
    from_learned: bool
    to_learned: bool


class Paired(PairedTest):
    from_accuracy: float
    to_accuracy: float


Move = TypedDict(
    "Move",
    {
        "from": str,
        "to": str,
        "rows": int,
        "rows_with_outcome": int,
        "from_right": int,
        "to_right": int,
        "ids": list[str],
    },
)
"""The rows whose class changes in one way, and a few of their ids."""


class AgainstVersion(TypedDict):
    """The replay, against the answers that one version logged."""

    version: int
    rows: int
    changed: int
    paired: Paired | None


VerdictCounts = list[tuple[Verdict, int]]


class Verdicts:
    """A replay's verdicts, counted. Its memory grows with versions and classes, not entries."""

    def __init__(self) -> None:
        self._counts: Counter[Verdict] = Counter()
        self._samples: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, verdict: Verdict, row_id: str | None) -> None:
        self._counts[verdict] += 1
        if verdict.from_class != verdict.to_class and row_id is not None:
            ids = self._samples[verdict.from_class, verdict.to_class]
            if len(ids) < MOST_SAMPLES and row_id not in ids:
                ids.append(row_id)

    @property
    def rows(self) -> int:
        return self._counts.total()

    @property
    def changed(self) -> int:
        return _changed(self._counts.items())

    @property
    def learned(self) -> int:
        return sum(rows for verdict, rows in self._counts.items() if verdict.to_learned)

    def paired(self) -> Paired | None:
        return _paired(self._counts.items())

    def paired_unseen(self, by_from: bool, by_to: bool) -> Paired | None:
        """Without the rows that these sides learned from."""
        return _paired(
            (verdict, rows)
            for verdict, rows in self._counts.items()
            if not ((by_from and verdict.from_learned) or (by_to and verdict.to_learned))
        )

    def moves(self) -> list[Move]:
        """The commonest changes of class, the one with most rows first."""
        groups: defaultdict[tuple[str, str], VerdictCounts] = defaultdict(list)
        for verdict, rows in self._counts.items():
            if verdict.from_class != verdict.to_class:
                groups[verdict.from_class, verdict.to_class].append((verdict, rows))
        moves: list[Move] = [
            {
                "from": old,
                "to": new,
                "rows": sum(rows for _, rows in counts),
                "rows_with_outcome": sum(rows for each, rows in counts if each.has_outcome),
                "from_right": sum(rows for each, rows in counts if each.from_right),
                "to_right": sum(rows for each, rows in counts if each.to_right),
                "ids": self._samples[old, new],
            }
            for (old, new), counts in sorted(groups.items())
        ]
        return sorted(moves, key=lambda move: -move["rows"])[:MOST_MOVES]

    def by_version(self) -> list[AgainstVersion]:
        """Newest first."""
        groups: defaultdict[int, VerdictCounts] = defaultdict(list)
        for verdict, rows in self._counts.items():
            groups[verdict.version].append((verdict, rows))
        return [
            {
                "version": version,
                "rows": sum(rows for _, rows in counts),
                "changed": _changed(counts),
                "paired": _paired(counts),
            }
            for version, counts in sorted(groups.items(), reverse=True)
        ]


def _changed(counts: Iterable[tuple[Verdict, int]]) -> int:
    return sum(rows for verdict, rows in counts if verdict.from_class != verdict.to_class)


def _paired(counts: Iterable[tuple[Verdict, int]]) -> Paired | None:
    right: Counter[tuple[bool, bool]] = Counter()
    for verdict, rows in counts:
        if verdict.has_outcome:
            right[verdict.from_right, verdict.to_right] += rows
    if not (rows := right.total()):
        return None
    both, only_from, only_to = right[True, True], right[True, False], right[False, True]
    return {
        **paired_counts(rows, both, only_from, only_to),
        "from_accuracy": (both + only_from) / rows,
        "to_accuracy": (both + only_to) / rows,
    }
