"""The explanations and reasons that one request asks for, within a bound on their size."""

from dataclasses import dataclass

from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import Batch
from graftwood.serving.results import Answer
from graftwood.trees.inspection.explanation import Explainer
from graftwood.trees.inspection.reasons import BatchReasons, batch_reasons
from graftwood.trees.predictor import Predictions, Predictor


@dataclass
class Grounds:
    """`most_bytes` bounds the JSON of both together, which can be far larger than the request."""

    explain: bool
    explain_limit: int | None
    reason_count: int | None
    most_bytes: int | None
    _spent: int = 0

    @classmethod
    def asked(
        cls, explain: bool | None, limit: int | None, reasons: int | None, most_bytes: int | None
    ) -> "Grounds":
        """A limit asks for an explanation, unless `explain` says no."""
        return cls(bool(limit) if explain is None else explain, limit, reasons, most_bytes)

    def explanations(
        self, predictor: Predictor, batch: Batch, missing: str | None
    ) -> list[Answer | None] | None:
        if not self.explain:
            return None
        explainer = Explainer(predictor.tree, self.explain_limit, self._spend)
        return [
            None
            if row in batch.errors
            else explainer.explain(predictor.predict_row(cells.tolist(), missing))
            for row, cells in enumerate(batch.cells.T)
        ]

    def reasons(
        self, predictor: Predictor, batch: Batch, predictions: Predictions, missing: str | None
    ) -> BatchReasons | None:
        if not self.reason_count:
            return None
        return batch_reasons(
            predictor, batch.cells, predictions, missing, self.reason_count, spend=self._spend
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
