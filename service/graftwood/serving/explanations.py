"""Building the explanations and reasons that a request asks for, within size and work limits."""

from dataclasses import dataclass

from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import Batch
from graftwood.serving.results import Answer
from graftwood.trees.inspection.explanation import Explainer
from graftwood.trees.inspection.reasons import BatchReasons, batch_reasons, ways_through
from graftwood.trees.predictor import Prediction, Predictions, Predictor

FREE_NODES = 32
"""A row may blend this many leaves before it counts against the request's work limit."""
BYTES_A_NODE = 512
"""Sets the work limit: one blended leaf for every so many bytes that the answer may have."""


@dataclass
class ExplanationBuilder:
    """Makes a request's explanations and reasons, and counts what they cost.

    `most_bytes` bounds the JSON of both together, which can be far larger than the request.
    """

    explain: bool
    explain_limit: int | None
    reason_count: int | None
    most_bytes: int | None
    _spent: int = 0
    _nodes: int = 0

    @classmethod
    def asked(
        cls, explain: bool | None, limit: int | None, reasons: int | None, most_bytes: int | None
    ) -> "ExplanationBuilder":
        """Build one from a request's options. A `limit` implies `explain`, unless that is False."""
        return cls(bool(limit) if explain is None else explain, limit, reasons, most_bytes)

    def explanations(
        self, predictor: Predictor, batch: Batch, predictions: Predictions, missing: str | None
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
                prediction = predictor.predict_row(batch.cells[:, row].tolist(), missing)
                if self.explain_limit:  # Without one, every node is paid for in bytes.
                    self._walked(prediction)
                before = self._spent
                known[way] = explainer.explain(prediction), self._spent - before
            explanations[row] = known[way][0]
        return explanations

    def reasons(
        self, predictor: Predictor, batch: Batch, predictions: Predictions, missing: str | None
    ) -> BatchReasons | None:
        if not self.reason_count:
            return None
        return batch_reasons(
            predictor,
            batch.cells,
            predictions,
            missing,
            self.reason_count,
            spend=self._spend,
            walked=self._walked,
        )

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
        if self.reason_count:
            remedies.insert(0, "ask for fewer `reasons`")
        if self.explain:
            remedies.insert(0, "keep only a row's heaviest paths with a low `explain_limit`")
        raise LimitError(
            "limit_exceeded",
            f"The answer's explanations and reasons would pass {self.most_bytes:,} bytes, "
            f"twice GRAFTWOOD_MAX_PREDICT_BYTES. Please {', or '.join(remedies)}.",
        )
