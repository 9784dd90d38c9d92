"""Finding, a batch at a time, the logged rows that a version learned from."""

from collections.abc import Sequence

import numpy as np

from graftwood.trees.table import Flags, Table
from graftwood.versions.held_out.overlap import Hashes, case_hashes, shared_hashes

MOST_JUDGED = 500_000
"""Of more cases than this, an even sample decides whether chance explains the shared ones."""


class LearnedRows:
    """Knows a version's training cases, `tables`. At most `expected` cases are asked about."""

    def __init__(self, tables: Sequence[Table], expected: int) -> None:
        self._learned = [case_hashes(table) for table in tables]
        self._sorted = np.unique(np.concatenate(self._learned))
        self._stride = expected // MOST_JUDGED + 1
        self._cases = 0
        self._sample: list[Hashes] = []

    def among(self, cases: Table) -> Flags:
        """Which cases equal a learned one, in every feature and the class."""
        hashes = case_hashes(cases)
        self._sample.append(hashes[-self._cases % self._stride :: self._stride].copy())
        self._cases += len(hashes)
        places = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        found: Flags = self._sorted[places] == hashes
        return found

    def are_beyond_chance(self) -> bool:
        """Whether more cases were found than would repeat by chance. There must have been one."""
        return shared_hashes(np.concatenate(self._sample), self._learned).beyond_chance
