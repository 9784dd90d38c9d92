"""One version's answers to rows and to columns."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from graftwood.ingest.requests.batches import Batch, SentColumns, read_columns, read_rows
from graftwood.ingest.requests.rows import RowReader, sent_value
from graftwood.serving.kernel import FEWEST_ROWS, KERNEL
from graftwood.serving.results import Answer, Results, describe_error, describe_fallback
from graftwood.serving.traffic.counter import TrafficCounter
from graftwood.trees.document.reading import reading_document
from graftwood.trees.document.write import describe_feature
from graftwood.trees.inspection import explanation as explaining
from graftwood.trees.predictor import Prediction, Predictor
from graftwood.trees.table import UNSEEN
from graftwood.trees.tree import Tree


class Answerer:
    """Answers for one version. It is made once, and threads may share it."""

    def __init__(self, tree: Tree, counter: TrafficCounter | None = None) -> None:
        self.tree, self._counter = tree, counter
        self._reader = RowReader(tree.features)
        self.feature_names = self._reader.names
        self._predictor = Predictor(tree)
        self._at_leaf: dict[int, Answer] = {}
        self.width = len(tree.features) + len(tree.classes)  # cells that a row takes in memory

    def signature(self) -> dict[str, Any]:
        """What a caller must send, and the classes that it may get."""
        features = [describe_feature(feature) for feature in self.tree.features]
        return {
            "target": self.tree.target,
            "classes": self.tree.classes,
            "features": features,
            "tested": [feature.name for feature in self.tree.tested_features],
            "reading": reading_document(self.tree.features),
        }

    def answer(
        self,
        rows: Sequence[Any],
        explain: bool = False,
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
    ) -> tuple[list[Answer], list[str]]:
        """An answer for each row, and warnings. Answers may be shared, so do not change them."""
        if len(rows) >= FEWEST_ROWS and not explain:
            batch = read_rows(self._reader, rows, strict, on_error)
            return self._by_row(self._predict(batch, False, missing, on_error)), batch.warnings
        cells, errors, warnings = self._reader.read(rows, strict, on_error)
        answers: list[Answer] = []
        decided, counter = [], self._counter
        for index, row in enumerate(rows):
            if error := errors.get(index):
                answers.append({"error": describe_error(error)})
                continue
            prediction = self._predictor.predict_row(cells[index], missing)
            node = prediction.node
            if node is not None:
                decided.append(node)
            if node is None or prediction.missing or prediction.fallback:
                answer = self._describe(prediction, row)
                if counter:
                    divided_at = self._divided_at(cells[index]) if node is None else None
                    counter.count_unusual(answer, divided_at)
            elif node in self._at_leaf:
                answer = self._at_leaf[node]
            else:
                answer = self._at_leaf[node] = self._describe(prediction, row)
            if explain:
                answer = answer | {"explain": explaining.explain(self.tree, prediction)}
            answers.append(answer)
        if counter:
            counter.count_request(decided)
        return answers, warnings

    def _divided_at(self, cells: Sequence[float]) -> int | None:
        """The first test that blends a row, which is where it would stop."""
        return self._predictor.predict_row(cells, "stop").node

    def uncounted(self) -> "Answerer":
        """For a case that someone is only trying out."""
        twin = copy.copy(self)
        twin._counter = None
        return twin

    def answer_columns(
        self,
        columns: SentColumns,
        explain: bool = False,
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
    ) -> Results:
        batch = read_columns(self._reader, columns, strict, on_error)
        return self._predict(batch, explain, missing, on_error)

    def _predict(self, batch: Batch, explain: bool, missing: str | None, on_error: str) -> Results:
        tree, predictor, explanations = self.tree, self._predictor, None
        if batch.errors:  # Their answers are dropped, so spare them a blend of every leaf.
            batch.cells[:, list(batch.errors)] = UNSEEN
        if explain:
            explanations = [
                None
                if row in batch.errors
                else explaining.explain(tree, predictor.predict_row(cells, missing))
                for row, cells in enumerate(batch.cells.T.tolist())
            ]
        predictions = KERNEL.predict(predictor, batch.cells, missing)
        results = Results(tree, batch, predictions, explanations, on_error == "row")
        if self._counter:
            blends = divided_at = np.flatnonzero(predictions.nodes < 0)
            if len(blends):
                divided_at = KERNEL.predict(predictor, batch.cells.take(blends, 1), "stop").nodes
            self._counter.count_batch(results, blends, divided_at)
        return results

    def _by_row(self, results: Results) -> list[Answer]:
        predictions, at_leaf = results.predictions, self._at_leaf
        missing, fallbacks, errors = results.missing(), results.fallbacks, results.errors()
        unusual = {*missing, *fallbacks, *errors}

        def describe(row: int, node: int) -> Answer:
            if row in errors:
                return {"error": errors[row]}
            answer = self._answer(
                predictions.labels[row],
                predictions.probabilities[row].tolist(),
                None if node < 0 else node,
                missing.get(row, []),
                fallbacks.get(row),
            )
            return answer if row in unusual else at_leaf.setdefault(node, answer)

        return [
            at_leaf[node] if node in at_leaf and row not in unusual else describe(row, node)
            for row, node in enumerate(predictions.nodes.tolist())
        ]

    def _describe(self, prediction: Prediction, row: dict[str, Any]) -> Answer:
        tree, fallback = self.tree, None
        if prediction.fallback:
            node, feature, reason = prediction.fallback
            fallback = describe_fallback(
                tree, node, sent_value(row, tree.features[feature].name), reason
            )
        missing = [tree.features[feature].name for feature in prediction.missing]
        return self._answer(
            prediction.label, prediction.probabilities, prediction.node, missing, fallback
        )

    def _answer(
        self,
        label: int,
        probabilities: Sequence[float],
        node: int | None,
        missing: list[str],
        fallback: Answer | None,
    ) -> Answer:
        classes = self.tree.classes
        return {
            "class": classes[label],
            "probabilities": dict(zip(classes, probabilities, strict=True)),
            "node": node,
            "missing": missing,
            "fallback": fallback,
        }
