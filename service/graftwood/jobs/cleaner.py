"""Removes unused files and expired entries while a server runs. Any number may run side by side."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.installation import claim
from graftwood.registry.log.expiry import expire
from graftwood.registry.log.shipping import forget_gaps

log = logging.getLogger(__name__)
UNUSED_AGE = timedelta(hours=24)
PAUSE_SECONDS = 60
TIDY_SECONDS = 3600


def clean_until(backend: Backend, stopping: threading.Event) -> None:
    """Clean up now, and then entries every minute and the rest every hour, through any outage."""
    tidy_at = time.monotonic()
    while not stopping.is_set():
        with _surviving("Expired entries were not removed."):
            if entries := expire(backend.database, stopping):
                log.info("Expired entries removed: %d.", entries)
        if time.monotonic() >= tidy_at and not stopping.is_set():
            tidy_at = time.monotonic() + TIDY_SECONDS
            with _surviving("Unused files were not cleaned up."):
                _remove_files(backend)
            with _surviving("Expired gaps were not removed."):
                _remove_gaps(backend)
        stopping.wait(PAUSE_SECONDS)


def _remove_files(backend: Backend) -> None:
    claim(backend.database, backend.storage.guarded(None))  # the database may have been replaced
    if files := remove_unused(backend.database, backend.storage, UNUSED_AGE, dry_run=False):
        size = sum(file.size for file in files)
        log.info("Unused files removed: %d (%d bytes).", len(files), size)


def _remove_gaps(backend: Backend) -> None:
    with backend.database.transaction() as session:
        forget_gaps(session)


@contextmanager
def _surviving(consequence: str) -> Iterator[None]:
    try:
        yield
    except GraftwoodError as error:
        log.warning("%s %s", consequence, error)
    except Exception:
        log.exception("A cleanup failed.")
