"""The answers to a request, from which every output format is written.

`Results` holds one version's predictions as arrays, and turns them into columns or rows of JSON
values. `RequestAnswers` holds a whole request's, which a canary divides between two versions.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from graftwood.declaration import Option
from graftwood.ingest.requests.batches import Batch
from graftwood.trees.inspection.reasons import Reason
from graftwood.trees.predictor import REASONS, Predictions
from graftwood.trees.table import Flags, Floats, Ints
from graftwood.trees.targets.outputs import Outputs
from graftwood.trees.tree import Tree

Answer = dict[str, Any]
"""A row's answer by field, or a column for each field. The target decides the first fields."""
PART_CELLS = 50_000
"""Bounds memory: the most cells (rows times features and values) made Python objects at once."""
_CELLS_A_ROW = 8  # for the fields that every answer has
_OPTIONAL_FIELDS = ("segment", "version", "reasons", "explain")
"""A row has each of these only if it is not null, and in this order."""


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


AnswerFields = TypedDict(
    "AnswerFields",
    {
        "class": str,
        "probabilities": dict[str, float],
        "value": Annotated[float, Option("In place of `class`: an amount, or a rate.")],
        "range": Annotated[
            list[float], Option("For an amount: the 10th to 90th percentile of the node's rows.")
        ],
        "expected": Annotated[float, Option("A rate times the row's exposure, if it gave one.")],
    },
    total=False,
)
"""The outputs of every kind of target, for OpenAPI. An answer has those of its own."""


class Fallback(TypedDict):
    """The test at which a row could go no further, and why."""

    node: int
    feature: str
    value: Annotated[Any, Option("The value as it was sent.")]
    reason: Literal["unseen_value", "no_branch", "missing_value"]
    grafted: bool


class Failure(TypedDict):
    code: str
    detail: str


def describe_fallback(tree: Tree, node: int, value: object, reason: Any) -> Fallback:
    return {
        "node": node,
        "feature": tree.features[tree.feature[node]].name,
        "value": value,
        "reason": reason,
        "grafted": bool(tree.grafted[node]),
    }


def describe_error(error: tuple[str, str]) -> Failure:
    return {"code": error[0], "detail": error[1]}


@dataclass(frozen=True, eq=False)
class Results:
    """One version's answers to some rows.

    rows: the rows' indexes in their request, ascending.
    outputs: those of the tree's target, with any columns that only the other version has.
    expected: for a rate, its product with each row's exposure, or NaN where a row gave none.
    segments, reasons, explanations: an entry for each row, if the answers have that field.
    has_codes: each reason has a `code`.
    version: the version's number, while a canary runs.
    """

    tree: Tree
    batch: Batch
    predictions: Predictions
    rows: Ints
    outputs: Outputs
    reports_errors: bool = False
    segments: list[str | None] | None = None
    reasons: list[list[Reason]] | None = None
    explanations: list[Answer | None] | None = None
    version: int | None = None
    expected: Floats | None = None
    has_codes: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints) -> "Results":
        """The results at these places alone."""
        listed = chosen.tolist()
        return replace(
            self,
            batch=self.batch.take(chosen),
            predictions=Predictions._make(column[chosen] for column in self.predictions),
            rows=self.rows[chosen],
            expected=None if self.expected is None else self.expected[chosen],
            segments=self.segments and [self.segments[at] for at in listed],
            reasons=self.reasons and [self.reasons[at] for at in listed],
            explanations=self.explanations and [self.explanations[at] for at in listed],
        )

    @property
    def layout(self) -> Hashable:
        """A key that is equal for a tree's results if they have the same columns."""
        optional = self.segments, self.reasons, self.explanations, self.expected
        return self.outputs, self.reports_errors, self.version, *(x is None for x in optional)

    def unusual(self) -> Flags:
        """Flags the rows whose answer is not just their leaf's, so cached bytes will not do."""
        predictions = self.predictions
        flags: Flags = (predictions.nodes < 0) | (predictions.fallback_nodes >= 0)
        if predictions.missing.any():
            flags |= predictions.missing.any(axis=1)
        if self.batch.errors:
            flags[list(self.batch.errors)] = True
        return flags | (self.reasons is not None or self.explanations is not None)

    def each_fallback(self) -> Iterator[tuple[int, Fallback]]:
        """Each row that fell back, with its fallback. Lazy, since every row of a file may."""
        tree, found = self.tree, self.predictions
        for row in map(int, np.flatnonzero(found.fallback_nodes >= 0)):
            if row not in self.batch.errors:
                node, reason = found.fallback_nodes.item(row), REASONS[found.reasons.item(row)]
                value = self.batch.value(tree.features[tree.feature.item(node)].name, row)
                yield row, describe_fallback(tree, node, value, reason)

    def by_column(self) -> Answer:
        """A column for each field, as lists and arrays. A failed row is null in all but `error`."""
        found, failed = self.predictions, list(self.batch.errors)
        outputs = {o.name: o.of_rows(found.labels, found.values, failed) for o in self.outputs}
        if self.expected is not None:
            outputs["expected"] = self.expected
        return outputs | self._common_columns()

    def by_row(self) -> list[Answer]:
        """Each row's answer, with its own version's outputs. A failed row has only its `error`."""
        labels, values = self.predictions.labels.tolist(), self.predictions.values.tolist()
        columns = {o.name: list(map(o.of_row, labels, values)) for o in self.tree.target.outputs}
        if self.expected is not None:
            columns["expected"] = self.expected.tolist()
        columns |= self._common_columns()
        columns.pop("error", None)
        optional = {name: columns.pop(name) for name in _OPTIONAL_FIELDS if name in columns}
        rows = zip(*columns.values(), strict=True)
        answers = [dict(zip(columns, row, strict=True)) for row in rows]
        for name, column in optional.items():
            for answer, entry in zip(answers, column, strict=True):
                if entry is not None:
                    answer[name] = entry
        if self.expected is not None:
            for row in np.flatnonzero(np.isnan(self.expected)).tolist():
                del answers[row]["expected"]
        for row, error in self.batch.errors.items():
            answers[row] = {"error": describe_error(error)}
        return answers

    def _common_columns(self) -> dict[str, list[Any]]:
        """The columns that follow the outputs, which are the same for every target."""
        found, features, errors = self.predictions, self.tree.features, self.batch.errors
        nodes = found.nodes.tolist()
        for row in np.flatnonzero(found.nodes < 0).tolist():
            nodes[row] = None
        missing: dict[int, list[str]] = {}
        for place in np.flatnonzero(found.missing).tolist():
            row, feature = divmod(place, len(features))
            missing.setdefault(row, []).append(features[feature].name)
        fields: dict[str, Any] = {
            "node": nodes,
            "missing": self._spread(missing, []),
            "fallback": self._spread(dict(self.each_fallback())),
            "version": None if self.version is None else [self.version] * len(self),
            "segment": self.segments,
            "reasons": self.reasons,
            "explain": self.explanations,
        }
        columns = {name: list(column) for name, column in fields.items() if column is not None}
        for row in errors:
            for column in columns.values():
                column[row] = None
        if self.reports_errors:
            columns["error"] = self._spread({at: describe_error(e) for at, e in errors.items()})
        return columns

    def _spread(self, entries: Mapping[int, Any], blank: object = None) -> list[Any]:
        """Expand entries by row into a full column, with `blank` in the other rows."""
        column = [blank] * len(self)
        for row, entry in entries.items():
            column[row] = entry
        return column


@dataclass(slots=True)
class RequestAnswers:
    """All of a request's answers: the results of one version or, with a canary, of two.

    `version` is the one that answered every row, or else the one that was asked for.
    """

    version: int
    results: list[Results]
    warnings: list[str]

    def __len__(self) -> int:
        return sum(map(len, self.results))

    @property
    def outputs(self) -> Outputs:
        return self.results[0].outputs

    def parts(self) -> Iterator["RequestAnswers"]:
        """Split the rows into chunks that bound memory. There is always at least one chunk."""
        width = max(len(r.tree.features) + r.predictions.values.shape[1] for r in self.results)
        size = PART_CELLS // (width + _CELLS_A_ROW) + 1
        if len(self) <= size:
            yield self
            return
        for start in range(0, len(self), size):
            spans = ((each, each.rows.searchsorted([start, start + size])) for each in self.results)
            own = [each.take(np.arange(first, end)) for each, (first, end) in spans if first < end]
            yield RequestAnswers(self.version, own, [])

    def merged(self, columns_of: Callable[[Results], Any]) -> Any:
        """Merge into the request's order what each version gives: a column, or a dict of them."""
        if len(self.results) == 1:
            return columns_of(self.results[0])
        order = np.concatenate([each.rows for each in self.results]).argsort()
        return _interleaved(list(map(columns_of, self.results)), order.tolist())

    def by_column(self) -> Answer:
        columns: Answer = self.merged(Results.by_column)
        return columns


def _interleaved(columns: list[Any], order: list[int]) -> Any:
    if isinstance(columns[0], dict):
        return {name: _interleaved([each[name] for each in columns], order) for name in columns[0]}
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)[order]
    end_to_end = list(chain.from_iterable(columns))
    return [end_to_end[place] for place in order]
