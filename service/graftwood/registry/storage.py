"""Files named by the SHA-256 of their content, in a folder or wherever fsspec reaches."""

import copy
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from graftwood.errors import ConflictError, InputError, UnavailableError


class Storage:
    def __init__(self, url: str) -> None:
        try:
            self._files, self._root = url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise InputError("invalid_setting", f"GRAFTWOOD_STORAGE_URL: {error}") from error

    def put(self, source: Path) -> str:
        """Store a file and return its digest. It appears whole or not at all."""
        with self.staged(source) as publish:
            return publish()

    @contextmanager
    def staged(self, source: Path) -> Iterator[Callable[[], str]]:
        """Do the slow part of `put` now. The file is stored only if what this yields is called."""
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        target = Path(self._path(digest))
        partial = Path(self._root, f"{secrets.token_hex(8)}.partial")
        is_local = isinstance(self._files, LocalFileSystem)

        def publish() -> str:
            with _usable():
                if is_local:
                    target.parent.mkdir(exist_ok=True)
                    partial.replace(target)
                    _sync(target.parent)
                elif not self.has(digest):  # an object shows only once it is complete
                    self._files.put_file(str(source), self._path(digest))
            return digest

        try:
            if is_local:
                with _usable():
                    partial.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, partial)
                    _sync(partial)
            yield publish
        finally:
            if is_local:
                with suppress(OSError):
                    partial.unlink()

    def has(self, digest: str) -> bool:
        with _usable():
            return bool(self._files.exists(self._path(digest)))

    def open(self, digest: str) -> BinaryIO:
        with _usable():
            try:
                file: BinaryIO = self._files.open(self._path(digest), "rb")
            except FileNotFoundError:
                raise ConflictError(
                    "dataset_gone",
                    f"The dataset's file {digest} is not in storage. Servers and workers must "
                    "share one GRAFTWOOD_STORAGE_URL.",
                ) from None
        return file

    def remove(self, digest: str) -> None:
        with _usable(), suppress(FileNotFoundError):
            self._files.rm_file(self._path(digest))

    def scores_of(self, dataset_id: str) -> "Storage":
        """The files scored from a dataset. They hold its rows, so they are deleted with it."""
        part = copy.copy(self)
        part._root = f"{self._root}/scores/{dataset_id}"
        return part

    def clear(self) -> None:
        with _usable(), suppress(FileNotFoundError):
            self._files.rm(self._root, recursive=True)

    def _path(self, digest: str) -> str:
        return f"{self._root}/{digest[:2]}/{digest}"


@contextmanager
def _usable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise UnavailableError(
            "storage_unavailable", f"Dataset storage cannot be used: {reason}."
        ) from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
