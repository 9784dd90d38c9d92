"""Looking up log entries, and predicting logged rows again to explain or replay them.

These predictions do not count as traffic.
"""

from collections import defaultdict
from datetime import datetime
from typing import Annotated, Any, NamedTuple, NotRequired, cast

from graftwood.backend import Backend
from graftwood.declaration import Option
from graftwood.errors import NotFoundError
from graftwood.log.ids import checked_id
from graftwood.log.live.grading import grader_for
from graftwood.log.spool.entries import written_rules
from graftwood.log.store.entries import Entry, find_entries
from graftwood.log.store.logs import record_use
from graftwood.registry import versions
from graftwood.registry.records import Source
from graftwood.registry.sql.queries import PAGE_SIZE, Page
from graftwood.serving.answerer import Answerer
from graftwood.serving.results import Answer, AnswerFields, Fallback
from graftwood.trees.footprint import served_bytes
from graftwood.trees.inspection.reasons import Reason
from graftwood.trees.predictor import MissingRule
from graftwood.versions.page_cache import cached

REASONS = 5
MOST_PATHS = 12
"""Of a blend's paths, only the heaviest are given."""


def for_logged_rows(answerer: Answerer) -> Answerer:
    """A copy of an answerer that reads rows as the log writes them."""
    twin, reader = answerer.uncounted(), answerer.reader
    twin.reader = reader.with_rules(written_rules(reader.features, reader.rules))
    return twin


class EntryJson(AnswerFields):
    """A log entry. What follows `outcome` is not stored, but worked out again by its version."""

    id: str | None
    time: datetime
    version: int
    request_id: str | None
    source: Annotated[Source, Option("`score` is for a row of a scored file.")]
    row: Annotated[dict[str, Any], Option("The features as they were read. Null is missing.")]
    node: Annotated[int | None, Option("The deciding node; null for a blend.")]
    outcome: Annotated[str | float | None, Option("The class, the amount, or the count of events.")]
    exposure: NotRequired[Annotated[float, Option("That of the outcome, if it is a count.")]]
    missing: Annotated[list[str], Option("Tested features that had no value.")]
    fallback: Fallback | None
    segment: Annotated[str | None, Option("The nearest name on its path.")]
    path: Annotated[
        list[dict[str, Any]] | None,
        Option("The tests passed. It and what follows are null if the version is deleted."),
    ]
    reasons: list[Reason] | None
    explain: Annotated[dict[str, Any] | None, Option("As in a prediction.")]


class ExplainedEntry(NamedTuple):
    """An entry, and its version's explained answer to its row, if that was worked out."""

    stored: Entry
    again: Answer | None

    def as_json(self) -> EntryJson:
        entry, again = self.stored, self.again or {}
        grader = grader_for(entry.target.task)
        outcome, *more = [None] if entry.outcome is None else grader.cells(entry.outcome)
        return {
            **cast("EntryJson", entry.answer | dict(zip(grader.keys[1:], more, strict=False))),
            "id": entry.id,
            "time": entry.time,
            "version": entry.version,
            "request_id": entry.request_id,
            "source": entry.source,
            "row": entry.row,
            "node": entry.node,
            "outcome": outcome,
            "missing": again.get("missing", []),
            "fallback": again.get("fallback"),
            "segment": again.get("segment"),
            "path": again["explain"]["path"] if again else None,
            "reasons": again.get("reasons"),
            "explain": again.get("explain"),
        }


def look_up(
    backend: Backend,
    model: str,
    id: str | None,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
    reasons: int = REASONS,
    explain: bool = True,
    by: str | None = None,
) -> Page[ExplainedEntry]:
    """A page of one id's entries, or of everyone's, newest first.

    Without `explain` it gives only what is stored, and loads no tree. History records that `by`
    read them.
    """
    wanted = None if id is None else checked_id(id)
    with backend.database.transaction() as session:
        page = find_entries(session, model, wanted, cursor, limit)
        record_use(session, "log_read", by, model, len(page.items))
    answers = _answer_again(backend, model, page.items, reasons) if explain else {}
    items = [ExplainedEntry(entry, answers.get(at)) for at, entry in enumerate(page.items)]
    return Page(items, page.next)


def _answer_again(
    backend: Backend, model: str, entries: list[Entry], reasons: int
) -> dict[int, Answer]:
    """Explained answers by entry index, for the entries whose version still exists."""
    alike: dict[tuple[int, MissingRule | None], list[int]] = defaultdict(list)
    for at, entry in enumerate(entries):
        alike[entry.version, entry.missing].append(at)
    found: dict[int, Answer] = {}
    for (number, missing), places in alike.items():
        try:
            answerer = _answerer(backend, model, number)
        except NotFoundError:
            continue
        rows = [entries[at].row for at in places]
        answers, _ = answerer.answer(
            rows, missing=missing, explain_limit=MOST_PATHS, reasons=reasons
        )
        found.update(zip(places, answers, strict=True))
    return found


def _answerer(backend: Backend, model: str, number: int) -> Answerer:
    with backend.database.transaction() as session:
        version_id = versions.get_version(session, model, number).id

    def load() -> Answerer:
        with backend.database.transaction() as session:
            packed = versions.read_packed(session, version_id, "pruned")
        return for_logged_rows(Answerer(versions.unpack_tree(packed)))

    return cached(backend, ("log answerer", version_id), load, lambda each: served_bytes(each.tree))
