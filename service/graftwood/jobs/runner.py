"""One attempt at a job: claim it, work while a second thread holds the lease, and end it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import partial

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError, UnavailableError, out_of_room
from graftwood.jobs import ledger
from graftwood.jobs.kinds.kind import Store, read_request
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.sweeper import advance
from graftwood.logs import request_id
from graftwood.registry.files.in_use import confirm_file
from graftwood.registry.records import Job
from graftwood.settings import variable
from graftwood.trees.monitor import Monitor, StoppedError

log = logging.getLogger(__name__)
BEAT_SECONDS = 0.25


def run_job(backend: Backend, job_id: str, stopping: Callable[[], bool] = lambda: False) -> None:
    """Do a job unless another worker has it. Once `stopping()` is true, hand it back."""
    with backend.database.transaction() as session:
        job = ledger.claim(session, job_id, backend.settings.lease_seconds)
    if job is None:
        return
    _advance(backend, job.parent)  # queue the next task, for any worker that is free
    cause = request_id.set(job.request_id)
    try:
        Attempt(backend, job, stopping).run()
    finally:
        request_id.reset(cause)
    _advance(backend, job.parent or job.id)
    if tidy := KINDS[job.kind].tidy:
        with suppress(UnavailableError):
            tidy(backend, job, stopping)


def _advance(backend: Backend, job_id: str | None) -> None:
    if job_id is not None:
        with suppress(UnavailableError):  # the sweeper will do it
            advance(backend, job_id)


class Attempt:
    """A claimed job being worked on, while a second thread watches its lease and time limit.

    Either thread may try to end the job; the ledger lets only the first do so.
    """

    def __init__(self, backend: Backend, job: Job, stopping: Callable[[], bool]) -> None:
        self.backend, self.job, self.stopping = backend, job, stopping
        self.claim = ledger.Claim(job.id, job.attempt)
        self.monitor = Monitor()
        self.over = threading.Event()

    def run(self) -> None:
        job, began = self.job, time.monotonic()
        facts = {"job": job.id, "kind": job.kind, "model": job.model, "attempt": job.attempt}
        level = logging.DEBUG if job.parent else logging.INFO
        log.log(
            level, "Job %s (%s %s) started.", job.id, job.kind, job.model, extra={"facts": facts}
        )
        watcher = threading.Thread(target=copy_context().run, args=[self._watch], daemon=True)
        watcher.start()
        try:
            self._work()
        finally:
            self.over.set()
            watcher.join()
        seconds = round(time.monotonic() - began, 3)
        facts |= {"seconds": seconds}
        log.log(
            level, "Job %s left the worker after %s s.", job.id, seconds, extra={"facts": facts}
        )

    def _work(self) -> None:
        try:
            kind = KINDS[self.job.kind]
            request = read_request(kind.request, self.job)
            outcome = kind.work(self.backend, self.job, request, self.monitor)
            if isinstance(outcome, ledger.Tasks):
                self._end(partial(ledger.divide, claim=self.claim, tasks=outcome))
            else:
                self._end(partial(self._succeed, outcome))
        except StoppedError:
            pass  # the watching thread ends the job, or another worker has it by now
        except GraftwoodError as error:
            if error.code == "database_unavailable":
                log.warning("Job %s lost the database; its lease will lapse.", self.job.id)
            else:
                self._fail(error.code, error.detail)
        except MemoryError:
            self._fail("out_of_memory", "The worker ran out of memory. Use fewer rows or columns.")
        except (SystemExit, KeyboardInterrupt):
            self._release()
            raise
        except BaseException as error:  # a panic inside Polars is not an Exception
            if full := out_of_room(error):
                self._fail(full.code, full.detail)
                return
            log.exception("Job %s failed.", self.job.id)
            self._fail(
                "internal_error",
                f"The job met an unexpected {type(error).__name__}; the worker's log has more.",
            )

    def _watch(self) -> None:
        settings = self.backend.settings
        deadline = time.monotonic() + settings.max_job_seconds
        while not self.over.wait(min(BEAT_SECONDS, settings.lease_seconds / 3)):
            if time.monotonic() > deadline:
                self.monitor.stop()
                self._fail(
                    "time_limit",
                    f"The job ran past the limit of {settings.max_job_seconds:g} seconds "
                    f"({variable('max_job_seconds')}).",
                )
                return
            if self.stopping() or not self._renew():
                self.monitor.stop()
                self._release()
                return

    def _renew(self) -> bool:
        lease_seconds = self.backend.settings.lease_seconds
        with suppress(UnavailableError), self.backend.database.transaction() as session:
            return ledger.renew(session, self.claim, lease_seconds, self.monitor.progress)
        return True  # work on: the database may be back before the lease lapses

    def _succeed(self, store: Store, session: Session) -> None:
        if job := ledger.succeed(session, self.claim):
            job.result = store(session)
            confirm_file(session, self.backend.storage, job)
            ledger.announce_end(session, job)
        else:
            ledger.release(session, self.claim)

    def _fail(self, code: str, detail: str) -> None:
        # The detail may quote a user's data, so it is stored with the job but not logged.
        log.warning("Job %s failed: %s.", self.job.id, code, extra={"facts": {"code": code}})
        self._end(lambda session: ledger.fail(session, self.claim, code, detail))

    def _release(self) -> None:
        self._end(lambda session: ledger.release(session, self.claim))

    def _end(self, write: Callable[[Session], None]) -> None:
        """Record how the job ended. If the database is down, retry for as long as a lease lasts."""
        deadline = time.monotonic() + self.backend.settings.lease_seconds
        while True:
            with suppress(UnavailableError), self.backend.database.transaction() as session:
                write(session)
                return
            if self.stopping() or time.monotonic() > deadline:
                log.warning("Job %s could not be ended; its lease will lapse.", self.job.id)
                return
            time.sleep(BEAT_SECONDS)
