"""Looking up log entries, and predicting logged rows again to explain or replay them.

These predictions do not count as traffic.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from graftwood.backend import Backend
from graftwood.errors import NotFoundError
from graftwood.log.ids import checked_id
from graftwood.log.spool.entries import written_rules
from graftwood.log.store.entries import Cell, Entry, find_entries
from graftwood.log.store.logs import record_use
from graftwood.registry import versions
from graftwood.registry.records import Source
from graftwood.registry.sql.queries import PAGE_SIZE, Page
from graftwood.serving.answerer import Answerer
from graftwood.serving.results import Answer, Results
from graftwood.trees.footprint import served_bytes
from graftwood.versions.page_cache import cached


def answer_logged(
    answerer: Answerer, rows: Sequence[Any], missing: str | None, **options: Any
) -> tuple[list[Answer], list[str]]:
    """An answer for each entry's row, and warnings. `options` are those of `Answerer.answer`."""
    return _for_logged_rows(answerer).answer(rows, missing=missing, **options)


def results_logged(
    answerer: Answerer, rows: Sequence[Any], missing: str | None, **options: Any
) -> Results:
    """Like `answer_logged`, but returns arrays instead of a dict per row."""
    return _for_logged_rows(answerer).answer_batch(list(rows), missing=missing, **options)


def _for_logged_rows(answerer: Answerer) -> Answerer:
    twin, reader = answerer.uncounted(), answerer.reader
    twin.reader = reader.with_rules(written_rules(reader.features, reader.rules))
    return twin


REASONS = 5
MOST_PATHS = 12
"""Of a blend's paths, only the heaviest are given."""


@dataclass(frozen=True)
class ExplainedEntry:
    """A log entry with its explanation.

    The fields after `outcome` are not stored, but recomputed by the version that answered. They
    have the same shape as in a prediction, and are empty if that version has been deleted.
    """

    id: str | None
    time: datetime
    version: int
    request_id: str | None
    row: dict[str, Cell]
    label: str
    probabilities: dict[str, float]
    node: int | None
    source: Source
    outcome: str | None
    missing: list[str] = field(default_factory=list)
    fallback: Answer | None = None
    segment: str | None = None
    path: list[Answer] | None = None
    reasons: list[Answer] | None = None
    explain: Answer | None = None

    @property
    def answer(self) -> Answer:
        """The entry in the shape of a prediction's answer."""
        optional = {"segment": self.segment, "reasons": self.reasons, "explain": self.explain}
        return {
            "class": self.label,
            "probabilities": self.probabilities,
            "node": self.node,
            "missing": self.missing,
            "fallback": self.fallback,
            **{name: value for name, value in optional.items() if value is not None},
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
    items = [_explained(entry, answers.get(at)) for at, entry in enumerate(page.items)]
    return Page(items, page.next)


def _answer_again(
    backend: Backend, model: str, entries: list[Entry], reasons: int
) -> dict[int, Answer]:
    """Explained answers by entry index, for the entries whose version still exists."""
    alike: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for at, entry in enumerate(entries):
        alike[entry.version, entry.missing].append(at)
    found: dict[int, Answer] = {}
    for (number, missing), places in alike.items():
        try:
            answerer = _answerer(backend, model, number)
        except NotFoundError:
            continue
        rows = [entries[at].row for at in places]
        answers, _ = answer_logged(
            answerer, rows, missing, explain_limit=MOST_PATHS, reasons=reasons
        )
        found.update(zip(places, answers, strict=True))
    return found


def _answerer(backend: Backend, model: str, number: int) -> Answerer:
    with backend.database.transaction() as session:
        version_id = versions.get_version(session, model, number).id

    def load() -> Answerer:
        with backend.database.transaction() as session:
            packed = versions.read_packed(session, version_id, "pruned")
        return Answerer(versions.unpack_tree(packed))

    return cached(backend, ("answerer", version_id), load, lambda each: served_bytes(each.tree))


def _explained(entry: Entry, again: Answer | None) -> ExplainedEntry:
    explained_fields: dict[str, Any] = {}
    if again:
        names = ("missing", "fallback", "segment", "reasons", "explain")
        explained_fields = {name: again.get(name) for name in names} | {
            "path": again["explain"]["path"]
        }
    return ExplainedEntry(
        id=entry.id,
        time=entry.time,
        version=entry.version,
        request_id=entry.request_id,
        row=entry.row,
        label=entry.class_name,
        probabilities=entry.probabilities,
        node=entry.node,
        source=entry.source,
        outcome=entry.outcome,
        **explained_fields,
    )
