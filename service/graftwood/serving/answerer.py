"""Predicting with one version's tree, and turning its predictions into the API's answers.

Large requests use the compiled kernel, but never wait for it to load or compile.
"""

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import orjson

from graftwood.ingest.requests.batches import Batch, RequestRows, read_given
from graftwood.ingest.requests.rows import Failure, RowReader, features_to_read, sent_value
from graftwood.log.spool.cells import RowWriter
from graftwood.serving.encoding import LeafTexts
from graftwood.serving.explanations import ExplanationBuilder
from graftwood.serving.results import (
    Answer,
    Results,
    describe_error,
    describe_fallback,
    last_unsplit_nodes,
    segments_by_node,
)
from graftwood.serving.traffic import TrafficCounter
from graftwood.trees.document.format import describe_feature, reading_document
from graftwood.trees.predictor import Prediction, Predictions, Predictor
from graftwood.trees.table import UNSEEN, Floats
from graftwood.trees.tree import Tree

FEWEST_ROWS = 16
"""The fewest rows that are worth a batch. Below this, plain Python is as fast."""
_CHUNK_ROWS = 64
"""Plain Python predicts this many rows between checks of whether the kernel has loaded."""

log = logging.getLogger(__name__)


class Kernel:
    """Predicts with the compiled kernel once it is loaded, and row by row until then.

    The first large request starts the load.
    """

    def __init__(self) -> None:
        self.loaded = threading.Event()
        self._started = threading.Lock()

    def predict(self, predictor: Predictor, cells: Floats, missing: str | None) -> Predictions:
        """Predict every row. `cells` must be in C order, the only layout that is precompiled."""
        if self.loaded.is_set():
            return predictor.predict(cells, missing)
        if cells.shape[1] >= FEWEST_ROWS and self._started.acquire(blocking=False):
            threading.Thread(target=self._load, args=[predictor], daemon=True).start()
        parts, start = list[Predictions](), 0
        while not parts or (start < cells.shape[1] and not self.loaded.is_set()):
            parts.append(predictor.predict_each(cells[:, start : start + _CHUNK_ROWS], missing))
            start += _CHUNK_ROWS
        if start < cells.shape[1]:
            parts.append(predictor.predict(cells[:, start:].copy(), missing))
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))

    def _load(self, predictor: Predictor) -> None:
        try:
            predictor.predict(np.empty((len(predictor.tree.features), 0)))
        except Exception:
            log.exception("The kernel did not load, so large requests will be slow.")
        else:
            self.loaded.set()


KERNEL = Kernel()


class Answerer:
    """Reads rows, predicts them with one version's tree, and counts them as traffic.

    It is made once for each version, and threads may share it.
    """

    def __init__(self, tree: Tree, counter: TrafficCounter | None = None) -> None:
        self.tree, self._counter = tree, counter
        tested = [feature.name for feature in tree.tested_features]
        self.reader = RowReader(features_to_read(tree), tested)
        self.writer = RowWriter(tree.features)
        self.feature_names = self.reader.names
        self._predictor = Predictor(tree)
        self._at_leaf: dict[int, Answer] = {}
        self._texts: dict[object, LeafTexts] = {}
        self._segments = segments_by_node(tree) if tree.names else None
        self.width = len(tree.features) + len(tree.classes)  # cells that a row takes in memory

    def signature(self) -> dict[str, Any]:
        """What a caller must send, and the classes that it may get."""
        features = [describe_feature(feature) for feature in self.tree.features]
        return {
            "target": self.tree.target.name,
            "classes": self.tree.classes,
            "features": features,
            "tested": [feature.name for feature in self.tree.tested_features],
            "fractions": [f.name for f in self.reader.features if "fractions" in f.reading.styles],
            "reading": reading_document(self.tree.features),
        }

    def answer(
        self,
        rows: Sequence[Any],
        explain: bool | None = None,
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
        reasons: int | None = None,
        explain_limit: int | None = None,
        most_bytes: int | None = None,
    ) -> tuple[list[Answer], list[str]]:
        """An answer for each row, and warnings. Answers may be shared, so do not change them."""
        if explain or reasons or explain_limit or len(rows) >= FEWEST_ROWS:
            results = self.answer_batch(
                list(rows), explain, missing, strict, on_error, reasons, explain_limit, most_bytes
            )
            return list(self.each_answer(results)), results.batch.warnings
        cells, errors, warnings = self.reader.read(rows, strict, on_error)
        return self.predict_each(rows, cells, errors, missing)[0], warnings

    def predict_each(
        self,
        rows: Sequence[Any],
        cells: list[list[float]],
        errors: Mapping[int, Failure],
        missing: str | None,
    ) -> tuple[list[Answer], dict[int, Prediction]]:
        """Answer a few rows that `reader` has read. A row that failed has no prediction."""
        answers: list[Answer] = []
        predictions, decided, counter = {}, [], self._counter
        for index, row in enumerate(rows):
            if error := errors.get(index):
                answers.append({"error": describe_error(error)})
                continue
            predictions[index] = prediction = self._predictor.predict_row(cells[index], missing)
            node = prediction.node
            if node is not None:
                decided.append(node)
            if node is None or prediction.missing or prediction.fallback:
                answer = self._describe(prediction, row, cells[index])
                if counter:
                    divided_at = self._divided_at(cells[index]) if node is None else None
                    counter.count_unusual(answer, divided_at)
            elif node in self._at_leaf:
                answer = self._at_leaf[node]
            else:
                answer = self._at_leaf[node] = self._describe(prediction, row, cells[index])
            answers.append(answer)
        if counter:
            counter.count_request(decided, [cells[index] for index in predictions])
        return answers, predictions

    def answer_batch(
        self,
        given: RequestRows,
        explain: bool | None = None,
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
        reasons: int | None = None,
        explain_limit: int | None = None,
        most_bytes: int | None = None,
    ) -> Results:
        """Like `answer`, but also takes columns, and returns arrays instead of a dict per row."""
        batch = read_given(self.reader, given, strict, on_error)
        explanation_builder = ExplanationBuilder.asked(explain, explain_limit, reasons, most_bytes)
        return self.predict(batch, explanation_builder, missing, on_error)

    def each_answer(self, results: Results) -> Iterator[Answer]:
        for part in results.parts():
            yield from _with_additions(self._by_row(part), part)

    def encoded(
        self, results: Results, encode: Callable[[Results], list[bytes]], form: object
    ) -> Iterator[list[bytes]]:
        """Each row's answer as bytes, a chunk of rows at a time.

        `form` names the output format. A leaf's bytes are cached under it, so calls with the same
        `form` must encode alike.
        """
        if (form := (form, results.layout)) not in self._texts:
            self._texts[form] = LeafTexts(self.tree)
        return (self._texts[form].rows(part, encode) for part in results.parts())

    def as_json(self, results: Results) -> list[bytes]:
        # The copy drops the spare kilobytes that orjson leaves at the end of its bytes.
        return [bytes(memoryview(orjson.dumps(each))) for each in self.each_answer(results)]

    def _divided_at(self, cells: Sequence[float]) -> int | None:
        """The first node at which a missing value sends a row down several branches."""
        return self._predictor.predict_row(cells, "stop").node

    def uncounted(self) -> "Answerer":
        """A copy whose answers do not count as traffic, for trying a case out."""
        twin = copy.copy(self)
        twin._counter = None
        return twin

    def predict(
        self,
        batch: Batch,
        explanation_builder: ExplanationBuilder,
        missing: str | None,
        on_error: str,
    ) -> Results:
        """Answer a batch that `reader` has read, and count it as traffic."""
        predictor = self._predictor
        if batch.errors:  # Their answers are dropped, so spare them a blend of every leaf.
            batch.cells[:, list(batch.errors)] = UNSEEN
        predictions = KERNEL.predict(predictor, batch.cells, missing)
        explanations = explanation_builder.explanations(predictor, batch, predictions, missing)
        reasons = explanation_builder.reasons(predictor, batch, predictions, missing)
        last_whole = last_unsplit_nodes(
            predictions, batch.cells, partial(KERNEL.predict, predictor)
        )
        segments = None
        if self._segments is not None:
            names = self._segments[last_whole]
            names[list(batch.errors)] = None
            segments = names.tolist()
        results = Results(
            self.tree, batch, predictions, explanations, on_error == "row", reasons, segments
        )
        if self._counter:
            blends = np.flatnonzero(predictions.nodes < 0)
            self._counter.count_batch(results, blends, last_whole[blends])
        return results

    def _by_row(self, results: Results) -> list[Answer]:
        predictions, at_leaf = results.predictions, self._at_leaf
        missing, fallbacks, errors = results.missing(), dict(results.fallbacks), results.errors()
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
                results.segments[row] if results.segments else None,
            )
            return answer if row in unusual else at_leaf.setdefault(node, answer)

        return [
            at_leaf[node] if node in at_leaf and row not in unusual else describe(row, node)
            for row, node in enumerate(predictions.nodes.tolist())
        ]

    def _describe(
        self, prediction: Prediction, row: dict[str, Any], cells: Sequence[float]
    ) -> Answer:
        tree, fallback, segment = self.tree, None, None
        if prediction.fallback:
            node, feature, reason = prediction.fallback
            fallback = describe_fallback(
                tree, node, sent_value(row, tree.features[feature].name), reason
            )
        missing = [tree.features[feature].name for feature in prediction.missing]
        if self._segments is not None:
            node_reached = self._divided_at(cells) if prediction.node is None else prediction.node
            segment = self._segments.item(cast(int, node_reached))
        return self._answer(
            prediction.label, prediction.probabilities, prediction.node, missing, fallback, segment
        )

    def _answer(
        self,
        label: int,
        probabilities: Sequence[float],
        node: int | None,
        missing: list[str],
        fallback: Answer | None,
        segment: str | None,
    ) -> Answer:
        classes = self.tree.classes
        answer = {
            "class": classes[label],
            "probabilities": dict(zip(classes, probabilities, strict=True)),
            "node": node,
            "missing": missing,
            "fallback": fallback,
        }
        return answer if segment is None else answer | {"segment": segment}


def _with_additions(answers: list[Answer], results: Results) -> list[Answer]:
    """Add any reasons, explanations and (during a canary) version number to the answers."""
    versions = None if results.version is None else results.versions()
    reasons = None if results.reasons is None else results.reasons_by_row()
    additions = {"version": versions, "reasons": reasons, "explain": results.explanations}
    for name, column in additions.items():
        if column is not None:
            pairs = zip(answers, column, strict=True)
            answers = [answer if more is None else answer | {name: more} for answer, more in pairs]
    return answers
