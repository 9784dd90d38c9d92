"""The steps that every prediction endpoint shares: size limits, canary routing and logging.

An endpoint parses the body and passes a function that renders the answers. Log entries are spooled
after rendering and before replying, so every answer is logged and no failed request is.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import RequestRows
from graftwood.log.ids import no_id_warning, take_column_ids, take_row_ids
from graftwood.log.spool.entries import batch_entries, row_entries
from graftwood.log.spool.spool import Spool
from graftwood.log.store.entries import NewEntry
from graftwood.serving.answerer import (
    FEWEST_ROWS,
    ExplanationBuilder,
    PredictOptions,
    explaining_option,
    reading_options,
)
from graftwood.serving.results import Answer, RequestAnswers, Results
from graftwood.serving.routing import LoadedVersion, RoutingPlan, answer_with_canary, assign_row

Rendered = TypeVar("Rendered")
LIMIT_NAME = "set by GRAFTWOOD_MAX_PREDICT_BYTES"
ENTRY_BYTES, VALUE_BYTES = 300, 32
"""About what an entry takes in memory beside its row, and what each of its answer's values adds."""


def are_few(plan: RoutingPlan, rows: Sequence[Any], options: PredictOptions) -> bool:
    """Whether `answer_few` will do. It explains nothing, and cannot divide rows with a canary."""
    is_small = len(rows) == 1 or (len(rows) < FEWEST_ROWS and plan.canary is None)
    return is_small and not (options and explaining_option(options))


class Responder:
    """Answers prediction requests, and writes their log entries to the spool.

    Threads may share it. It may remove the id column from the rows that it is given.
    """

    def __init__(self, spool: Spool, max_predict_bytes: int) -> None:
        self._spool, self._size = spool, max_predict_bytes

    def answer_few(
        self,
        plan: RoutingPlan,
        rows: list[Any],
        request_id: str | None,
        render: Callable[[str, int, list[Answer], list[str]], Rendered],
        options: PredictOptions,
    ) -> Rendered:
        """The fast path, in plain Python, for rows that `are_few`.

        `render` is given the model, the version that answered, the answers and the warnings.
        """
        loaded, canary, id_column = plan.main, plan.canary, plan.id_column
        missing, (strict, on_error) = options.get("missing"), reading_options(options)
        if len(rows) > 1:
            self.check_rows(plan, len(rows))
        ids = None if id_column is None else take_row_ids(plan, id_column, rows)
        if canary:
            loaded, rows = assign_row(plan, canary, rows, ids[0] if ids else None, strict)
        answerer, number = loaded.answerer, loaded.number
        cells, errors, warnings = answerer.reader.read(rows, strict, on_error)
        answers, predictions = answerer.predict_few(rows, cells, errors, missing)
        if canary and not errors:
            answers = [answers[0] | {"version": number}]
        if id_column is None or ids is None or not plan.is_logged:
            return render(plan.model, number, answers, warnings)
        stamp = time.time(), number, request_id, missing, plan.origin
        entries = row_entries(stamp, answerer.writer, ids, rows, cells, predictions)
        if None in ids:
            warnings += _no_id_warnings(entries, id_column)
        rendered = render(plan.model, number, answers, warnings)
        self._spool.append(plan.model, entries, (loaded.id,))
        return rendered

    def answer(
        self,
        plan: RoutingPlan,
        given: RequestRows,
        request_id: str | None,
        render: Callable[[RequestAnswers], Rendered],
        options: PredictOptions,
    ) -> Rendered:
        """Answer any number of rows or columns, and return what `render` makes of the answers."""
        main, canary, id_column = plan.main, plan.canary, plan.id_column
        height = len(given) if isinstance(given, list) else given.height
        self.check_rows(plan, height)
        ids: list[str | None] = []
        if id_column is not None:
            if isinstance(given, list):
                ids = take_row_ids(plan, id_column, given)
            else:
                ids, given = take_column_ids(plan, id_column, given)
        if canary:
            ids, trees = ids or [None] * height, [main.answerer.tree, canary.answerer.tree]
            builder = ExplanationBuilder(options, 2 * self._size, trees)
            by_version = answer_with_canary(plan, canary, given, ids, options, builder)
        else:
            by_version = [(main, main.answerer.answer_batch(given, 2 * self._size, **options))]
        results = [each for _, each in by_version]
        warnings = list(dict.fromkeys(text for each in results for text in each.batch.warnings))
        answers = RequestAnswers(by_version[0][0].number, results, warnings)
        if id_column is None or not plan.is_logged:
            return render(answers)
        entries = self._entries(by_version, ids, request_id, options.get("missing"), plan.origin)
        answers.warnings += _no_id_warnings(entries, id_column)
        rendered = render(answers)
        self._spool.append(plan.model, entries, [loaded.id for loaded, _ in by_version])
        return rendered

    def most_rows(self, plan: RoutingPlan) -> int:
        """The row limit of a request. Even an empty row takes a cell per feature and value."""
        width = plan.main.answerer.width + (plan.canary.answerer.width if plan.canary else 0)
        return max(1, self._size // (2 * width))

    def check_rows(self, plan: RoutingPlan, rows: int) -> None:
        if rows > (most := self.most_rows(plan)):
            raise LimitError(
                "limit_exceeded",
                f"The request has {rows:,} rows. This model takes {most:,} at once, "
                f"the limit {LIMIT_NAME}.",
            )

    def _entries(
        self,
        by_version: list[tuple[LoadedVersion, Results]],
        ids: list[str | None],
        request_id: str | None,
        missing: str | None,
        origin: int,
    ) -> list[NewEntry]:
        """The request's entries for the log, or a refusal if they would take too much memory.

        An id's rows all go to one version, so the last that was sent stays the latest.
        Every entry spells out every feature, so they can be far larger than the request.
        """
        now, entries, room = time.time(), [], 4 * self._size
        for loaded, results in by_version:
            own = [ids[row] for row in results.rows.tolist()]
            stamp = now, loaded.number, request_id, missing, origin
            writer = loaded.answerer.writer
            beside = ENTRY_BYTES + VALUE_BYTES * results.predictions.values.shape[1]
            for entry in batch_entries(stamp, writer, own, results.batch, results.predictions):
                entries.append(entry)
                if (room := room - len(entry.row) - beside) < 0:
                    raise LimitError(
                        "limit_exceeded",
                        f"The request's log entries would pass {4 * self._size:,} bytes, four "
                        f"times GRAFTWOOD_MAX_PREDICT_BYTES. About {len(entries) - 1:,} such rows "
                        "fit. Please send fewer, or use a score job.",
                    )
        return entries


def _no_id_warnings(entries: list[NewEntry], id_column: str) -> list[str]:
    lacking = sum(entry.id is None for entry in entries)
    return [no_id_warning(lacking, id_column)] if lacking else []
