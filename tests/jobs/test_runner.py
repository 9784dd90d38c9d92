"""The runner, with kinds of job that misbehave on cue."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from graftwood.errors import InputError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.kind import Kind
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry import versions
from tests.jobs.helpers import look
from tests.support.machine import wait_until


@dataclass
class OddRequest:
    pass


def endless(backend, job, request, monitor):
    while True:
        monitor.report(0.5)
        time.sleep(0.01)


def refusing(backend, job, request, monitor):
    raise InputError("no_good", "Row 3 is no good.")


def greedy(backend, job, request, monitor):
    bytearray(2**60)


def half_storing(backend, job, request, monitor):
    def store(session):
        versions.add_version(session, job.model, versions.Draft("ds_1", {}, {}, [], {}))
        raise KeyError("private")

    return store


def cancelled_at_the_end(backend, job, request, monitor):
    with backend.database.transaction() as session:
        ledger.cancel_job(session, job.id)
    return half_storing(backend, job, request, monitor)


@pytest.fixture
def queue(backend, monkeypatch):
    def queue(work):
        monkeypatch.setitem(KINDS, "odd", Kind("odd", OddRequest, lambda *_: OddRequest(), work))
        return submit(backend, "odd", "sizes", {})

    return queue


@pytest.mark.parametrize(
    ("work", "state", "code"),
    [
        (refusing, "failed", "no_good"),
        (greedy, "failed", "out_of_memory"),
        (half_storing, "failed", "internal_error"),
        (cancelled_at_the_end, "cancelled", None),
    ],
)
def test_a_job_that_does_not_succeed_leaves_no_version(backend, do, queue, work, state, code):
    job = queue(work)
    run_job(backend, job.id)
    job = look(backend, job)
    assert (job.state, job.error and job.error["code"], job.result) == (state, code, None)
    assert do(versions.list_versions, "sizes").items == []


def test_a_job_past_its_time_fails_and_names_the_limit(backend, queue):
    backend.settings = replace(backend.settings, max_job_seconds=0.1)
    job = queue(endless)
    run_job(backend, job.id)
    assert "GRAFTWOOD_MAX_JOB_SECONDS" in look(backend, job).error["detail"]


@pytest.mark.parametrize("state", ["cancelled", "queued"])
def test_a_running_job_shows_progress_and_can_be_stopped(backend, do, queue, state):
    job, stopping = queue(endless), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_job, backend, job.id, stopping.is_set)
        try:
            wait_until(lambda: look(backend, job).progress == 0.5, "progress")
            if state == "cancelled":
                do(ledger.cancel_job, job.id)
                running.result(30)
        finally:
            stopping.set()
    assert (look(backend, job).state, look(backend, job).lost_attempts) == (state, 0)
