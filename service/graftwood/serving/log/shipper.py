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
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice

from graftwood.errors import UnavailableError
from graftwood.registry.log import shipping
from graftwood.registry.log.shipping import Loss
from graftwood.registry.records.shipping import SpoolStream
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.serving.log.shipments import read_shipments, record_loss, store_shipment
from graftwood.serving.log.spool import Spool
from graftwood.serving.log.streams import Stream, streams_in

SHIP_SECONDS = 0.5
REPORT_SECONDS = 5.0
"""How often an idle process says that it lives. It is well within `shipping.SILENT_SECONDS`."""
STOP_SECONDS = 20.0
"""The longest that a stopping process ships for. The server kills it soon after."""
PATIENCE_SECONDS = 2.0
"""How long a request that reads the log waits for the shipper."""
COMPLAIN_SECONDS = 60.0
SHIPMENTS_A_TURN = 8
"""So that one stream's backlog does not hold up the others."""

log = logging.getLogger(__name__)


class Shipper:
    """Ships this process's stream, and those that dead processes left in the same spool."""

    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool
        self._is_migrated = False
        self._idle_at = 0  # There is nothing to do until the spool has been written past this.
        self._reported_at = self._complained_at = -math.inf
        self._shipping = threading.Lock()
        self._shipped = threading.Condition()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="shipper", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        """Ship all that has been written so far, or raise."""
        self._spool.seal()
        while self._ship():
            pass

    def catch_up(self) -> None:
        """Wait a moment for this process's entries, so that its latest answers can be read."""
        if (written := self._spool.written) > self._idle_at:
            self._wake.set()
            with self._shipped:
                self._shipped.wait_for(lambda: self._idle_at >= written, PATIENCE_SECONDS)

    def close(self) -> None:
        """Stop the spool and ship the rest. What cannot be shipped waits for the next server."""
        if not self._stopping.is_set():
            self._spool.stop()
            self._stopping.set()
            self._wake.set()
            self._thread.join(STOP_SECONDS)

    def _run(self) -> None:
        self._wake.wait(SHIP_SECONDS)
        while not self._stopping.is_set():
            self._wake.clear()
            with self._surviving():
                if self._ship():
                    continue
            if not self._stopping.is_set():
                self._wake.wait(SHIP_SECONDS)
        if (stream := self._spool.stream).is_locked:
            with self._shipping, self._surviving():
                self._spool.claim(self._database)
                while self._ship_rest(stream, self._spool.written):
                    pass
            stream.unlock()
        with self._surviving():  # The machine may be going for good, with dead processes' streams.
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
                is_behind |= self._adopt(stream)
            return is_behind

    def _ship_own(self) -> bool:
        spool, stream = self._spool, self._spool.stream
        is_due = time.monotonic() - self._reported_at >= REPORT_SECONDS
        has_news = spool.written > self._idle_at or spool.is_refusing
        if self._stopping.is_set() or not (is_due or has_news):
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
        try:
            if not stream.try_lock():
                return False
            with self._database.transaction() as session:
                # An empty database may be about to be restored, and would drop every entry.
                if not shipping.has_models(session):
                    return False
            return self._ship_rest(stream, stream.end())
        except OSError as error:  # A stream that cannot be read must not hold up the others.
            self._complain(error)
            return False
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
            with self._database.transaction() as session:
                if not shipping.advance(
                    session, stream.name, position, shipment.end, shipment.complete_at
                ):
                    return True
                store_shipment(session, shipment, state.models)
            position = shipment.end
        self._spool.confirm_owner()
        stream.trim(position, end)
        self._spool.measure()
        return position < end

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Whatever it was, the thread must live to try again.
            self._complain(error)

    def _complain(self, error: Exception) -> None:
        is_outage = isinstance(error, UnavailableError)
        if is_outage and self._spool.written == self._idle_at:
            return  # Nothing waits, and the mirror logs the outage.
        if time.monotonic() - self._complained_at >= COMPLAIN_SECONDS:
            self._complained_at = time.monotonic()
            trace = None if is_outage else error
            log.warning("Log entries are waiting in the spool. %s", error, exc_info=trace)
