"""A server's periodic work: recovering lost jobs, and deleting unused files and expired entries.

Any number of servers may do it at the same time.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from sqlalchemy import or_, select, update
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import UnavailableError
from graftwood.jobs import ledger
from graftwood.log.store.expiry import expire
from graftwood.log.store.shipping import forget_gaps
from graftwood.periodic import Periodic
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.installation import claim
from graftwood.registry.records import Job, Now
from graftwood.registry.traffic import forget_counts
from graftwood.webhooks.alerts import Checker
from graftwood.webhooks.courier import Courier, forget_deliveries

EXPIRY_SECONDS, TIDY_SECONDS = 60, 3600
RETRY_SECONDS = 15
"""How soon an hourly chore that failed is tried again."""
UNUSED_AGE = timedelta(hours=24)
BATCH = 500
BACKLOG_LEASES = 10

log = logging.getLogger(__name__)


class Sweeper:
    """Runs a server's chores from `start` until `stop`, through any outage.

    Each has a thread of its own, so that slow storage or a slow receiver holds up no job.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._stopping = backend, threading.Event()
        often, alerts = min(1.0, backend.settings.lease_seconds / 3), backend.settings.alert_seconds
        check = Checker(backend.database).check
        self._loops = [
            Periodic("sweeper", partial(sweep, backend), often, "Jobs must wait.", at_once=True),
            Periodic("expiry", self._expire, EXPIRY_SECONDS, "Expired entries stay.", at_once=True),
            Cleaner(backend).loop,
            Periodic("alerts", check, alerts, "A check for alerts failed.", logs_outages=False),
            Courier(backend).loop,
        ]

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def stop(self) -> None:
        self._stopping.set()
        for loop in self._loops:
            loop.stop(0)
        sweeping, *others = self._loops
        sweeping.stop(5)
        for loop in others:
            loop.stop(1)

    def _expire(self) -> None:
        if entries := expire(self._backend.database, self._stopping):
            log.info("Expired entries removed: %d.", entries)


class Cleaner:
    """Each hour, deletes old traffic counts, deliveries and gaps, and files that nothing uses."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        counts = partial(forget_counts, days=backend.settings.traffic_days)
        records = [partial(self._forget, each) for each in (counts, forget_deliveries, forget_gaps)]
        self._due: dict[Callable[[], None], float]
        self._due = dict.fromkeys([*records, self._remove_files], time.monotonic())
        self.loop = Periodic(
            "cleaner", self._round, RETRY_SECONDS, "A cleanup failed.", at_once=True
        )

    def _round(self) -> None:
        for chore, due in self._due.items():
            if time.monotonic() >= due and not self.loop.is_stopping:
                with self.loop.surviving():
                    chore()
                    self._due[chore] = time.monotonic() + TIDY_SECONDS

    def _forget(self, forget: Callable[[Session], None]) -> None:
        with self._backend.database.transaction() as session:
            forget(session)

    def _remove_files(self) -> None:
        database, storage = self._backend.database, self._backend.storage
        claim(database, storage.guarded(None))  # the database may have been replaced
        if files := remove_unused(database, storage, UNUSED_AGE, dry_run=False):
            size = sum(file.size for file in files)
            log.info("Unused files removed: %d (%d bytes).", len(files), size)


def sweep(backend: Backend) -> None:
    """Recover the jobs whose worker died or whose message was lost."""
    with backend.database.transaction() as session:
        ledger.expire_leases(session)
        divided = ledger.divided_jobs(session)
    for job_id in divided:
        with suppress(UnavailableError):  # republishing meets the same outage, and reports it
            advance(backend, job_id)
    _republish(backend)


def advance(backend: Backend, job_id: str) -> None:
    """Bring a divided job up to date with its tasks, and wake a worker for what is next."""
    with backend.database.transaction() as session:
        ready = ledger.advance(session, job_id)
    if ready:
        publish(backend, ready)


def _republish(backend: Backend) -> None:
    patience = backend.settings.lease_seconds
    with backend.database.transaction() as session:
        if not session.scalar(select(Job.id).where(ledger.READY).limit(1)):
            return
    # While the queue is long, a job that has not started is most likely waiting and not lost.
    # Publishing it again would only pile up duplicate messages.
    if backend.broker.waiting():
        patience *= BACKLOG_LEASES
    due = ledger.READY & or_(Job.published_at.is_(None), Job.published_at < Now() - patience)
    oldest = select(Job.id).where(due).order_by(Job.id).limit(BATCH)
    with backend.database.transaction() as session:
        ids = session.scalars(oldest.with_for_update(skip_locked=True)).all()
        if not ids:
            return
        take = update(Job).where(Job.id.in_(ids), due).values(published_at=Now())
        ids = sorted(session.scalars(take.returning(Job.id)))
    publish(backend, *ids)


def publish(backend: Backend, *job_ids: str) -> None:
    """Publish committed jobs. If the broker is down, leave them to the next sweep and raise."""
    try:
        backend.broker.publish(*job_ids)
    except UnavailableError:
        with backend.database.transaction() as session:
            session.execute(update(Job).where(Job.id.in_(job_ids)).values(published_at=None))
        raise
