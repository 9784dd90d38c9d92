"""A comparison's folds under the ledger's rules, one step at a time."""

from functools import partial

import pytest

from graftwood.jobs import ledger
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.jobs.sweeper import sweep
from graftwood.registry import versions
from tests.jobs.helpers import look
from tests.registry.helpers import race

CANDIDATES = [{"growth": {"max_depth": 0}}, {}]


@pytest.fixture
def job(backend, dataset):
    """A comparison that has been divided into three folds."""
    request = {"dataset": dataset.id, "folds": 3, "candidates": CANDIDATES}
    job = submit(backend, "compare", "sizes", request)
    run_job(backend, job.id)
    return job


@pytest.fixture
def folds(do, job):
    return [task.id for task in do(ledger.tasks_of, job.id)]


@pytest.fixture
def states(do, job):
    return lambda: [task.state for task in do(ledger.tasks_of, job.id)]


def test_folds_are_queued_in_turn_and_the_last_wakes_the_job(backend, do, job, folds, states):
    assert states() == ["queued", "waiting", "waiting"]
    assert [each.id for each in do(ledger.list_jobs).items] == [job.id]
    for done, fold in enumerate(folds, 1):
        assert do(ledger.claim, job.id, 30) is None
        run_job(backend, fold)
        now = look(backend, job)
        assert (now.state, now.progress) == ("running", pytest.approx(0.3 * done))
    assert backend.broker.waiting() == 5  # the job, each fold, and the job again
    race(*[partial(run_job, backend, job.id)] * 3)
    result = look(backend, job).result
    assert [row["candidate"] for row in result["ranking"]] == [1, 0]
    assert [version.number for version in do(versions.list_versions, "sizes").items] == [1]


def test_folds_that_end_together_wake_the_job_once(backend, do, job, folds):
    claims = []
    for fold in folds:
        claims.append(ledger.Claim(fold, do(ledger.claim, fold, 30).attempt))
        do(ledger.advance, job.id)

    def end(claim):
        do(ledger.succeed, claim)
        return do(ledger.advance, job.id)

    assert race(*[partial(end, claim) for claim in claims]).count(job.id) == 1


def test_a_lost_worker_costs_one_fold(backend, do, job, folds):
    run_job(backend, folds[0])
    lost = ledger.Claim(folds[1], do(ledger.claim, folds[1], -1).attempt)
    sweep(backend)
    assert do(ledger.succeed, lost) is None
    for each in [*folds, job.id]:
        run_job(backend, each)
    assert look(backend, job).state == "succeeded"
    assert [task.attempt for task in do(ledger.tasks_of, job.id)] == [1, 2, 1]


def test_the_sweeper_wakes_a_job_whose_last_fold_could_not(backend, do, job, folds):
    for fold in folds:
        do(ledger.succeed, ledger.Claim(fold, do(ledger.claim, fold, 30).attempt))
        sweep(backend)
    assert do(ledger.claim, job.id, 30).attempt == 2


def test_a_fold_that_is_lost_three_times_fails_the_job(backend, do, job, folds, states):
    for _ in range(3):
        do(ledger.claim, folds[0], -1)
        sweep(backend)
    failed = look(backend, job)
    assert (failed.state, failed.error["code"]) == ("failed", "worker_lost")
    assert states() == ["failed", "cancelled", "cancelled"]


def test_a_cancel_reaches_every_fold(backend, do, job, folds, states):
    running = ledger.Claim(folds[0], do(ledger.claim, folds[0], 30).attempt)
    sweep(backend)
    assert states() == ["running", "queued", "waiting"]
    assert do(ledger.cancel_job, job.id).state == "cancelled"
    assert not do(ledger.renew, running, 30, 0.5)
    do(ledger.release, running)
    assert states() == ["cancelled"] * 3


def test_a_late_heartbeat_does_not_take_back_a_divided_job(backend, do, job):
    assert not do(ledger.renew, ledger.Claim(job.id, 1), 30, 0.5)
    do(ledger.release, ledger.Claim(job.id, 1))
    assert (look(backend, job).state, look(backend, job).lease_expires_at) == ("running", None)
