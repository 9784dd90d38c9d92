"""A server's periodic work: recovering lost jobs, and deleting unused files and expired entries.

Any number of servers may do it at the same time.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import or_, select, update

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError, UnavailableError
from graftwood.jobs import ledger, tasks
from graftwood.log.store.expiry import expire
from graftwood.log.store.shipping import forget_gaps
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.installation import claim
from graftwood.registry.records import Job
from graftwood.registry.sql.clock import Now
from graftwood.registry.traffic import forget_counts
from graftwood.webhooks.alert_checks import check_until
from graftwood.webhooks.courier import deliver_until, forget_deliveries

# Deleting unused files and expired log entries.

log = logging.getLogger(__name__)
UNUSED_AGE = timedelta(hours=24)
PAUSE_SECONDS = 60
TIDY_SECONDS = 3600


def clean_until(backend: Backend, stopping: threading.Event) -> None:
    """Delete expired log entries every minute, and unused files and expired gaps every hour.

    The first round starts at once. A failure is logged, and the loop goes on until `stopping`.
    """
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


# Recovering the jobs whose worker died or whose message was lost.

BATCH = 500
BACKLOG_LEASES = 10
FORGET_SECONDS = 3600


class Sweeper(threading.Thread):
    """Sweeps about once a second from `start` until `stop`, through any outage.

    It also cleans up, delivers webhooks and checks for alerts, each on a thread of its own, so
    that slow storage or a slow receiver holds up no job.
    """

    def __init__(self, backend: Backend) -> None:
        super().__init__(name="sweeper", daemon=True)
        self._backend = backend
        self._stopping = threading.Event()
        chores = {"cleaner": clean_until, "courier": deliver_until, "alerts": check_until}
        self._chores = [
            threading.Thread(target=chore, args=(backend, self._stopping), name=name, daemon=True)
            for name, chore in chores.items()
        ]

    def run(self) -> None:
        for chore in self._chores:
            chore.start()
        outage, forget_at = None, 0.0
        while not self._stopping.is_set():
            try:
                if time.monotonic() > forget_at:
                    with self._backend.database.transaction() as session:
                        forget_counts(session, self._backend.settings.traffic_days)
                        forget_deliveries(session)
                    forget_at = time.monotonic() + FORGET_SECONDS
                sweep(self._backend)
                outage = None
            except UnavailableError as error:
                if error.code != outage:
                    log.warning("Jobs must wait. %s (%s)", error, error.__cause__)
                outage = error.code
            except Exception:
                log.exception("A sweep failed.")
            self._stopping.wait(min(1.0, self._backend.settings.lease_seconds / 3))

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join(5)
        for chore in self._chores:
            if chore.is_alive():
                chore.join(1)


def sweep(backend: Backend) -> None:
    with backend.database.transaction() as session:
        ledger.expire_leases(session)
        divided = tasks.divided_jobs(session)
    for job_id in divided:
        with suppress(UnavailableError):  # republishing meets the same outage, and reports it
            advance(backend, job_id)
    _republish(backend)


def advance(backend: Backend, job_id: str) -> None:
    """Bring a divided job up to date with its tasks, and wake a worker for what is next."""
    with backend.database.transaction() as session:
        ready = tasks.advance(session, job_id)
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
