"""Removes unused files while a server runs. Any number may run side by side."""

import logging
import threading
from datetime import timedelta

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.registry.files.in_use import remove_unused

log = logging.getLogger(__name__)
UNUSED_AGE = timedelta(hours=24)
PAUSE_SECONDS = 3600


def clean_until(backend: Backend, stopping: threading.Event) -> None:
    """Clean up now, and then every hour, through any outage."""
    while not stopping.is_set():
        try:
            if files := remove_unused(backend.database, backend.storage, UNUSED_AGE, dry_run=False):
                size = sum(file.size for file in files)
                log.info("Unused files removed: %d (%d bytes).", len(files), size)
        except GraftwoodError as error:
            log.warning("Unused files were not cleaned up. %s", error)
        except Exception:
            log.exception("A cleanup failed.")
        stopping.wait(PAUSE_SECONDS)
