"""One version's predictions for a batch of rows, from which every output format is written."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.rows import Failure
from graftwood.trees.inspection.reasons import BatchReasons
from graftwood.trees.predictor import REASONS, Predictions
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.tree import Tree


def segments_by_node(tree: Tree) -> NDArray[Any]:
    """Each node's segment: the name of the nearest named node at or above it, or None."""
    segments = np.full(len(tree), None, object)
    for node, name in sorted(tree.names.items()):  # In pre-order, so a nearer name comes later.
        segments[node : tree.end[node]] = name
    return segments


def last_unsplit_nodes(
    predictions: Predictions, cells: Floats, predict: Callable[[Floats, str], Predictions]
) -> Ints:
    """Each row's deciding node or, for a blend, the first node that split it between branches."""
    nodes = predictions.nodes.copy()
    if len(blends := np.flatnonzero(nodes < 0)):
        nodes[blends] = predict(cells.take(blends, 1), "stop").nodes
    return nodes


Answer = dict[str, Any]
PART_CELLS = 50_000
"""Bounds memory: the most cells (rows times features and classes) made Python objects at once."""
_CELLS_A_ROW = 8  # for the fields that every answer has


def describe_fallback(tree: Tree, node: int, value: object, reason: str) -> Answer:
    return {
        "node": node,
        "feature": tree.features[tree.feature[node]].name,
        "value": value,
        "reason": reason,
        "grafted": bool(tree.grafted[node]),
    }


def describe_error(error: Failure) -> Answer:
    return {"code": error.code, "detail": error.detail}


@dataclass(frozen=True, eq=False)
class Results:
    """One version's answers to a batch, as arrays, from which every format is written.

    `missing`, `fallbacks` and `errors` are by row index, and hold only the rows that have one.
    """

    tree: Tree
    batch: Batch
    predictions: Predictions
    explanations: list[Answer | None] | None
    reports_errors: bool
    reasons: BatchReasons | None = None
    segments: list[str | None] | None = None  # by row, if the tree has names
    # While a canary runs: the version that gave these, and the classes of both versions.
    version: int | None = None
    all_classes: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.predictions.labels)

    @property
    def part_rows(self) -> int:
        return PART_CELLS // (len(self.tree.features) + len(self.tree.classes) + _CELLS_A_ROW) + 1

    @property
    def is_one_part(self) -> bool:
        return len(self) <= self.part_rows

    def parts(self) -> Iterator["Results"]:
        """Split the rows into chunks that bound memory. There is always at least one chunk."""
        if self.is_one_part:
            yield self
            return
        for start in range(0, len(self), self.part_rows):
            yield self.take(np.arange(start, min(start + self.part_rows, len(self))))

    def take(self, rows: Ints) -> "Results":
        """The results of these rows alone."""
        listed, reasons = rows.tolist(), self.reasons
        if reasons is not None:
            used, index = np.unique(reasons.index_of_row[rows], return_inverse=True)
            reasons = BatchReasons([reasons.lists[at] for at in used.tolist()], index)
        return Results(
            self.tree,
            self.batch.take(rows),
            Predictions._make(column[rows] for column in self.predictions),
            self.explanations and [self.explanations[row] for row in listed],
            self.reports_errors,
            reasons,
            self.segments and [self.segments[row] for row in listed],
            self.version,
            self.all_classes,
        )

    @property
    def layout(self) -> Hashable:
        """A key that is equal for results with the same columns, reasons and explanations aside."""
        return self.reports_errors, self.segments is None, self.version, self.all_classes

    def unusual(self) -> Flags:
        """Flags the rows whose answer is not just their leaf's, so cached bytes will not do."""
        predictions = self.predictions
        flags: Flags = (predictions.nodes < 0) | (predictions.fallback_nodes >= 0)
        if predictions.missing.any():
            flags |= predictions.missing.any(axis=1)
        if self.batch.errors:
            flags[list(self.batch.errors)] = True
        return flags | (self.reasons is not None or self.explanations is not None)

    def classes(self) -> list[Any]:
        names: list[Any] = np.array(self.tree.classes, object)[self.predictions.labels].tolist()
        return names

    def probabilities(self) -> dict[str, Floats]:
        """A new column for each class. One that only the other version knows has zeros."""
        own = dict(zip(self.tree.classes, self.predictions.probabilities.T.copy(), strict=True))
        if self.all_classes is None:
            return own
        return {
            name: own[name] if name in own else np.zeros(len(self)) for name in self.all_classes
        }

    def versions(self) -> list[int | None]:
        """While a canary runs, a column of `version`, which is None where a row failed."""
        return self.spread(dict.fromkeys(self.batch.errors), self.version)

    def missing(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        features, errors = self.tree.features, self.batch.errors
        for place in np.flatnonzero(self.predictions.missing).tolist():
            row, feature = divmod(place, len(features))
            if row not in errors:
                found.setdefault(row, []).append(features[feature].name)
        return found

    @property
    def fallbacks(self) -> Mapping[int, Answer]:
        return _Fallbacks(self)

    def reasons_by_row(self) -> list[Any]:
        """A column of each row's reasons, which is None where it failed or none were asked for."""
        if self.reasons is None:
            return self.spread({})
        lists, index_of_row = self.reasons
        column: list[Any] = [lists[at] for at in index_of_row.tolist()]
        for row in self.batch.errors:
            column[row] = None
        return column

    def errors(self) -> dict[int, Answer]:
        return {row: describe_error(error) for row, error in self.batch.errors.items()}

    def spread(self, entries: Mapping[int, Any], blank: object = None) -> list[Any]:
        """Expand values by row index into a full column, with `blank` in the other rows."""
        column = [blank] * len(self)
        for row, entry in entries.items():
            column[row] = entry
        return column

    def by_column(self) -> Answer:
        """For JSON, with NumPy arrays as lists. A failed row is null in all but `error`."""
        predictions, labels = self.predictions, self.classes()
        nodes = predictions.nodes.tolist()
        for row in np.flatnonzero(predictions.nodes < 0).tolist():
            nodes[row] = None
        missing = self.spread(self.missing(), ())
        probabilities = self.probabilities()
        for row in self.batch.errors:
            labels[row] = nodes[row] = missing[row] = None
        if failed := list(self.batch.errors):
            for column in probabilities.values():
                column[failed] = np.nan
        columns = {
            "class": labels,
            "probabilities": probabilities,
            "node": nodes,
            "missing": missing,
            "fallback": self.spread(self.fallbacks),
        }
        if self.version is not None:
            columns["version"] = self.versions()
        if self.segments is not None:
            columns["segment"] = self.segments
        if self.reasons is not None:
            columns["reasons"] = self.reasons_by_row()
        if self.explanations is not None:
            columns["explain"] = self.explanations
        if self.reports_errors:
            columns["error"] = self.spread(self.errors())
        return columns


class _Fallbacks(Mapping[int, Answer]):
    """The rows' fallbacks. Each is made when it is asked for, since every row may have one."""

    def __init__(self, results: Results) -> None:
        self._tree, self._batch, self._found = results.tree, results.batch, results.predictions

    def __getitem__(self, row: int) -> Answer:
        tree, node = self._tree, self._found.fallback_nodes.item(row)
        if node < 0 or row in self._batch.errors:
            raise KeyError(row)
        value = self._batch.value(tree.features[tree.feature.item(node)].name, row)
        return describe_fallback(tree, node, value, REASONS[self._found.reasons.item(row)])

    def __iter__(self) -> Iterator[int]:
        rows = map(int, np.flatnonzero(self._found.fallback_nodes >= 0))
        return (row for row in rows if row not in self._batch.errors)

    def __len__(self) -> int:
        return sum(1 for _ in self)
