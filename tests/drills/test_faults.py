"""Every accepted job ends exactly once, and nothing acknowledged is lost, whatever breaks."""

import contextlib
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import psutil
import pytest

from graftwood.broker.client import TASK, celery_app
from graftwood.settings import Settings
from tests.drills.ledger import SMALL, Ledger, noise
from tests.drills.stack import LEASE_SECONDS, breakable_stack, down, limited, paused
from tests.support.machine import wait_until


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with breakable_stack(tmp_path_factory.mktemp("faults")) as stack:
        yield stack


@pytest.fixture
def ledger(stack):
    stack.wait_for_workers()
    return Ledger(stack.client)


def test_one_long_job_does_not_hold_up_short_ones(ledger):
    long = ledger.submit(100, pruning={"method": "ccp"})
    for short in [ledger.submit() for _ in range(5)]:
        assert ledger.client.wait(short)["state"] == "succeeded"
    assert ledger.insist("POST", f"/jobs/{long['id']}/cancel").json()["state"] == "running"
    assert ledger.audit() == {"succeeded": 5, "cancelled": 1}


def test_a_job_runs_out_of_memory(stack, ledger):
    cells = np.random.default_rng(0).integers(0, 2, (400, 200_000), np.int8)
    frame = pl.DataFrame({f"x{at}": column for at, column in enumerate(cells)})
    frame.write_parquet(path := stack.folder / "wide.parquet")
    wide = ledger.client.upload(file=path)["id"]
    most = max(each.memory_info().vms for each in stack.workers[0].family()) + 2**26
    with limited([p for each in stack.workers for p in each.family()], psutil.RLIMIT_AS, most):
        job = ledger.client.wait(ledger.submit(dataset=wide))
    # NumPy raises an error, and Polars ends the process.
    assert (job["error"]["code"], job["attempt"]) in {("out_of_memory", 1), ("worker_lost", 3)}
    assert "memory" in job["error"]["detail"]
    for worker in list(stack.workers):
        stack.replace(worker)
    assert ledger.audit().total() == 1


def test_a_job_that_kills_every_worker_does_not_loop(stack, ledger):
    job = ledger.submit(100)
    for attempt in (1, 2, 3):
        stack.wait_for_attempt(job, attempt)
        stack.holder(job)[0].kill()  # as the system does when memory runs out
    assert ledger.audit() == {"worker_lost": 1}
    assert "memory" in ledger.look(job)["error"]["detail"]


def test_a_worker_is_paused_past_its_lease_and_wakes(stack, ledger):
    job = ledger.under_way()
    with paused(stack.holder(job)[1].family()):
        stack.wait_for_attempt(job, 2)
    assert ledger.audit() == {"succeeded": 1}


def test_messages_come_twice_or_are_flushed(stack, ledger):
    with paused([process for worker in stack.workers for process in worker.family()]):
        jobs = [ledger.submit() for _ in range(5)]
        stack.flush_redis()
        stack.publish_again(*[jobs[0]["id"]] * 3)
    assert ledger.audit() == {"succeeded": 5}
    assert [ledger.look(job)["attempt"] for job in jobs] == [1] * 5


def test_a_worker_takes_json_alone(stack, ledger):
    app = celery_app(Settings(broker_url=stack.broker_url))
    with contextlib.closing(app), app.connection_for_write() as connection:
        app.send_task(TASK, ["job_0"], connection=connection, serializer="pickle")
    wait_until(lambda: any("type pickle" in each.output for each in stack.workers), "a refusal")
    ledger.submit()
    assert ledger.audit() == {"succeeded": 1}


def test_twenty_trainings_race_on_a_new_name(ledger):
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda _: ledger.submit(), range(20)))
    assert ledger.audit() == {"succeeded": 20}
    aliases = ledger.client.call("GET", f"/models/{ledger.model}")["aliases"]
    assert aliases == {"production": 1, "latest": 20}


def test_cancel_races_with_finish(ledger, size, record_property):
    rng, accepted = random.Random(0), 0
    for _ in range(races := size(15, 200)):
        job = ledger.submit()
        time.sleep(rng.uniform(0, 0.06))
        accepted += ledger.insist("POST", f"/jobs/{job['id']}/cancel").is_success
    outcomes = ledger.audit()
    assert (outcomes["cancelled"], outcomes["succeeded"]) == (accepted, races - accepted)
    record_property("cancel against finish", dict(outcomes))


def test_the_disk_is_full(stack, ledger):
    ledger.client.wait(ledger.submit(2))
    processes = [each for part in (stack.api, *stack.workers) for each in part.family()]
    before = ledger.client.call("GET", "/datasets?limit=1")
    with limited(processes, psutil.RLIMIT_FSIZE, 100_000):
        upload = ledger.client.post("/datasets", files={"file": noise()})
        score = ledger.client.call(
            "POST", f"/models/{ledger.model}/score", {"dataset": ledger.noise}
        )
        assert ledger.client.wait(score)["error"]["code"] == "storage_unavailable"
    assert (upload.status_code, upload.json()["code"]) == (503, "storage_unavailable")
    assert ledger.client.call("GET", "/datasets?limit=1") == before
    assert not list(stack.folder.rglob("*.partial"))
    assert ledger.client.upload(file=noise())["rows"] == 12_000


def test_redis_is_down_at_submit_and_comes_back_empty(stack, ledger):
    running = [ledger.under_way(), ledger.under_way()]
    with down(stack.redis):
        assert ledger.submit()["state"] == "queued"
        for job in running:  # so that each worker fails to acknowledge its message
            ledger.client.wait(job)
        time.sleep(0.2)
    assert ledger.audit() == {"succeeded": 3}


def test_postgresql_crashes_mid_job(stack, ledger):
    ledger.client.wait(ledger.submit())
    ledger.under_way()
    ledger.client.call("PUT", f"/models/{ledger.model}/aliases/staging", {"version": 1})
    with down(stack.postgres, seconds=LEASE_SECONDS):
        pass
    assert ledger.audit() == {"succeeded": 2}
    assert ledger.client.call("GET", f"/models/{ledger.model}")["aliases"]["staging"] == 1


def test_predictions_outlast_both_servers(stack, ledger, record_property):
    client, rows, waits = ledger.client, [{"x": 9}], []
    client.wait(ledger.submit())
    answer = client.predict(ledger.model, rows)
    with down(stack.postgres, stack.redis):
        for _ in range(3):
            for response in (
                client.get("/jobs"),
                client.get(f"{stack.url}/"),
                client.post("/datasets", files={"file": SMALL}),
                client.post(f"/models/{ledger.model}/train", json={"dataset": ledger.small}),
                client.post("/models/unknown/predict", json={"rows": rows}),
            ):
                assert response.status_code == 503
                waits.append(response.elapsed.total_seconds())
            assert client.predict(ledger.model, rows) == answer
            time.sleep(0.3)
        assert client.get(f"{stack.url}/readyz").json() == {"status": "degraded"}
    ledger.submit()
    assert ledger.audit() == {"succeeded": 2}
    record_property("slowest 503, in seconds", max(waits))


def test_sigterm_drains_requests_and_hands_jobs_back(stack, ledger):
    ledger.client.wait(ledger.submit())
    job, body = ledger.under_way(50), b'{"rows": [{"x": 9}]}'
    worker = stack.holder(job)[1]
    head = f"POST /api/v1/models/{ledger.model}/predict HTTP/1.1\r\nHost: drill\r\n"
    head += f"Authorization: Bearer {stack.key}\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", stack.port), timeout=30) as caller:
        caller.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body[:5])
        time.sleep(0.2)
        for process in (worker, stack.api):
            process.popen.send_signal(signal.SIGTERM)
        time.sleep(1)
        caller.sendall(body[5:])
        assert caller.recv(10_000).startswith(b"HTTP/1.1 200")
    assert (worker.popen.wait(30), stack.api.popen.wait(30)) == (0, 0)
    stack.replace(worker)
    stack.api = stack.serve()
    assert ledger.audit() == {"succeeded": 2}
    assert stack.sql("SELECT attempt, lost_attempts FROM jobs WHERE id = %s", job["id"]) == [(2, 0)]


def test_a_whole_worker_is_killed_mid_job(stack, ledger):
    job = ledger.under_way()
    stack.replace(stack.holder(job)[1])
    assert ledger.audit() == {"succeeded": 1}
    assert ledger.look(job)["attempt"] == 2


def test_a_random_mix_of_faults(stack, ledger, size, record_property):
    rng, uploads, promoted = random.Random(8), [], None

    def kill_a_job():
        for child in rng.choice(stack.workers).descendants():
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()

    def restart_the_api():
        stack.api.kill()
        stack.api = stack.serve()

    def meanwhile(fault, seconds):
        with fault:
            time.sleep(seconds)

    faults = [
        kill_a_job,
        lambda: meanwhile(paused(rng.choice(stack.workers).family()), LEASE_SECONDS + 1),
        lambda: meanwhile(down(stack.postgres), rng.uniform(0, 2)),
        lambda: meanwhile(down(stack.redis), rng.uniform(0, 1)),
        stack.flush_redis,
        lambda: stack.publish_again(*ledger.jobs[-10:]),
        lambda: ledger.insist("POST", f"/jobs/{rng.choice(ledger.jobs[-4:])}/cancel"),
        lambda: stack.replace(rng.choice(stack.workers)),
        restart_the_api,
    ]
    long_jobs = [
        partial(ledger.submit, 3, "compare", candidates=[{}, {"growth": {"max_depth": 2}}]),
        partial(ledger.submit, 5),
        partial(ledger.submit, 15),
    ]

    def has_room():
        time.sleep(0.2)
        return stack.sql("SELECT count(*) FROM jobs WHERE state = 'queued'")[0][0] <= 100

    began = time.monotonic()
    ledger.client.wait(ledger.submit())
    jobs, plan = size(24, 10_000), size(faults[:6], faults * 5)
    rng.shuffle(plan)
    for turn, fault in enumerate(plan, 1):
        wait_until(has_room, "the workers to keep pace, so that the faults meet their work", 200)
        for submit in rng.sample(long_jobs, 2):
            submit()
        file = "kept.csv", SMALL[1] + b"%d,low\n" % turn
        uploads.append((ledger.insist("POST", "/datasets", files={"file": file}).json(), file[1]))
        promoted = ledger.insist("GET", f"/models/{ledger.model}").json()["aliases"]["latest"]
        ledger.insist("PUT", f"/models/{ledger.model}/aliases/t{turn}", json={"version": promoted})
        short_jobs = jobs * turn // len(plan) - len(ledger.jobs)
        with ThreadPoolExecutor(2) as callers:  # who go on submitting through the fault
            submissions = [callers.submit(ledger.submit) for _ in range(short_jobs)]
            time.sleep(rng.uniform(0, size(0.2, 1.5)))
            fault()
        for submission in submissions:
            submission.result()
        aliases = ledger.insist("GET", f"/models/{ledger.model}").json()["aliases"]
        assert aliases[f"t{turn}"] == promoted

    outcomes = ledger.audit()
    assert outcomes.total() == jobs
    assert set(outcomes) <= {"succeeded", "cancelled", "worker_lost"}
    for dataset, content in uploads:
        assert ledger.client.get(f"/datasets/{dataset['id']}/download").content == content
    wait_until(lambda: not stack.sql("SELECT 1 FROM jobs WHERE finished_at IS NULL"), "no task")
    [[again]] = stack.sql(
        "SELECT count(*) FROM jobs WHERE model = %s AND lost_attempts > 0", ledger.model
    )
    record_property(
        f"{jobs:,} jobs under {len(plan)} faults",
        f"none lost or doubled in {time.monotonic() - began:.0f} s: "
        f"{dict(outcomes)}; {again} ran again",
    )
