from functools import partial

import pytest
from sqlalchemy import update

from graftwood.errors import ConflictError
from graftwood.jobs import ledger
from graftwood.jobs.sweeper import sweep
from graftwood.registry.records import Job, Now
from tests.jobs.helpers import look
from tests.registry.helpers import race

LAPSED = -1  # a lease that ran out a second ago


def take(do, job, lease_seconds=60):
    return ledger.Claim(job.id, do(ledger.claim, job.id, lease_seconds).attempt)


def test_of_racing_workers_one_claims(do, queue):
    claims = race(*[partial(do, ledger.claim, queue().id, 60)] * 8)
    assert [job.attempt for job in claims if job] == [1]


def test_a_worker_that_wakes_after_its_lease_can_change_nothing(backend, do, queue):
    job = queue()
    sleeper = take(do, job, LAPSED)
    sweep(backend)
    successor = take(do, job)
    assert not do(ledger.renew, sleeper, 60, 0.9)
    assert do(ledger.succeed, sleeper) is None
    do(ledger.fail, sleeper, "late", "Too late.")
    assert do(ledger.renew, successor, 60, 0.5)
    sweep(backend)
    assert (look(backend, job).state, look(backend, job).progress) == ("running", 0.5)
    assert do(ledger.succeed, successor).state == "succeeded"


def test_three_lost_attempts_fail_a_job_but_hand_backs_do_not_count(backend, do, queue):
    job = queue()
    for _ in range(4):
        do(ledger.release, take(do, job))
    states = []
    for _ in range(3):
        take(do, job, LAPSED)
        race(*[partial(sweep, backend)] * 4)
        states.append(look(backend, job).state)
    assert states == ["queued", "queued", "failed"]
    assert look(backend, job).error["code"] == "worker_lost"


def test_a_cancelled_job_is_never_started_or_requeued(backend, do, queue):
    waiting, abandoned = queue(), queue()
    assert do(ledger.cancel_job, waiting.id).state == "cancelled"
    assert do(ledger.cancel_job, waiting.id).finished_at is not None
    assert do(ledger.claim, waiting.id, 60) is None
    take(do, abandoned, LAPSED)
    assert do(ledger.cancel_job, abandoned.id).state == "running"
    sweep(backend)
    assert look(backend, abandoned).state == "cancelled"
    assert [job.id for job in do(ledger.list_jobs, state="cancelled", model="sizes").items] == [
        abandoned.id,
        waiting.id,
    ]


def test_when_cancel_races_with_finish_exactly_one_wins(do, queue):
    def cancel(job):
        try:
            return do(ledger.cancel_job, job.id)
        except ConflictError:
            return None

    for _ in range(10):
        job = queue()
        cancelled, finished = race(partial(cancel, job), partial(do, ledger.succeed, take(do, job)))
        assert (cancelled is None) != (finished is None)


def test_a_finished_job_cannot_be_cancelled(do, queue):
    job = queue()
    do(ledger.fail, take(do, job), "bad", "It went badly.")
    with pytest.raises(ConflictError, match="already failed"):
        do(ledger.cancel_job, job.id)


def test_a_hand_back_is_published_once_however_many_sweep(backend, do, queue):
    do(ledger.release, take(do, queue()))
    race(*[partial(sweep, backend)] * 4)
    assert backend.broker.waiting() == 2  # nobody took the first message


def test_behind_a_backlog_a_job_is_published_again_only_much_later(backend, do, queue):
    queue()
    for leases, messages in [(2, 1), (11, 2)]:
        aged = update(Job).values(published_at=Now() - leases * backend.settings.lease_seconds)
        do(lambda session, aged=aged: session.execute(aged))
        sweep(backend)
        assert backend.broker.waiting() == messages
