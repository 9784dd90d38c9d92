"""A request's answers, which two versions may share, merged back into the order of its rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from graftwood.serving.answerer import Answerer
from graftwood.serving.results import Answer, Results
from graftwood.serving.routing import LoadedVersion
from graftwood.trees.table import Ints


class VersionAnswers(NamedTuple):
    """One version's portion of a request's answers.

    `rows` has the ascending indices of its rows in the request, or is None if it answered them all.
    """

    loaded: LoadedVersion
    results: Results
    rows: Ints | None = None


@dataclass(slots=True)
class RequestAnswers:
    """All of a request's answers: one version's portion, or the main one's and the canary's."""

    portions: list[VersionAnswers]
    warnings: list[str]

    def __len__(self) -> int:
        return sum(len(portion.results) for portion in self.portions)

    @property
    def version(self) -> int:
        """The version that answered every row, or else the one that was asked for."""
        return self.portions[0].loaded.number

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that get a probability column: both versions', during a canary."""
        results = self.portions[0].results
        return results.all_classes or results.tree.classes

    @property
    def is_one_part(self) -> bool:
        return len(self) <= self.portions[0].results.part_rows

    def parts(self) -> Iterator["RequestAnswers"]:
        """Split the rows into chunks that bound memory. There is always at least one chunk."""
        if self.is_one_part:
            yield self
            return
        size = min(portion.results.part_rows for portion in self.portions)
        for start in range(0, len(self), size):
            portions = (_between(each, start, start + size) for each in self.portions)
            yield RequestAnswers([each for each in portions if len(each.results)], [])

    def order(self) -> Ints:
        """For each row of the request, its index in the concatenated portions."""
        return np.concatenate([_places(portion) for portion in self.portions]).argsort()

    def column(self, of: Callable[[Results], Sequence[Any]]) -> Sequence[Any]:
        """One value for each row, from what `of` gives for each portion."""
        column: Sequence[Any] = self._merged([of(each.results) for each in self.portions])
        return column

    def by_column(self) -> Answer:
        """As `Results.by_column`."""
        columns: Answer = self._merged([each.results.by_column() for each in self.portions])
        return columns

    def encoded(
        self, encode: Callable[[Answerer, Results], Iterator[list[bytes]]]
    ) -> Iterator[list[bytes]]:
        """Each row's bytes, a chunk at a time. `encode` does the same for one version's results."""
        if len(self.portions) == 1:
            [(loaded, results, _)] = self.portions
            return encode(loaded.answerer, results)
        return (part._encoded_whole(encode) for part in self.parts())

    def _encoded_whole(
        self, encode: Callable[[Answerer, Results], Iterator[list[bytes]]]
    ) -> list[bytes]:
        each = (encode(loaded.answerer, results) for loaded, results, _ in self.portions)
        texts: list[bytes] = self._merged([list(chain.from_iterable(parts)) for parts in each])
        return texts

    def _merged(self, columns: list[Any]) -> Any:
        return columns[0] if len(columns) == 1 else _interleaved(columns, self.order().tolist())


def _interleaved(columns: list[Any], order: list[int]) -> Any:
    """Merge the portions' lists, arrays or dicts of them into the request's row order."""
    if isinstance(columns[0], dict):
        return {name: _interleaved([each[name] for each in columns], order) for name in columns[0]}
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)[order]
    end_to_end = list(chain.from_iterable(columns))
    return [end_to_end[place] for place in order]


def _places(portion: VersionAnswers) -> Ints:
    return np.arange(len(portion.results)) if portion.rows is None else portion.rows


def _between(portion: VersionAnswers, start: int, end: int) -> VersionAnswers:
    loaded, results, rows = portion
    if rows is None:
        return VersionAnswers(loaded, results.take(np.arange(start, min(end, len(results)))))
    own = np.arange(*np.searchsorted(rows, [start, end]))
    return VersionAnswers(loaded, results.take(own), rows[own] - start)
