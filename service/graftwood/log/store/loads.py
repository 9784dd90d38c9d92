"""Adding a large score job's entries to a log, all or none, without holding up other writers.

Such a bulk insert is a load. It is written in many short transactions, and readers skip it while it
is hidden. The transaction that ends the job reveals it by changing one row. Afterwards
`finish_loads` joins it to the outcomes that were sent earlier or, if the job did not succeed,
removes it. Its entries are in the log's own tables all along, so erasure and expiry reach them like
any others.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from sqlalchemy import (
    ColumnElement,
    Connection,
    Dialect,
    Table,
    delete,
    exists,
    func,
    select,
    update,
)
from sqlalchemy.orm import Session

from graftwood.log.store.entries import ENTRIES_AT_ONCE, erased_ids
from graftwood.log.store.logs import keep_targets, lock_log, opaque_key, take_numbers
from graftwood.log.store.outcomes import (
    Candidate,
    Outcome,
    claimed,
    find_outcomes,
    rematch_outcomes,
)
from graftwood.log.store.removal import remove_entries
from graftwood.log.store.tallies import COUNTED_BY, CountedAnswer, TallyChanges
from graftwood.registry.records import Job, Log, LogEntry, LogLoad, LogOutcome, Origin
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.queries import PacedTransactions, prepare_insert, text_values
from graftwood.trees.monitor import StoppedError

if TYPE_CHECKING:
    import polars as pl

TURN_SECONDS = 0.25
"""About how long one batch may take, for which SQLite is locked."""
FEWEST_ROWS = 500
BATCH_BYTES = 2**24
POSTGRESQL_WRITERS = 2
"""How many batches it is sent at once. Each keeps one of its processors busy."""
Conditions = tuple[ColumnElement[bool], ...]


class _Batch(NamedTuple):
    """Entries that are ready to be stored in one transaction."""

    ids: "pl.Series"
    insert: Callable[[Connection], None]
    changes: TallyChanges


@dataclass(frozen=True)
class BulkLoad:
    """The bulk insert of one attempt at a score job. Its entries share `time`, in Unix seconds."""

    job: Job
    log: int
    number: int
    time: float

    @classmethod
    def begin(
        cls, session: Session, job: Job, time: float, versions: Iterable[int], rows: int
    ) -> Self:
        """Start a load, and reserve the numbers after its own for its entries."""
        if (log := lock_log(session, job.model)) is None:
            raise StoppedError  # The model is deleted, which it can be only once the job has ended.
        keep_targets(session, log, job.model, versions)
        number = take_numbers(session, log, 1 + rows)
        owner = {"job": job.id, "attempt": job.attempt}
        session.add(LogLoad(log=log, number=number, time=time, **owner))
        return cls(job, log, number, time)

    def add(
        self,
        database: Database,
        frames: Iterator["pl.DataFrame"],
        origin: Origin,
        missing: str | None,
        report: Callable[[int], None],
    ) -> None:
        """Store entries, hidden. `report` is told how many are done, and may raise to stop it.

        A frame has the columns id, version, row, label, probabilities and node, as the table does.
        Other threads store the batches, while this one makes the next.
        """
        dialect, turns = database.engine.dialect, PacedTransactions(database)
        writers = 1 if dialect.name == "sqlite" else POSTGRESQL_WRITERS

        def store(batch: _Batch) -> tuple[int, float]:
            with (turns if dialect.name == "sqlite" else database).transaction() as session:
                began = time.monotonic()
                self._store(session, batch)
                return len(batch.ids), time.monotonic() - began

        size, sent, done = FEWEST_ROWS, 0, 0
        storing = deque[Future[tuple[int, float]]]()
        with ThreadPoolExecutor(writers, "log-load") as threads:
            for frame in _regrouped(frames, lambda: size):  # noqa: B023 - it is meant to change
                batch = self._prepare(dialect, frame, self.number + 1 + sent, origin, missing)
                if len(storing) == writers:
                    rows, seconds = storing.popleft().result()
                    size = max(FEWEST_ROWS, min(4 * rows, int(rows / seconds * TURN_SECONDS)))
                    done += rows
                report(done)
                storing.append(threads.submit(store, batch))
                sent += frame.height
            for each in storing:
                each.result()

    def show(self, session: Session) -> None:
        """Reveal the entries to readers. Call it in the transaction in which the job succeeds."""
        session.execute(update(LogLoad).where(*self._which).values(is_hidden=False))

    @property
    def _which(self) -> Conditions:
        return LogLoad.log == self.log, LogLoad.number == self.number

    def _prepare(
        self,
        dialect: Dialect,
        frame: "pl.DataFrame",
        first: int,
        origin: Origin,
        missing: str | None,
    ) -> _Batch:
        import polars as pl

        numbered = frame.with_columns(number=pl.int_range(first, first + frame.height, eager=True))
        shared = {"log": self.log, "time": self.time, "load": self.number, "origin": origin.value}
        shared_text = {"request_id": self.job.request_id, "missing": missing}
        table, changes = cast("Table", LogEntry.__table__), TallyChanges()
        # A blend is tallied without its values.
        of_leaf = pl.when(pl.col("node").is_not_null()).then("probabilities")
        for *answer, rows in frame.group_by("version", "node", "label", of_leaf).len().iter_rows():
            counted = CountedAnswer.from_row([self.time, *answer, origin, self.number])
            changes.count(counted, None, rows)
        insert = prepare_insert(dialect, table, numbered, shared | shared_text)
        return _Batch(frame["id"], insert, changes)

    def _store(self, session: Session, batch: _Batch) -> None:
        # Nobody sees these rows before the commit, so the log is locked only for what follows.
        batch.insert(session.connection())
        lock_log(session, self.job.model)
        # Once the attempt is over, the load may be removed, and then nothing would hide a batch.
        if session.scalar(select(LogLoad.number).where(*self._which, _is_running())) is None:
            raise StoppedError
        batch.changes.write(session, self.log)
        if erased := erased_ids(session, self.log, batch.ids, self.time):
            theirs = LogEntry.id.in_(select(text_values(session, erased).c.value))
            remove_entries(session, self.log, theirs, LogEntry.load == self.number)


def _regrouped(
    frames: Iterator["pl.DataFrame"], size: Callable[[], int]
) -> Iterator["pl.DataFrame"]:
    """The same rows, `size()` at a time, or fewer if they are wide."""
    rest = next(frames, None)
    while rest is not None:
        while rest.height < size() and rest.estimated_size() < BATCH_BYTES:
            if (following := next(frames, None)) is None:
                break
            rest = rest.vstack(following)
        batch = rest.head(size())
        yield batch
        rest = rest.slice(batch.height) if rest.height > batch.height else next(frames, None)


def finish_loads(database: Database, model: str, stopping: Callable[[], bool]) -> None:
    """Complete a model's loads whose attempts are over. It is safe to stop, or to run twice."""
    with database.transaction() as session:
        of_model = select(LogLoad).join(Log, Log.key == LogLoad.log).where(Log.model == model)
        loads = session.scalars(of_model.where(~_is_running())).all()
        if any(load.is_hidden for load in loads):
            # This waits for a batch that is still being stored, which would otherwise be missed.
            lock_log(session, model)
    turns = PacedTransactions(database)
    for load in loads:
        for batch in _unfinished_batches(database, load, stopping):
            with turns.transaction() as session:
                if lock_log(session, model) != load.log:
                    return
                if load.is_hidden:
                    remove_entries(session, load.log, *batch)
                else:
                    changes = TallyChanges()
                    rematch_outcomes(session, load.log, *_offers(session, load.log, batch), changes)
                    changes.write(session, load.log)
        if not stopping():
            with database.transaction() as session:
                session.execute(delete(LogLoad).filter_by(log=load.log, number=load.number))


def _is_running() -> ColumnElement[bool]:
    """SQL condition: the attempt that writes a load has not ended. Once false, it stays so."""
    attempt = Job.id == LogLoad.job, Job.attempt == LogLoad.attempt
    return exists().where(*attempt, Job.state == "running")


def _unfinished_batches(
    database: Database, load: LogLoad, stopping: Callable[[], bool]
) -> Iterator[Conditions]:
    """The batches to remove, or to join to outcomes. Finding them takes no lock."""
    with database.transaction() as session:
        newest = session.scalars(select(Log.last_number).filter_by(key=load.log)).one()
        most_entries = newest - load.number
        outcomes = select(LogOutcome.id).filter_by(log=load.log).limit(most_entries).subquery()
        has_few = session.scalars(select(func.count()).select_from(outcomes)).one() < most_entries
    # Whichever there are fewer of lead to the others.
    batches = _batches_by_outcome if has_few and not load.is_hidden else _batches_by_number
    for batch in batches(database, load):
        if stopping():
            return
        with database.transaction() as session:
            is_due = load.is_hidden or claimed(*_offers(session, load.log, batch))
        if is_due:
            yield batch


def _batches_by_number(database: Database, load: LogLoad) -> Iterator[Conditions]:
    """All of a load's entries."""
    # The time never leaves the database. It only leads the index to the entries.
    then = select(LogLoad.time).filter_by(log=load.log, number=load.number).scalar_subquery()
    its = LogEntry.log == opaque_key(load.log), LogEntry.time == then, LogEntry.load == load.number
    numbers = select(LogEntry.number).where(*its).order_by(LogEntry.number).limit(ENTRIES_AT_ONCE)
    last = load.number
    while True:
        with database.transaction() as session:
            following = numbers.where(LogEntry.number > last).subquery()
            if (end := session.scalar(select(func.max(following.c.number)))) is None:
                return
        yield *its, LogEntry.number > last, LogEntry.number <= end
        last = end


def _batches_by_outcome(database: Database, load: LogLoad) -> Iterator[Conditions]:
    """Those of a load's entries whose ids have an outcome."""
    its = LogEntry.log == opaque_key(load.log), LogEntry.load == load.number
    of_log = select(LogOutcome.id).where(LogOutcome.log == opaque_key(load.log))
    first, last = of_log.order_by(LogOutcome.id).limit(ENTRIES_AT_ONCE), ""
    while True:
        with database.transaction() as session:
            if not (ids := session.scalars(first.where(LogOutcome.id > last)).all()):
                return
            theirs = LogEntry.id.in_(select(text_values(session, ids).c.value))
        yield *its, theirs
        last = ids[-1]


def _offers(
    session: Session, log: int, batch: Conditions
) -> tuple[dict[str, Outcome], list[tuple[str, Candidate]]]:
    """The outcomes of a batch's ids, and its entries that could have them."""
    outcome = select(LogOutcome.id).where(
        LogOutcome.log == LogEntry.log, LogOutcome.id == LogEntry.id
    )
    # Not a join, for which PostgreSQL may read all the outcomes.
    query = select(LogEntry.id, LogEntry.number, *COUNTED_BY)
    found = session.connection().execute(
        query.where(*batch, outcome.scalar_subquery().is_not(None))
    )
    entries = [(row.id, Candidate(row.number, CountedAnswer.from_row(row))) for row in found]
    return find_outcomes(session, log, dict(entries)), entries
