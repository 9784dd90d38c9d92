"""The spool's files. Each server process writes one stream: a folder of segment files.

A segment holds lines, each with a length, a checksum and entries as JSON. A spool may outlive an
upgrade, so later releases must go on reading these lines.

A position counts bytes from the start of the stream, and a segment is named by the position of its
first byte. So whoever knows how far a stream was shipped can tell when a part is missing. The
folder is locked by its writer for life, and after that by whoever ships the rest.
"""

import fcntl
import os
import re
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import chain, groupby, starmap
from pathlib import Path
from typing import Any, NamedTuple, Self
from zlib import crc32

import orjson

from graftwood.log.store.entries import NewEntry
from graftwood.log.store.shipping import Cause

ENTRIES_A_LINE = 500
"""Bounds what one damaged byte can spoil, and how much the shipper must read at once."""
READ_BYTES = 2**16

_HEAD = re.compile(rb"([0-9a-f]{8}) [0-9a-f]{8} ")
_HEAD_BYTES = 18
_ROW = NewEntry._fields.index("row")

Answered = tuple[str, tuple[str, ...], list[NewEntry]]
"""A model, the ids of the versions that answered, and the entries."""


def encode(model: str, version_ids: Sequence[str], entries: Sequence[NewEntry]) -> bytes:
    if len(entries) > ENTRIES_A_LINE:
        starts = range(0, len(entries), ENTRIES_A_LINE)
        parts = (entries[start : start + ENTRIES_A_LINE] for start in starts)
        return b"".join(encode(model, version_ids, part) for part in parts)
    cells = [
        (id, time, version, request, row.decode(), label, values, node, missing, origin)
        for id, time, version, request, row, label, values, node, missing, origin in entries
    ]
    body = orjson.dumps((model, version_ids, cells), option=orjson.OPT_SERIALIZE_NUMPY)
    return b"%08x %08x %b\n" % (len(body), crc32(body), body)


def is_whole(text: bytes) -> bool:
    """Whether a line has the length and the checksum that it starts with."""
    body = text[_HEAD_BYTES:-1]
    return text.startswith(b"%08x %08x " % (len(body), crc32(body))) and body != b""


def decode(texts: Iterable[bytes]) -> list[Answered]:
    """Parse whole lines, and join those of the same model and versions."""
    joined = defaultdict[tuple[str, ...], list[list[Any]]](list)
    for text in texts:
        model, version_ids, cells = orjson.loads(text[_HEAD_BYTES:-1])
        joined[model, *version_ids] += cells
    for entry in chain.from_iterable(joined.values()):
        entry[_ROW] = entry[_ROW].encode()
    # A line of 0.2.0 has no origin, and takes the default.
    return [(key[0], key[1:], list(starmap(NewEntry, cells))) for key, cells in joined.items()]


def is_torn(text: bytes) -> bool:
    """Whether this is the start of a line, as a process leaves it when it is killed mid-write."""
    if b"\n" in text or b"\0" in text:
        return False
    head = _HEAD.match(text)
    return len(text) <= _HEAD_BYTES + (int(head[1], 16) if head else -1)


_STREAM = re.compile(r"\d+-(?:[0-9a-f]{16}|[0-9a-f]{24})")
_SEGMENT = re.compile(r"(\d{16})\.entries")
_STOPPED = "stopped"


class Segment(NamedTuple):
    start: int
    path: Path


class Stream:
    """One stream's folder, and the lock on it if this process holds that."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.started = float(self.name.partition("-")[0])
        self._lock: int | None = None

    @classmethod
    def new(cls, spool: Path) -> Self:
        """A stream that has a name, but no folder until `make`."""
        return cls(spool / f"{int(time.time())}-{secrets.token_hex(12)}")

    @property
    def is_locked(self) -> bool:
        return self._lock is not None

    def make(self) -> None:
        """Make the folder, or make it again if it was removed, and lock it."""
        if self.is_locked and self.folder.is_dir():
            return
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Under another name until it is locked, or it could be taken for a dead process's.
        unlocked = self.folder.with_suffix(".new")
        unlocked.mkdir(mode=0o700, exist_ok=True)
        lock = _lock(unlocked)
        self.unlock()
        self._lock = lock
        unlocked.rename(self.folder)

    def try_lock(self) -> bool:
        """False while its writer lives or another process is shipping it."""
        with suppress(BlockingIOError, FileNotFoundError):
            self._lock = _lock(self.folder)
        if not self.folder.is_dir():  # whoever had the lock has just finished it
            self.unlock()
        return self.is_locked

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def path(self, start: int) -> Path:
        return self.folder / f"{start:016}.entries"

    def segments(self) -> list[Segment]:
        names = map(_SEGMENT.fullmatch, _names(self.folder))
        return sorted(Segment(int(name[1]), self.folder / name[0]) for name in names if name)

    def size(self) -> int:
        total = 0
        for segment in self.segments():
            with suppress(FileNotFoundError):  # it has just been shipped
                total += segment.path.stat().st_size
        return total

    def end(self) -> int:
        """The position after the last byte on disk."""
        return max((start + path.stat().st_size for start, path in self.segments()), default=0)

    def read(
        self, position: int, end: int, at_once: int = READ_BYTES
    ) -> Iterator[tuple[list[Answered] | Cause | None, int]]:
        """What lies between two positions, each piece with the position after it.

        A piece is the entries of some lines, the cause of a gap, or None for a torn last line,
        which no caller was answered for.
        """
        for (start, path), stop in self._spans(end):
            if stop <= position:
                continue
            if position < start:
                yield "missing", (position := start)
            with path.open("rb") as file:
                file.seek(position - start)
                while block := file.read(min(at_once, stop - position)):
                    if not block.endswith(b"\n"):
                        block += file.readline(stop - position - len(block))
                    for are_whole, run in groupby(BytesIO(block), is_whole):
                        texts = list(run)
                        position += sum(map(len, texts))
                        if are_whole:
                            yield decode(texts), position
                        elif position == end and is_torn(b"".join(texts)):
                            yield None, position
                        else:
                            yield "damaged", position
        if position < end:
            yield "missing", end

    def trim(self, position: int, end: int) -> None:
        """Delete the segments that lie wholly before `position`."""
        for segment, stop in self._spans(end):
            if stop <= position:
                segment.path.unlink(missing_ok=True)

    def mark_stopped(self) -> None:
        """Say that every byte has reached the disk, and that no more will be written."""
        (self.folder / _STOPPED).touch(0o600)

    def cut_short_by(self) -> float | None:
        """The time of the reboot, if the machine went down while this stream was being written."""
        booted = time.time() - time.monotonic()
        was_cut = self.started + 1 < booted and not (self.folder / _STOPPED).exists()
        return booted if was_cut else None

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def _spans(self, end: int) -> Iterator[tuple[Segment, int]]:
        """The segments before `end`, each with the position at which the next one starts."""
        segments = [segment for segment in self.segments() if segment.start < end]
        stops = [*(segment.start for segment in segments[1:]), end]
        return zip(segments, stops, strict=False)


def streams_in(spool: Path) -> list[Stream]:
    """The streams in a spool's folder, oldest first."""
    return [Stream(spool / name) for name in sorted(_names(spool)) if _STREAM.fullmatch(name)]


def _names(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _lock(folder: Path) -> int:
    """A lock that the system lets go when its process ends, however it ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
