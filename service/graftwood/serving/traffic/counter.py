"""Counting what a version is asked, cheaply enough to do for every prediction."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from graftwood.registry.serving.traffic import VALUE_CHARACTERS, Counts
from graftwood.serving.answering.results import Answer, Results
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree

MOST_VALUES = 1000


class TrafficCounter:
    """One version's counts since they were last taken. It joins `active` when it has some.

    A row ends at the node that decided it or, if it was blended, at the test that divided it.
    """

    def __init__(
        self, model: str, version_id: str, tree: Tree, active: set["TrafficCounter"]
    ) -> None:
        self.model, self.version_id, self._active = model, version_id, active
        # Not the whole tree, which must be free to leave the cache before the counts are taken.
        self._classes, self._labels = tree.classes, tree.label
        tested = np.unique(tree.feature[~tree.is_leaf]).tolist()
        self._tested = [(at, tree.features[at].name) for at in tested]
        self._lock = threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._requests, self._decided = 0, list[int]()
        self._decided_in_bulk: Ints | None = None
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count_request(self, decided: list[int], rows: Sequence[Sequence[float]] = ()) -> None:
        """`decided` has the node of each row that one node decided, and `rows` the cells of all."""
        gaps = [name for row in rows for at, name in self._tested if row[at] != row[at]]
        with self._lock:
            self._requests += 1
            self._decided += decided
            if gaps:
                self._counts["gaps"].update(gaps)
        self._active.add(self)

    def count_unusual(self, answer: Answer, divided_at: int | None) -> None:
        """For a row that had a gap or fell back. Call `count_request` afterwards."""
        with self._lock:
            self._counts["missing"].update(answer["missing"])
            if divided_at is not None:
                self._counts["ends"][str(divided_at)] += 1
                self._counts["classes"][answer["class"]] += 1
            if answer["fallback"]:
                self._count_fallback(answer["fallback"])

    def count_batch(self, results: Results, blends: Ints, divided_at: Ints) -> None:
        """`blends` lists the rows that were blended."""
        tree, predictions = results.tree, results.predictions
        nodes, fallbacks = predictions.nodes, results.fallbacks
        if results.batch.errors or len(blends):
            nodes = np.delete(nodes, [*results.batch.errors, *blends.tolist()])
        cells = results.batch.cells
        empty = {name: int(np.count_nonzero(np.isnan(cells[at]))) for at, name in self._tested}
        with self._lock:
            self._counts["gaps"].update({name: rows for name, rows in empty.items() if rows})
            if self._decided_in_bulk is None:
                self._decided_in_bulk = np.zeros(len(tree), np.int64)
            np.add.at(self._decided_in_bulk, nodes, 1)
            if len(blends):
                self._counts["ends"].update(_tally(divided_at))
                for label, rows in _tally(predictions.labels[blends]).items():
                    self._counts["classes"][tree.classes[int(label)]] += rows
            if predictions.missing.any():
                gaps = predictions.missing.sum(axis=0).tolist()
                self._counts["missing"].update(
                    {
                        feature.name: rows
                        for feature, rows in zip(tree.features, gaps, strict=True)
                        if rows
                    }
                )
            for fallback in fallbacks.values():
                self._count_fallback(fallback)
        self.count_request([])

    def _count_fallback(self, fallback: Answer) -> None:
        node, reason, values = fallback["node"], fallback["reason"], self._counts["values"]
        self._counts["fallbacks"][f"{node} {reason}"] += 1
        if reason != "missing_value":
            key = f"{node} {reason} {str(fallback['value'])[:VALUE_CHARACTERS]}"
            if key in values or len(values) < MOST_VALUES:
                values[key] += 1

    def take(self) -> Counts:
        with self._lock:
            requests, counts = self._requests, self._counts
            decided, in_bulk = Counter(self._decided), self._decided_in_bulk
            self._reset()
        if in_bulk is not None:
            decided.update({node: int(in_bulk[node]) for node in np.flatnonzero(in_bulk).tolist()})
        for node, rows in decided.items():
            counts["ends"][str(node)] += rows
            counts["classes"][self._classes[self._labels[node]]] += rows
        counts["totals"].update(requests=requests, rows=counts["ends"].total())
        return counts


def _tally(numbers: Ints) -> dict[str, int]:
    distinct, times = np.unique(numbers, return_counts=True)
    return dict(zip(map(str, distinct.tolist()), times.tolist(), strict=True))
