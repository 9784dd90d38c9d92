"""Moves entries from the spool to the database, from a thread, so that no request waits for it.

The database holds each stream's position, and moves it in the transaction that stores the entries.
The shipper remembers no position of its own. So after a kill, or a commit whose acknowledgement
was lost, it goes on from wherever the database really is.
"""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import exc, select
from sqlalchemy.orm import Session

from graftwood.errors import InputError, UnavailableError
from graftwood.log.spool.spool import Spool
from graftwood.log.spool.streams import READ_BYTES, Stream, streams_in
from graftwood.log.store import shipping
from graftwood.log.store.entries import NewEntry, add_entries
from graftwood.log.store.logs import lock_log, read_targets
from graftwood.log.store.shipping import Cause, Loss
from graftwood.periodic import Periodic
from graftwood.registry.records import Model, SpoolStream, Version
from graftwood.registry.sql.database import Database, set_pragmas
from graftwood.registry.sql.migration import check_migrated

SHIPMENT_BYTES = 2**23  # A commit rewrites much of the index of ids, so fewer commits are cheaper.
CACHE_KIB = 2**15
"""SQLite's cache for a shipment. With less, it would write the index's pages many times over."""
# Errors that a bad entry causes. Any other may be temporary, so the entries are tried again.
BAD_ENTRY = (exc.DataError, exc.IntegrityError, InputError, ValueError, TypeError, LookupError)

log = logging.getLogger(__name__)


EntriesByVersions = dict[tuple[str, ...], list[NewEntry]]
"""A model's entries, by the ids of the versions that answered their requests."""


@dataclass
class Shipment:
    """The entries and losses between two positions of a stream, stored in one transaction."""

    start: int
    end: int
    complete_at: float  # the time of the last entry up to `end`
    entries: dict[str, EntriesByVersions] = field(default_factory=dict)  # by model
    losses: list[Loss] = field(default_factory=list)


def read_shipments(stream: Stream, start: int, end: int, complete_at: float) -> Iterator[Shipment]:
    shipment = Shipment(start, start, complete_at)
    lost: Cause | None = None  # since the last good line
    for piece, position in stream.read(start, end, min(READ_BYTES, SHIPMENT_BYTES)):
        shipment.end = position
        if not isinstance(piece, list):
            lost = lost or piece
            continue
        if lost:
            first = min(entries[0].time for *_, entries in piece)
            shipment.losses.append(Loss(lost, shipment.complete_at, first))
            lost = None
        for model, version_ids, entries in piece:
            shipment.entries.setdefault(model, {}).setdefault(version_ids, []).extend(entries)
        shipment.complete_at = max(entries[-1].time for *_, entries in piece)
        if position - shipment.start >= SHIPMENT_BYTES:
            yield shipment
            shipment = Shipment(position, position, shipment.complete_at)
    if lost:
        shipment.losses.append(Loss(lost, shipment.complete_at, time.time()))
    if shipment.end > shipment.start:
        yield shipment


def store_shipment(
    session: Session, shipment: Shipment, models: list[str], has_bad_entry: bool
) -> None:
    """Store a shipment's entries and gaps. A gap is recorded for each of `models` as well.

    An entry that the database refuses raises, unless it is known that the shipment has one.
    """
    set_pragmas(session, cache_size=-CACHE_KIB)
    for loss in shipment.losses:
        record_loss(session, sorted({*models, *shipment.entries}), loss)
    for model in sorted(shipment.entries):  # All lock logs in this order, so none deadlock.
        entries = _of_this_model(session, model, shipment.entries[model])
        if has_bad_entry:
            _record_lost(session, model, "refused", _add(session, model, entries))
        else:
            add_entries(session, model, entries)  # with no savepoint, which copies each page


def record_loss(session: Session, models: list[str], loss: Loss) -> None:
    if models:
        log.error("The log of %s has a gap. %s", ", ".join(models), shipping.DETAILS[loss.cause])
        shipping.record_gap(session, models, loss)


def _of_this_model(session: Session, model: str, shipped: EntriesByVersions) -> list[NewEntry]:
    """The entries that belong to the model that now has this name.

    Those of a deleted model go with it. Those of a version that a restore took away leave a gap,
    since its number may by now mean another tree.
    """
    key = lock_log(session, model)  # first, so that nothing is deleted meanwhile
    held = select(Version.id, Version.number).filter_by(model=model)
    numbers = dict(session.execute(held).all())
    last = session.scalar(select(Model.last_number).filter_by(name=model)) or 0
    deleted = set(range(1, last + 1)).difference(numbers.values())
    remembered = deleted.intersection(read_targets(session, key)) if key else set()
    kept, unknown = list[NewEntry](), list[NewEntry]()
    for version_ids, entries in shipped.items():
        known = {*remembered, *map(numbers.get, version_ids)} if key else set()
        kept += (found := [entry for entry in entries if entry.version in known])
        if len(found) < len(entries):
            accounted_for = known | deleted
            unknown += [entry for entry in entries if entry.version not in accounted_for]
    _record_lost(session, model, "unknown_version", unknown)
    return kept


def _add(session: Session, model: str, entries: list[NewEntry]) -> list[NewEntry]:
    """Store the entries, and return those that the database refuses, found by bisection."""
    try:
        with session.begin_nested():
            add_entries(session, model, entries)
    except BAD_ENTRY as error:
        if len(entries) <= 1:
            # Not its message, which may quote the row.
            log.error("An entry of %s was refused with %s.", model, type(error).__name__)
            return entries
        half = len(entries) // 2
        return _add(session, model, entries[:half]) + _add(session, model, entries[half:])
    return []


def _record_lost(session: Session, model: str, cause: Cause, entries: list[NewEntry]) -> None:
    if times := [entry.time for entry in entries]:
        record_loss(session, [model], Loss(cause, min(times), max(times), len(times)))


SHIP_SECONDS = 0.5
REPORT_SECONDS = 5.0
"""The interval of an idle process's heartbeat. It is well within `shipping.SILENT_SECONDS`."""
STOP_SECONDS = 20.0
"""The longest that a stopping process ships for. The server kills it soon after."""
PATIENCE_SECONDS = 2.0
"""How long a request that reads the log waits for the shipper."""
SHIPMENTS_A_TURN = 8
"""The most that a stream ships in one turn, so that its backlog does not hold up the others."""


class Shipper:
    """Ships this process's stream, and those that dead processes left in the same spool."""

    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool
        self._is_migrated = False
        self._idle_at = 0  # There is nothing to do until the spool has been written past this.
        self._reported_at = -math.inf
        self._shipping = threading.Lock()
        self._shipped = threading.Condition()
        failure = "Log entries are waiting in the spool."
        self._loop = Periodic("shipper", self._round, SHIP_SECONDS, failure, at_end=self._finish)
        self._loop.start()

    def flush(self) -> None:
        """Ship all that has been written so far, or raise."""
        self._spool.seal()
        while self._ship():
            pass

    def catch_up(self) -> None:
        """Wait a moment for this process's entries, so that its latest answers can be read."""
        if (written := self._spool.written) > self._idle_at:
            self._loop.wake()
            with self._shipped:
                self._shipped.wait_for(lambda: self._idle_at >= written, PATIENCE_SECONDS)

    def close(self) -> None:
        """Stop the spool and ship the rest. What cannot be shipped waits for the next server."""
        if not self._loop.is_stopping:
            self._spool.stop()
            self._loop.stop(STOP_SECONDS)

    def _round(self) -> float | None:
        """Ship, and ask for no pause if more is left."""
        try:
            return 0 if self._ship() else None
        except UnavailableError:
            if self._spool.written == self._idle_at:
                return None  # Nothing waits, and the mirror logs the outage.
            raise

    def _finish(self) -> None:
        if (stream := self._spool.stream).is_locked:
            with self._shipping, self._loop.surviving():
                self._spool.claim(self._database)
                while self._ship_rest(stream, self._spool.written):
                    pass
            stream.unlock()
        # The machine may be going for good, so dead processes' streams are shipped too.
        while streams_in(self._spool.folder) and self._ship():
            pass

    def _ship(self) -> bool:
        """Give each stream a turn, and say whether any has more."""
        with self._shipping:
            if not self._is_migrated:
                check_migrated(self._database)
                self._is_migrated = True
            self._spool.claim(self._database)
            is_behind = self._ship_own()
            for stream in self._spool.other_streams():
                with self._loop.surviving(OSError):  # An unreadable one holds up no other.
                    is_behind |= self._adopt(stream)
            return is_behind

    def _ship_own(self) -> bool:
        spool, stream = self._spool, self._spool.stream
        is_due = time.monotonic() - self._reported_at >= REPORT_SECONDS
        has_news = spool.written > self._idle_at or spool.is_refusing
        if self._loop.is_stopping or not (is_due or has_news):
            return False
        now = datetime.now(UTC)
        with self._database.transaction() as session:
            if is_due and shipping.logged_models(session):
                spool.prepare()  # so that the database knows of the stream before any outage
            if not (stream.is_locked or spool.is_refusing):
                self._reported_at = time.monotonic()
                return False
            written = spool.written
            state = shipping.report(
                session,
                stream.name,
                stream.started,
                written,
                is_open=stream.is_locked,
                is_refusing=spool.is_refusing,
            )
            if state.shipped == written:
                state.complete_at = now
        if is_due:
            self._reported_at = time.monotonic()
        if state.shipped >= spool.sealed:  # Sealing in an outage would only make many small files.
            spool.seal()
        if self._ship_turn(stream, state, end := spool.sealed):
            return True
        with self._shipped:
            self._idle_at = end
            self._shipped.notify_all()
        return False

    def _adopt(self, stream: Stream) -> bool:
        """Give another process's stream a turn if its writer has died. True if more is left."""
        try:
            if not stream.try_lock():
                return False
            with self._database.transaction() as session:
                # An empty database may be about to be restored, and would drop every entry.
                if not shipping.has_models(session):
                    return False
            return self._ship_rest(stream, stream.end())
        finally:
            stream.unlock()

    def _ship_rest(self, stream: Stream, end: int) -> bool:
        """Give a turn to a stream that has ended, and remove it once it is all shipped."""
        with self._database.transaction() as session:
            is_closed = shipping.is_closed(session, stream.name, end)
            state = (
                None if is_closed else shipping.report(session, stream.name, stream.started, end)
            )
        if state is not None:
            # Its writer may have reported more than is left on the disk.
            if self._ship_turn(stream, state, state.written):
                return True
            with self._database.transaction() as session:
                complete_at = shipping.close_stream(session, stream.name)
                if booted := stream.cut_short_by():
                    record_loss(session, state.models, Loss("power_cut", complete_at, booted))
        self._spool.confirm_owner()
        stream.remove()
        return False

    def _ship_turn(self, stream: Stream, state: SpoolStream, end: int) -> bool:
        """Ship some shipments from the stream's position, and say whether `end` is still ahead."""
        position = state.shipped
        shipments = read_shipments(stream, position, end, state.complete_at.timestamp())
        for shipment in islice(shipments, SHIPMENTS_A_TURN):
            is_stored = None
            with suppress(*BAD_ENTRY):  # Not in a handler: a later error would quote this one.
                is_stored = self._store(state, shipment, has_bad_entry=False)
            if is_stored is None:
                is_stored = self._store(state, shipment, has_bad_entry=True)
            if not is_stored:
                return True
            position = shipment.end
        self._spool.confirm_owner()
        stream.trim(position, end)
        self._spool.measure()
        return position < end

    def _store(self, state: SpoolStream, shipment: Shipment, *, has_bad_entry: bool) -> bool:
        """False if the stream's position has moved, and so nothing was stored."""
        with self._database.transaction() as session:
            span = shipment.start, shipment.end
            if is_next := shipping.advance(session, state.name, *span, shipment.complete_at):
                store_shipment(session, shipment, state.models, has_bad_entry)
        return is_next
