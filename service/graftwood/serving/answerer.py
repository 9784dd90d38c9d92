"""Answering rows with one version's tree, with any explanations and reasons that are asked for.

Large requests use the compiled kernel, but never wait for it to load or compile.
"""

import copy
import logging
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict, Unpack

import numpy as np

from graftwood.declaration import Invalid, Option
from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import Batch, RequestRows, read_given
from graftwood.ingest.requests.rows import Failure, RowReader, features_to_read, sent_value
from graftwood.log.spool.entries import RowWriter
from graftwood.serving.results import (
    Answer,
    Results,
    describe_error,
    describe_fallback,
    last_unsplit_nodes,
    segments_by_node,
)
from graftwood.serving.traffic import TrafficCounter
from graftwood.trees.document.format import reading_document, signature_of
from graftwood.trees.inspection.explanation import Explainer
from graftwood.trees.inspection.reasons import Reason, asked_reasons, batch_reasons, ways_through
from graftwood.trees.predictor import MissingRule, Prediction, Predictions, Predictor
from graftwood.trees.table import UNSEEN, Floats
from graftwood.trees.targets.outputs import answer_fields
from graftwood.trees.tree import Tree

FEWEST_ROWS = 16
"""The fewest rows that are worth a batch. Below this, plain Python is as fast."""
_CHUNK_ROWS = 64
"""Plain Python predicts this many rows between checks of whether the kernel has loaded."""
FREE_NODES = 32
"""A row may blend this many leaves before it counts against the request's work limit."""
BYTES_A_NODE = 512
"""Sets the work limit: one blended leaf for every so many bytes that the answer may have."""

log = logging.getLogger(__name__)

Explain = Annotated[bool, Option("Add the tests passed and the deciding nodes.")]
Strict = Annotated[bool, Option("Refuse any absent or unknown name.")]
ReasonCount = Annotated[int, Option("Add this many of the strongest reasons.", least=1, most=100)]


def _class_name(given: object) -> str:
    """A class as text. JSON may give one such as 1 or true bare."""
    if not isinstance(given, str | int | float):
        raise Invalid("must be a class")
    return given if isinstance(given, str) else str(given).lower()


ReasonsFor = Annotated[
    str,
    Option(
        "Give only the reasons that moved a row towards this class, in their approved wording. "
        "There are up to 4, unless `reasons` says otherwise.",
        parse=_class_name,
    ),
]


class PredictOptions(TypedDict, total=False):
    """What a request may ask for, beside its rows."""

    explain: Explain
    explain_limit: Annotated[
        int | None,
        Option("Explain only this many of a blend's heaviest paths.", least=1, most=2**31 - 1),
    ]
    reasons: ReasonCount | None
    reasons_for: ReasonsFor | None
    missing: Annotated[
        MissingRule | None,
        Option("What to do at a test with no value. By default, as the version was grown."),
    ]
    strict: Strict
    on_error: Annotated[
        Literal["fail", "row"],
        Option("A bad row fails the request, or with `row` gets an error in its place."),
    ]


def explaining_option(options: PredictOptions) -> str | None:
    """The name of an option that asks for explanations or reasons, if one does."""
    if options.get("reasons_for") is not None:
        return "reasons_for"
    return next(filter(options.get, ("explain", "explain_limit", "reasons")), None)


def reading_options(options: PredictOptions) -> tuple[bool, str]:
    """`strict` and `on_error`, as the readers take them."""
    return options.get("strict", False), options.get("on_error", "fail")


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


class ExplanationBuilder:
    """Makes a request's explanations and reasons, and counts what they cost.

    `most_bytes` bounds the JSON of both together, which can be far larger than the request.
    """

    def __init__(
        self, options: PredictOptions, most_bytes: int | None, trees: Sequence[Tree]
    ) -> None:
        """`trees` are all those that may answer the request."""
        self.asked = asked_reasons(options.get("reasons"), options.get("reasons_for"), trees)
        self.explain_limit = options.get("explain_limit")
        self.explain = options.get("explain", bool(self.explain_limit))
        self.missing, self.most_bytes = options.get("missing"), most_bytes
        self._spent = self._nodes = 0

    def explanations(
        self, predictor: Predictor, batch: Batch, predictions: Predictions
    ) -> list[Answer | None] | None:
        if not self.explain:
            return None
        explainer = Explainer(predictor.tree, self.explain_limit, self._spend)
        ways = ways_through(predictor.tree, batch.cells, predictions)
        known: dict[int, tuple[Answer, int]] = {}
        explanations: list[Answer | None] = [None] * len(ways)
        for row, way in enumerate(ways.tolist()):
            if row in batch.errors:
                continue
            if way in known:
                self._spend(known[way][1])
            else:
                prediction = predictor.predict_row(batch.cells[:, row].tolist(), self.missing)
                if self.explain_limit:  # Without one, every node is paid for in bytes.
                    self._walked(prediction)
                before = self._spent
                known[way] = explainer.explain(prediction), self._spent - before
            explanations[row] = known[way][0]
        return explanations

    def reasons(
        self, predictor: Predictor, batch: Batch, predictions: Predictions
    ) -> list[list[Reason]] | None:
        if not self.asked:
            return None
        lists, index_of_row = batch_reasons(
            predictor,
            batch.cells,
            predictions,
            self.missing,
            self.asked,
            spend=self._spend,
            walked=self._walked,
        )
        return [lists[at] for at in index_of_row.tolist()]

    def _walked(self, prediction: Prediction) -> None:
        self._nodes += max(0, len(prediction.shares) - FREE_NODES)
        if self.most_bytes is not None and self._nodes > (most := self.most_bytes // BYTES_A_NODE):
            raise LimitError(
                "limit_exceeded",
                f"Rows with missing values blend more than {most:,} leaves in all, the most that "
                "GRAFTWOOD_MAX_PREDICT_BYTES lets one request explain or give reasons for. "
                "Please send fewer such rows, or set `missing` to `stop` or `most_common`.",
            )

    def _spend(self, size: int) -> None:
        self._spent += size
        if self.most_bytes is None or self._spent <= self.most_bytes:
            return
        remedies = ["send fewer rows"]
        if self.asked:
            remedies.insert(0, "ask for fewer `reasons`")
        if self.explain:
            remedies.insert(0, "keep only a row's heaviest paths with a low `explain_limit`")
        raise LimitError(
            "limit_exceeded",
            f"The answer's explanations and reasons would pass {self.most_bytes:,} bytes, "
            f"twice GRAFTWOOD_MAX_PREDICT_BYTES. Please {', or '.join(remedies)}.",
        )


class Answerer:
    """Reads rows, predicts them with one version's tree, and counts them as traffic.

    It is made once for each version, and threads may share it.
    """

    def __init__(self, tree: Tree, counter: TrafficCounter | None = None) -> None:
        self.tree, self._counter = tree, counter
        tested = [feature.name for feature in tree.tested_features]
        self.reader = RowReader(features_to_read(tree), tested, tree.target.exposure)
        self.writer = RowWriter(tree.features)
        self.feature_names = [feature.name for feature in tree.features]
        self._predictor = Predictor(tree)
        self._at_leaf: dict[int, Answer] = {}
        self._segments = segments_by_node(tree) if tree.names else None
        self.width = len(tree.features) + tree.values.shape[1]  # cells that a row takes in memory

    def signature(self) -> dict[str, Any]:
        """What a caller must send, and what it may get."""
        return signature_of(self.tree) | {
            "tested": [feature.name for feature in self.tree.tested_features],
            "fractions": [f.name for f in self.reader.features if "fractions" in f.reading.styles],
            "reading": reading_document(self.tree.features),
        }

    def uncounted(self) -> "Answerer":
        """A copy whose answers do not count as traffic, for trying a case out."""
        twin = copy.copy(self)
        twin._counter = None
        return twin

    def answer(
        self, rows: Sequence[Any], **options: Unpack[PredictOptions]
    ) -> tuple[list[Answer], list[str]]:
        """An answer for each row, and warnings. Answers may be shared, so do not change them."""
        if len(rows) >= FEWEST_ROWS or explaining_option(options):
            results = self.answer_batch(list(rows), **options)
            return results.by_row(), results.batch.warnings
        cells, errors, warnings = self.reader.read(rows, *reading_options(options))
        return self.predict_few(rows, cells, errors, options.get("missing"))[0], warnings

    def answer_batch(
        self, given: RequestRows, most_bytes: int | None = None, **options: Unpack[PredictOptions]
    ) -> Results:
        """Like `answer`, but also takes columns, and returns arrays instead of a dict per row."""
        builder = ExplanationBuilder(options, most_bytes, [self.tree])
        batch = read_given(self.reader, given, *reading_options(options))
        return self.predict(batch, options, builder)

    def predict(
        self, batch: Batch, options: PredictOptions, builder: ExplanationBuilder
    ) -> Results:
        """Answer a batch that `reader` has read, and count it as traffic."""
        predictor, exposures = self._predictor, None
        if self.reader.exposure_at is not None:
            exposures = batch.cells[self.reader.exposure_at].copy()  # NaN in the rows that failed
            batch = batch._replace(cells=batch.cells[: len(self.tree.features)])
        if batch.errors:  # Their answers are dropped, so spare them a blend of every leaf.
            batch.cells[:, list(batch.errors)] = UNSEEN
        predictions = KERNEL.predict(predictor, batch.cells, options.get("missing"))
        ends = last_unsplit_nodes(predictions, batch.cells, partial(KERNEL.predict, predictor))
        results = Results(
            self.tree,
            batch,
            predictions,
            rows=np.arange(len(ends)),
            outputs=self.tree.target.outputs,
            expected=None if exposures is None else predictions.values[:, 0] * exposures,
            reports_errors=options.get("on_error") == "row",
            segments=None if self._segments is None else self._segments[ends].tolist(),
            explanations=builder.explanations(predictor, batch, predictions),
            reasons=builder.reasons(predictor, batch, predictions),
            has_codes=builder.asked is not None and builder.asked.coded,
        )
        if self._counter:
            blends = np.flatnonzero(predictions.nodes < 0)
            self._counter.count_batch(results, blends, ends[blends])
        return results

    def predict_few(
        self,
        rows: Sequence[Any],
        cells: list[list[float]],
        errors: Mapping[int, Failure],
        missing: str | None,
    ) -> tuple[list[Answer], dict[int, Prediction]]:
        """What `predict` and `by_row` give, in plain Python. A failed row has no prediction.

        It earns its lines: a request of one row takes a twentieth of the time of a batch of one.
        """
        answers: list[Answer] = []
        predictions, decided, counter = {}, [], self._counter
        exposure_at = self.reader.exposure_at
        for index, row in enumerate(rows):
            if error := errors.get(index):
                answers.append({"error": describe_error(error)})
                continue
            predictions[index] = prediction = self._predictor.predict_row(cells[index], missing)
            if (node := prediction.node) is not None:
                decided.append(node)
            if node is None or prediction.missing or prediction.fallback:
                end = self._predictor.last_unsplit_node(cells[index]) if node is None else node
                answer = self._describe(prediction, row, end)
                if counter:
                    counter.count_unusual(answer, end if node is None else None)
            elif node in self._at_leaf:
                answer = self._at_leaf[node]
            else:
                answer = self._at_leaf[node] = self._describe(prediction, row, node)
            if exposure_at is not None and (exposure := cells[index][exposure_at]) == exposure:
                rate = prediction.values[0]
                answer = {"value": rate, "expected": rate * exposure} | answer
            answers.append(answer)
        if counter:
            counter.count_request(decided, [cells[index] for index in predictions])
        return answers, predictions

    def _describe(self, prediction: Prediction, row: dict[str, Any], last_unsplit: int) -> Answer:
        tree, fallback = self.tree, None
        if prediction.fallback:
            node, feature, reason = prediction.fallback
            value = sent_value(row, tree.features[feature].name)
            fallback = describe_fallback(tree, node, value, reason)
        answer = answer_fields(tree.target.outputs, prediction.label, prediction.values) | {
            "node": prediction.node,
            "missing": [tree.features[feature].name for feature in prediction.missing],
            "fallback": fallback,
        }
        if self._segments is not None and (segment := self._segments[last_unsplit]) is not None:
            answer["segment"] = segment
        return answer
