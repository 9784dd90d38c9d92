"""The same promises from `graftwood serve` alone."""

import pytest

from tests.drills.ledger import SMALL, Ledger
from tests.drills.stack import LEASE_SECONDS
from tests.support.deployment import Deployment


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    settings = {"lease_seconds": LEASE_SECONDS, "max_queued_jobs": 3}
    with Deployment(tmp_path_factory.mktemp("embedded-faults"), **settings) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture
def ledger(deployment):
    return Ledger(deployment.client)


def worker_of(deployment):
    tether = next(
        each
        for each in deployment.processes[-1].descendants()
        if "graftwood_worker" in each.cmdline()
    )
    return tether.children()[0]


def test_the_worker_alone_dies(deployment, ledger):
    job = ledger.under_way()
    worker_of(deployment).kill()
    assert ledger.audit() == {"succeeded": 1}
    assert ledger.look(job)["attempt"] == 2


def test_a_full_queue_says_when_to_try_again(deployment, ledger):
    path, body = f"/models/{ledger.model}/train", {"dataset": ledger.small}
    once = {"Idempotency-Key": "once"}
    busy = [ledger.under_way(100), ledger.under_way(100)]  # the worker runs two at once
    first = ledger.client.call("POST", path, body, headers=once)
    ledger.jobs.append(first["id"])
    ledger.submit(), ledger.submit()
    refusal = ledger.client.post(path, json=body)
    assert ledger.client.call("POST", path, body, headers=once)["id"] == first["id"]
    for job in busy:
        ledger.client.call("POST", f"/jobs/{job['id']}/cancel")
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "5")
    assert "GRAFTWOOD_MAX_QUEUED_JOBS" in refusal.json()["detail"]
    assert ledger.audit() == {"succeeded": 3, "cancelled": 2}


def test_everything_is_killed_and_then_a_job_runs_out_of_time(deployment, ledger):
    client = ledger.client
    client.wait(ledger.submit())
    endless = ledger.submit(100, pruning={"method": "ccp"})
    client.wait(endless, past=("queued",))
    dataset = client.upload(file=SMALL)
    client.call("PUT", f"/models/{ledger.model}/aliases/staging", {"version": 1})
    ledger.submit()

    deployment.processes[-1].kill()
    deployment.environment["GRAFTWOOD_MAX_JOB_SECONDS"] = "3"
    deployment.serve()

    assert ledger.audit() == {"succeeded": 2, "time_limit": 1}
    assert ledger.look(endless)["attempt"] == 2
    assert client.get(f"/datasets/{dataset['id']}/download").content == SMALL[1]
    assert client.call("GET", f"/models/{ledger.model}")["aliases"]["staging"] == 1
