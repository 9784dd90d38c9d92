"""A real Celery worker on each broker."""

import os
import sys

import numpy as np
import polars as pl
import pytest

from graftwood.jobs import ledger
from graftwood.jobs.submit import submit
from tests.jobs.helpers import look, open_backend, upload
from tests.registry.helpers import run
from tests.support.deployment import Process


def noise():
    """Random classes, on which growing lasts for many heartbeats."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.integers(0, 10_000, (150_000, 9)))
    return frame.with_columns(label=random.integers(0, 20, frame.height)).write_csv()


@pytest.fixture(params=["embedded", "full"])
def settings(request, tmp_path):
    if request.param == "embedded":
        return {"home": tmp_path}
    return {
        "home": tmp_path,
        "database_url": request.getfixturevalue("postgres_server").new_database(),
        "broker_url": request.getfixturevalue("redis_server").new_database(),
    }


def test_a_worker_trains_stops_for_a_cancel_and_hands_back_on_sigterm(settings, tmp_path):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAFTWOOD_")}
    environment |= {f"GRAFTWOOD_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "graftwood_worker", "--concurrency", "1"]

    def train(dataset, **request):
        return submit(backend, "train", "model", {"dataset": dataset.id, **request})

    def wait(job, reached):
        worker.wait_for(lambda: reached(look(backend, job)), "the job got that far")

    with open_backend(**settings) as backend:
        worker = Process(command, environment, tmp_path / "worker.log")
        try:
            small, large = upload(backend), upload(backend, noise())
            slow = train(large, growth={"min_cases": 1})
            wait(slow, lambda job: job.progress >= 0.1)
            quick = train(small)
            run(backend.database, ledger.cancel_job, slow.id)
            wait(quick, lambda job: job.finished_at)
            assert look(backend, slow).state == "cancelled"
            assert look(backend, quick).result == {"model": "model", "version": 1}

            slow = train(large, growth={"min_cases": 1})
            wait(slow, lambda job: job.progress >= 0.1)
            assert worker.stop() == 0
            assert (look(backend, slow).state, look(backend, slow).lost_attempts) == ("queued", 0)
        finally:
            worker.stop()
            print(worker.output)
