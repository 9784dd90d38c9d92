"""The spool: files on the server's disk that hold log entries until they reach the database."""

import logging
import math
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from graftwood.errors import LimitError, UnavailableError
from graftwood.log.spool.streams import Stream, encode, streams_in
from graftwood.log.store.entries import NewEntry
from graftwood.periodic import Periodic
from graftwood.registry import installation
from graftwood.registry.files.storage import sync
from graftwood.registry.installation import (
    UNMARKED,
    UNMARKED_STREAM,
    ForeignStoreError,
    SpoolFolder,
)
from graftwood.registry.records import Installation
from graftwood.registry.sql.database import Database
from graftwood.settings import MIB, Settings

SEGMENT_BYTES = 16 * MIB
SYNC_SECONDS = 1.0
REFUSING_SECONDS = 30.0
"""How long a refusal is shown if no entry is taken after it, and how often one is logged."""

log = logging.getLogger(__name__)


class Spool:
    """Appends one process's log entries to the spool. It makes no stream until a model is logged.

    An entry outlives the process once `append` returns. A thread flushes it to the disk, so that
    no request waits for that.
    """

    def __init__(self, settings: Settings) -> None:
        self._store = SpoolFolder(settings)
        self._owner: Installation | None = None  # once it is known to be ours
        self._foreign: ForeignStoreError | None = None  # once it is known not to be
        self.folder = self._store.path
        self.stream = Stream.new(self.folder)
        self.written = 0  # the position after the last line
        self.sealed = 0  # where the open segment starts; those before it will not change
        self._file: int | None = None
        self._held, self._most = 0, settings.max_spool_bytes  # by all the processes together
        self._refused_at = self._logged_at = -math.inf
        self._writing = threading.Lock()
        self._synced = 0  # the position up to which the disk has it
        self._is_stopping = False
        self.measure()
        # Not on the shipper's thread, which an outage of the database can hold up.
        failure = f"The spool {self.folder} cannot be flushed to disk."
        self._loop = Periodic("spool", self._flush, SYNC_SECONDS, failure)
        self._loop.start()

    @property
    def is_refusing(self) -> bool:
        return time.monotonic() - self._refused_at < REFUSING_SECONDS

    def append(self, model: str, entries: Sequence[NewEntry], version_ids: Sequence[str]) -> None:
        """Keep all of the entries, or raise and keep none. Call it just before answering.

        `version_ids` are of the versions that answered. After a restore, a version's number may
        come to mean another tree, which its id never does.
        """
        if not entries:
            return
        content = encode(model, version_ids, entries)
        if len(content) > self._most:
            raise LimitError(
                "limit_exceeded",
                f"The request's log entries take {len(content):,} bytes. The spool holds "
                f"{self._most:,}, the limit set by GRAFTWOOD_MAX_SPOOL_BYTES.",
            )
        with self._writing:
            self.check_owner()
            if self._held + len(content) > self._most:
                raise self._refusal(model, "has reached GRAFTWOOD_MAX_SPOOL_BYTES")
            try:
                self._write(content)
            except OSError as error:
                raise self._refusal(model, f"cannot be written: {error.strerror}") from error
            self._held += len(content)
            self._refused_at = -math.inf

    def claim(self, database: Database) -> None:
        """Raise if the spool is another installation's. Call it before shipping anything."""
        self.check_owner()
        if self._owner and not streams_in(self.folder):
            return  # An idle server need not ask the database.
        try:
            self._owner = installation.claim(database, self._store)
        except ForeignStoreError as error:
            self._give_up(error)
            raise
        except OSError:  # It says why when it is written, and shipping may free a full disk.
            pass

    def check_owner(self) -> None:
        """Raise if the spool has been found to be another installation's."""
        if self._foreign:
            raise ForeignStoreError(self._foreign.code, self._foreign.detail)

    def confirm_owner(self) -> None:
        """Check the folder's owner again. Call it before deleting what was shipped.

        Shipping may take long, and another installation may have taken the spool over meanwhile.
        """
        self._notice_take_over()
        self.check_owner()

    def other_streams(self) -> list[Stream]:
        """The streams of this installation's other processes, living or dead."""
        if self._owner is None:
            return []
        inherits = UNMARKED in self._owner.predecessors
        return [
            stream
            for stream in streams_in(self.folder)
            if stream.name != self.stream.name
            and (inherits or not UNMARKED_STREAM.fullmatch(stream.name))
        ]

    def prepare(self) -> None:
        """Make the stream's folder ahead of its first entry, to learn early if that fails."""
        with self._writing:
            self.check_owner()
            try:
                self.stream.make()
            except OSError as error:
                self._note_refusal(f"cannot be written: {error.strerror}")

    def seal(self) -> None:
        """End the open segment, so that it can be shipped and deleted."""
        with self._writing:
            self._seal()

    def measure(self) -> None:
        """Learn how much the spool holds, which other processes and shipping also change."""
        before = self.written
        with suppress(OSError):  # A spool that cannot be read says why when it is written.
            on_disk = sum(stream.size() for stream in streams_in(self.folder))
            with self._writing:
                self._held = on_disk + self.written - before

    def stop(self) -> None:
        """Take no more entries, and put those that were taken on the disk."""
        with self._writing:
            self._is_stopping = True
            self._seal()
        self._loop.stop()
        self._end_stream()

    def _give_up(self, error: ForeignStoreError) -> None:
        """Take no more entries, and leave those that were taken for the spool's owner to ship."""
        with self._writing:
            if self._foreign is None:
                self._foreign = error
                log.error("Logged models refuse to answer. %s", error)
                self._seal()
                self._end_stream()
                self.stream.unlock()

    def _notice_take_over(self) -> None:
        """Give up if another installation has marked the folder as its own.

        This does not ask the database, since losing the database is what leads to a take-over.
        """
        with suppress(OSError):
            if self._owner and (mark := self._store.read_mark()) and mark != self._owner.id:
                self._give_up(installation.refusal(self._store, mark, self._owner.id))

    def _end_stream(self) -> None:
        if self.stream.is_locked:
            with suppress(OSError):  # Without the mark, a restart of the machine shows as a gap.
                self._sync(0)
                self.stream.mark_stopped()

    def _write(self, content: bytes) -> None:
        file = self._open() if self._file is None else self._file
        try:
            done = os.write(file, content)
            while done < len(content):
                done += os.write(file, memoryview(content)[done:])
        except OSError:
            with suppress(OSError):  # Reading stops where the next segment starts in any case.
                os.ftruncate(file, self.written - self.sealed)
            self._seal()
            raise
        self.written += done
        if self.written - self.sealed >= SEGMENT_BYTES:
            self._seal()

    def _open(self) -> int:
        if self._is_stopping:
            raise UnavailableError("server_stopping", "The server is stopping.")
        self.stream.make()
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        self._file = os.open(self.stream.path(self.written), flags, 0o600)
        return self._file

    def _seal(self) -> None:
        file, self._file, self.sealed = self._file, None, self.written
        if file is not None:
            os.close(file)

    def _refusal(self, model: str, reason: str) -> UnavailableError:
        self._note_refusal(reason)
        detail = f"The model {model!r} logs every answer, and the server's spool {reason}."
        return UnavailableError("spool_full", detail)

    def _note_refusal(self, reason: str) -> None:
        self._refused_at = now = time.monotonic()
        if now - self._logged_at >= REFUSING_SECONDS:
            self._logged_at = now
            log.error("Logged models refuse to answer. The spool %s %s.", self.folder, reason)

    def _flush(self) -> None:
        self._notice_take_over()
        self.measure()
        if (written := self.written) > self._synced:
            self._leave_removed_segment()
            self._sync(self._synced)
            self._synced = written

    def _leave_removed_segment(self) -> None:
        with self._writing:
            if self._file is not None and not self.stream.path(self.sealed).exists():
                self._seal()

    def _sync(self, position: int) -> None:
        """Flush to disk the segments from the one that holds `position`, and their folders."""
        segments = self.stream.segments()
        first = max((start for start, _ in segments if start <= position), default=0)
        paths = [path for start, path in segments if start >= first]
        for path in (*paths, self.stream.folder, self.folder):
            with suppress(FileNotFoundError):  # it has just been shipped
                sync(path)
