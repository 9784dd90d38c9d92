"""Answering a request at any door: its limits, the canary, and the log.

A door reads a body and says how to render the answers. Its entries are spooled once that is
done, so that no answer leaves without its entry and no refusal leaves one.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import Given, read_given
from graftwood.registry.log.entries import NewEntry
from graftwood.serving.answering.grounds import Grounds
from graftwood.serving.answering.kernel import FEWEST_ROWS
from graftwood.serving.answering.results import Answer
from graftwood.serving.canary.dividing import answer_divided, assign_row
from graftwood.serving.lineup import Lineup
from graftwood.serving.log.entries import batch_entries, row_entries
from graftwood.serving.log.sent_ids import no_id_warning, take_column_ids, take_row_ids
from graftwood.serving.log.spool import Spool
from graftwood.serving.portions import Answered, Portion

Rendered = TypeVar("Rendered")
LIMIT_NAME = "set by GRAFTWOOD_MAX_PREDICT_BYTES"
ENTRY_BYTES, CLASS_BYTES = 300, 32
"""About what an entry takes in memory beside its row, and what each class adds."""


def are_few(lineup: Lineup, rows: Sequence[Any]) -> bool:
    """Whether `answer_few` takes these rows. A canary may divide two."""
    return len(rows) == 1 or (len(rows) < FEWEST_ROWS and lineup.canary is None)


class Responder:
    """Answers requests, and spools their entries. Threads may share it.

    It may change the rows that it is given, by taking their ids out.
    """

    def __init__(self, spool: Spool, max_predict_bytes: int) -> None:
        self._spool, self._size = spool, max_predict_bytes

    def answer_few(
        self,
        lineup: Lineup,
        rows: list[Any],
        request_id: str | None,
        render: Callable[[str, int, list[Answer], list[str]], Rendered],
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
    ) -> Rendered:
        """The quick way, in plain Python, for rows that `are_few` and need no grounds.

        `render` is given the model, the version that answered, the answers and the warnings.
        """
        contender, canary, id_column = lineup.main, lineup.canary, lineup.id_column
        if len(rows) > 1:
            self.check_rows(lineup, len(rows))
        ids = None if id_column is None else take_row_ids(lineup, id_column, rows)
        if canary:
            contender, rows = assign_row(lineup, canary, rows, ids[0] if ids else None, strict)
        answerer, number = contender.answerer, contender.number
        cells, errors, warnings = answerer.reader.read(rows, strict, on_error)
        answers, predictions = answerer.predict_each(rows, cells, errors, missing)
        if canary and not errors:
            answers = [answers[0] | {"version": number}]
        if id_column is None or ids is None or not lineup.is_logged:
            return render(lineup.model, number, answers, warnings)
        stamp = time.time(), number, request_id, missing, lineup.origin
        entries = row_entries(stamp, answerer.writer, ids, rows, cells, predictions)
        if None in ids:
            warnings += _no_id_warnings(entries, id_column)
        rendered = render(lineup.model, number, answers, warnings)
        self._spool.append(lineup.model, entries, (contender.id,))
        return rendered

    def answer(
        self,
        lineup: Lineup,
        given: Given,
        request_id: str | None,
        render: Callable[[Answered], Rendered],
        missing: str | None = None,
        strict: bool = False,
        on_error: str = "fail",
        explain: bool | None = None,
        explain_limit: int | None = None,
        reasons: int | None = None,
    ) -> Rendered:
        """Answer any number of rows or columns, and return what `render` makes of the answers."""
        main, canary, id_column = lineup.main, lineup.canary, lineup.id_column
        height = len(given) if isinstance(given, list) else given.height
        self.check_rows(lineup, height)
        ids: list[str | None] = []
        if id_column is not None:
            if isinstance(given, list):
                ids = take_row_ids(lineup, id_column, given)
            else:
                ids, given = take_column_ids(lineup, id_column, given)
        grounds = Grounds.asked(explain, explain_limit, reasons, 2 * self._size)
        if canary:
            ids = ids or [None] * height
            portions = answer_divided(
                lineup, canary, given, ids, grounds, missing, strict, on_error
            )
            each = (warning for one in portions for warning in one.results.batch.warnings)
            answered = Answered(portions, list(dict.fromkeys(each)))
        else:
            batch = read_given(main.answerer.reader, given, strict, on_error)
            results = main.answerer.predict(batch, grounds, missing, on_error)
            answered = Answered([Portion(main, results)], batch.warnings)
        if id_column is None or not lineup.is_logged:
            return render(answered)
        entries = self._entries(answered, ids, request_id, missing, lineup.origin)
        answered.warnings += _no_id_warnings(entries, id_column)
        rendered = render(answered)
        self._spool.append(lineup.model, entries, [one.contender.id for one in answered.portions])
        return rendered

    def most_rows(self, lineup: Lineup) -> int:
        """How many rows a request may have. Even an empty one takes a cell a feature and class."""
        width = lineup.main.answerer.width + (lineup.canary.answerer.width if lineup.canary else 0)
        return max(1, self._size // (2 * width))

    def check_rows(self, lineup: Lineup, rows: int) -> None:
        if rows > (most := self.most_rows(lineup)):
            raise LimitError(
                "limit_exceeded",
                f"The request has {rows:,} rows. This model takes {most:,} at once, "
                f"the limit {LIMIT_NAME}.",
            )

    def _entries(
        self,
        answered: Answered,
        ids: list[str | None],
        request_id: str | None,
        missing: str | None,
        origin: int,
    ) -> list[NewEntry]:
        """The request's entries for the log, or a refusal if they would take too much memory.

        An id's rows are all in one portion, so the last that was sent stays the latest.
        Every entry spells out every feature, so they can be far larger than the request.
        """
        now, entries, room = time.time(), [], 4 * self._size
        for contender, results, rows in answered.portions:
            own = ids if rows is None else [ids[row] for row in rows.tolist()]
            stamp = now, contender.number, request_id, missing, origin
            writer = contender.answerer.writer
            beside = ENTRY_BYTES + CLASS_BYTES * len(results.tree.classes)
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
