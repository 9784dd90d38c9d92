"""A batch's predictions, and the parts of an answer that only some rows have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import Batch
from graftwood.trees.inspection.reasons import BatchReasons
from graftwood.trees.predictor import REASONS, Predictions
from graftwood.trees.tree import Tree

Answer = dict[str, Any]


def describe_fallback(tree: Tree, node: int, value: object, reason: str) -> Answer:
    return {
        "node": node,
        "feature": tree.features[tree.feature[node]].name,
        "value": value,
        "reason": reason,
        "grafted": bool(tree.grafted[node]),
    }


def describe_error(error: InputError) -> Answer:
    return {"code": error.code, "detail": error.detail}


@dataclass(frozen=True, eq=False)
class Results:
    """The methods give entries by row index, for the rows that have one. Failed rows have none."""

    tree: Tree
    batch: Batch
    predictions: Predictions
    explanations: list[Answer | None] | None
    reports_errors: bool
    reasons: BatchReasons | None = None
    segments: list[str | None] | None = None  # by row, if the tree has names

    def __len__(self) -> int:
        return len(self.predictions.labels)

    def classes(self) -> list[Any]:
        names: list[Any] = np.array(self.tree.classes, object)[self.predictions.labels].tolist()
        return names

    def missing(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        features, errors = self.tree.features, self.batch.errors
        for place in np.flatnonzero(self.predictions.missing).tolist():
            row, feature = divmod(place, len(features))
            if row not in errors:
                found.setdefault(row, []).append(features[feature].name)
        return found

    @cached_property
    def fallbacks(self) -> dict[int, Answer]:
        tree, nodes, found = self.tree, self.predictions.fallback_nodes, {}
        for row in np.flatnonzero(nodes >= 0).tolist():
            if row not in self.batch.errors:
                node, reason = int(nodes[row]), REASONS[self.predictions.reasons[row]]
                value = self.batch.value(tree.features[tree.feature[node]].name, row)
                found[row] = describe_fallback(tree, node, value, reason)
        return found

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

    def spread(self, entries: dict[int, Any], blank: object = None) -> list[Any]:
        """A column with the entries in their rows."""
        column = [blank] * len(self)
        for row, entry in entries.items():
            column[row] = entry
        return column

    def by_column(self) -> Answer:
        """For JSON, with NumPy arrays as lists. A failed row is null in all but `error`."""
        classes, predictions = self.tree.classes, self.predictions
        labels = self.classes()
        nodes = predictions.nodes.tolist()
        for row in np.flatnonzero(predictions.nodes < 0).tolist():
            nodes[row] = None
        missing = self.spread(self.missing(), ())
        probabilities = predictions.probabilities.T.copy()
        for row in self.batch.errors:
            labels[row] = nodes[row] = missing[row] = None
            probabilities[:, row] = np.nan
        columns = {
            "class": labels,
            "probabilities": dict(zip(classes, probabilities, strict=True)),
            "node": nodes,
            "missing": missing,
            "fallback": self.spread(self.fallbacks),
        }
        if self.segments is not None:
            columns["segment"] = self.segments
        if self.reasons is not None:
            columns["reasons"] = self.reasons_by_row()
        if self.explanations is not None:
            columns["explain"] = self.explanations
        if self.reports_errors:
            columns["error"] = self.spread(self.errors())
        return columns
