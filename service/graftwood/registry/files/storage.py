"""File storage, in a local folder, on S3 or wherever fsspec reaches.

Each file is named by the SHA-256 digest of its content.
"""

import asyncio
import copy
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from graftwood.errors import ConflictError, GraftwoodError, InputError, UnavailableError
from graftwood.trees.monitor import Monitor, StoppedError

FILE = re.compile(r"(?:scores/(ds_[0-9a-f]+)/)?([0-9a-f]{2})/(\2[0-9a-f]{62})")
PARTIAL = re.compile(r"(?:scores/ds_[0-9a-f]+/)?[0-9a-f]{16}\.partial")
CHUNK_BYTES = 2**20
MARK = "installation"
"""The file that says which installation owns a storage, or a spool."""

# How long S3 is waited for. Its client's defaults hold a request for a minute, or for ever.
# Two tries of five seconds, with at most one between them.
S3_PATIENCE = {
    "connect_timeout": 3,
    "read_timeout": 5,
    "retries": {"mode": "standard", "total_max_attempts": 2},
}
UPLOAD_SECONDS = 60
SLOWEST_BYTES_A_SECOND = 100_000


class StoredFile(NamedTuple):
    name: str
    size: int
    modified: datetime


def name_of(digest: str, scored_from: str | None = None) -> str:
    """Where a file is, below the root of storage."""
    folder = f"scores/{scored_from}/" if scored_from else ""
    return f"{folder}{digest[:2]}/{digest}"


class Storage:
    """The files under one URL. A failure to reach them is raised as UnavailableError."""

    def __init__(self, url: str) -> None:
        # Other processes write here too, so no listing may be remembered.
        options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
        self._is_s3 = url.startswith("s3://")
        if self._is_s3:
            options["config_kwargs"] = S3_PATIENCE
        try:
            self._files, self._root = url_to_fs(url, **options)
        except (ImportError, ValueError) as error:
            raise InputError("invalid_setting", f"GRAFTWOOD_STORAGE_URL: {error}") from error
        if self._is_s3:
            self._files.retries = 1  # or s3fs would repeat botocore's tries five times over
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._guard: Callable[[], None] | None = None

    def guarded(self, guard: Callable[[], None] | None) -> "Storage":
        """The same files, with a check before each use that raises if they may not be touched."""
        twin = copy.copy(self)
        twin._guard = guard
        return twin

    def read_mark(self) -> str | None:
        """The installation that has marked this storage as its own."""
        with self._usable():
            try:
                return parse_mark(self._files.cat_file(f"{self._root}/{MARK}"))
            except FileNotFoundError as error:
                if _is_missing(error):
                    raise
                return None

    def write_mark(self, installation: str, *, replace: bool = False) -> str:
        """Mark the storage as an installation's. Return its owner, who may have won a race."""
        with self._usable():
            if self._is_local:
                mark_folder(Path(self._root), installation, replace=replace)
            else:  # The last writer wins, and the other is refused at its next use.
                self._files.pipe_file(f"{self._root}/{MARK}", f"{installation}\n".encode())
        return self.read_mark() or installation

    def put(self, source: Path, monitor: Monitor | None = None) -> str:
        """Store a file and return its digest. It appears whole or not at all."""
        with self.staged(source, monitor) as publish:
            return publish()

    @contextmanager
    def staged(self, source: Path, monitor: Monitor | None = None) -> Iterator[Callable[[], str]]:
        """Do the slow part of `put`, and yield a function that completes it when called."""
        monitor = monitor or Monitor()
        digest = _digest_of(source, monitor)
        target = Path(self._path(digest))
        partial = Path(self._root, f"{secrets.token_hex(8)}.partial")

        def publish() -> str:
            with self._usable():
                if self._is_local:
                    target.parent.mkdir(exist_ok=True)
                    partial.replace(target)
                    sync(target.parent)
                elif self._is_s3:  # an object shows only once it is complete
                    _upload(self._files, source, self._path(digest), monitor)
                else:
                    self._files.put_file(str(source), self._path(digest))
            return digest

        try:
            if self._is_local:
                with self._usable():
                    partial.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    with partial.open("wb") as file:
                        file.writelines(_chunks(source, monitor))
                    sync(partial)
            yield publish
        finally:
            if self._is_local:
                with suppress(OSError):
                    partial.unlink()

    def has(self, digest: str) -> bool:
        with self._usable():
            return bool(self._files.exists(self._path(digest)))

    def open(self, digest: str) -> BinaryIO:
        """Open a file. A remote one is fetched whole, so that an outage shows here, not later."""
        with self._usable():
            try:
                if self._is_local:
                    return Path(self._path(digest)).open("rb")
                with TemporaryDirectory(prefix="graftwood-fetched-") as folder:
                    self._files.get_file(self._path(digest), f"{folder}/file")
                    return Path(folder, "file").open("rb")  # it outlives its name
            except FileNotFoundError:
                raise ConflictError(
                    "dataset_gone",
                    f"The dataset's file {digest} is not in storage. Servers and workers must "
                    "share one GRAFTWOOD_STORAGE_URL.",
                ) from None

    def remove(self, digest: str) -> None:
        self.remove_named(name_of(digest))

    def remove_named(self, name: str) -> None:
        with self._usable(), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    def scores_of(self, dataset_id: str) -> "Storage":
        """The files scored from a dataset. They hold its rows, so they are deleted with it."""
        part = copy.copy(self)
        part._root = f"{self._root}/scores/{dataset_id}"
        return part

    def clear(self) -> None:
        """Remove every file, one by one: s3fs's bulk delete passes over those that are denied."""
        with self._usable():
            if self._is_local:  # fsspec skips a whole folder if a file vanishes while it is listed
                paths = [str(path) for path in Path(self._root).rglob("*") if path.is_file()]
            else:
                paths = self._files.find(self._root)
            for path in paths:
                with suppress(FileNotFoundError):
                    self._files.rm_file(path)
        if self._is_local:  # a job may be writing here still, and removes its own file
            shutil.rmtree(self._root, ignore_errors=True)

    def locate(self, name: str) -> tuple["Storage", str]:
        """The part of storage that holds the file with this name, and its digest."""
        found = FILE.fullmatch(name)
        assert found, name
        return self.scores_of(found[1]) if found[1] else self, found[3]

    def files(self) -> Iterator[StoredFile]:
        """List the files that are named as Graftwood names them, since a folder may be shared."""
        with self._usable():
            for path, about in self._files.find(self._root, detail=True).items():
                name = path.removeprefix(f"{self._root}/")
                if FILE.fullmatch(name) or PARTIAL.fullmatch(name):
                    with suppress(FileNotFoundError):
                        modified = about.get("LastModified") or self._files.modified(path)
                        yield StoredFile(name, about["size"], modified)

    @contextmanager
    def _usable(self) -> Iterator[None]:
        if self._guard:
            self._guard()
        try:
            yield
        except (GraftwoodError, MemoryError, StoppedError):
            raise
        except Exception as error:  # each kind of storage has errors of its own
            reason = getattr(error, "strerror", None) or type(error).__name__
            if isinstance(error, PermissionError):
                reason = "Permission denied"
            elif _is_missing(error):
                name = self._root.partition("/")[0]
                reason = f"The bucket {name!r} does not exist. Make it, or check "
                reason += "GRAFTWOOD_STORAGE_URL and AWS_ENDPOINT_URL"
            raise UnavailableError(
                "storage_unavailable", f"Dataset storage cannot be used: {reason.rstrip('.')}."
            ) from error

    def _path(self, digest: str) -> str:
        return f"{self._root}/{name_of(digest)}"


def _digest_of(source: Path, monitor: Monitor) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(source, monitor):
        digest.update(chunk)
    return digest.hexdigest()


def _chunks(source: Path, monitor: Monitor) -> Iterator[bytes]:
    with source.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            monitor.report(0)
            yield chunk


def _upload(bucket: Any, source: Path, path: str, monitor: Monitor) -> None:
    """Upload a file to S3, giving up if the endpoint hangs or the monitor is stopped.

    The client has no timeout while it sends a body. To tell a slow link from a hung endpoint, this
    makes a small request every second, which does have one.
    """
    deadline = time.monotonic() + UPLOAD_SECONDS + source.stat().st_size / SLOWEST_BYTES_A_SECOND
    sending = asyncio.run_coroutine_threadsafe(bucket._put_file(str(source), path), bucket.loop)
    try:
        while not wait([sending], timeout=1).done:
            monitor.report(0)
            if time.monotonic() > deadline:
                raise TimeoutError
            bucket.exists(path)
        sending.result()
    finally:
        sending.cancel()


def _is_missing(error: Exception) -> bool:
    """Whether the bucket itself is not there, which s3fs reports as it does a missing file."""
    response = getattr(error.__cause__, "response", None) or {}
    return bool(response.get("Error", {}).get("Code") == "NoSuchBucket")


def parse_mark(content: bytes) -> str | None:
    return next(iter(content.decode(errors="replace").split()), None)


def mark_folder(folder: Path, installation: str, *, replace: bool) -> None:
    """Write a folder's mark. Without `replace` this appends, and the first line wins a race."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / (f"{secrets.token_hex(8)}.partial" if replace else MARK)
    with path.open("a") as file:
        file.write(f"{installation}\n")
    sync(path)
    if replace:
        path.replace(folder / MARK)
    sync(folder)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
