import shutil
import socket
import subprocess
import sys
from functools import partial

import pytest

from graftwood.datasets.upload import load_dataset
from graftwood.errors import ConflictError, GraftwoodError, LimitError, UnavailableError
from graftwood.jobs import ledger
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.jobs.sweeper import sweep
from graftwood.registry import datasets, models
from graftwood.registry.datasets import uses_of
from tests.jobs.helpers import SIZES, look, open_backend, upload
from tests.registry.helpers import race
from tests.support.machine import wait_until
from tests.support.servers import Redis


def test_an_upload_keeps_its_bytes_once_and_its_cells(backend, do, dataset):
    again = upload(backend)
    assert [each.id for each in do(datasets.list_datasets).items] == [again.id, dataset.id]
    assert len(list(backend.settings.home.glob("files/*/*"))) == 3  # the upload, table and cells
    with backend.storage.open(dataset.original_digest) as file:
        assert file.read() == SIZES.encode()
    assert load_dataset(backend, dataset).frame.row(21) == (42.0, "blue", "large")
    shutil.rmtree(backend.settings.home / "files")
    with pytest.raises(ConflictError, match="not in storage"):
        load_dataset(backend, dataset)


def test_limits_come_from_the_settings(tmp_path):
    with open_backend(home=tmp_path, max_rows=39) as backend, pytest.raises(LimitError, match="39"):
        upload(backend)


def test_a_job_records_its_defaults_and_who_asked(backend, do, dataset):
    job = submit(backend, "train", "sizes", {"dataset": dataset.id}, submitted_by="key_1")
    assert (job.state, job.submitted_by, job.request["target"]) == ("queued", "key_1", "size")
    assert job.request["pruning"]["confidence"] == 0.25
    assert do(models.get_model, "sizes").last_number == 0
    assert backend.broker.waiting() == 1


def test_a_bad_request_leaves_no_job_and_no_model(do, queue):
    for request, named in [
        ({"target": "sise"}, "sise"),
        ({"ignore": ["weight"]}, "weight"),
        ({"pruning": {"confidence": 7}}, "confidence"),
        ({"growth": {"min_case": 2}}, "min_case"),
        ({"promote": "latest"}, "latest"),
        ({"seed": 2**70}, "seed"),
        ({"dataset": "ds_0"}, "ds_0"),
        ({"colour": 1}, "colour"),
    ]:
        with pytest.raises(GraftwoodError, match=named):
            queue(**request)
    assert do(ledger.list_jobs).items == do(models.list_models).items == []


def test_racing_retries_make_one_job(backend, dataset):
    send = partial(submit, backend, "train", "sizes", idempotency_key="once")
    jobs = race(*[partial(send, {"dataset": dataset.id})] * 8)
    assert len({job.id for job in jobs}) == backend.broker.waiting() == 1
    with pytest.raises(ConflictError, match=jobs[0].id):
        send({"dataset": dataset.id, "seed": 1})
    assert send({"dataset": dataset.id}, submitted_by="another").id != jobs[0].id


def test_a_job_outlives_a_broker_that_is_down_or_loses_its_message(tmp_path):
    with Redis() as redis:
        url = redis.new_database()
        with open_backend(home=tmp_path, broker_url=url, lease_seconds=0.2) as backend:
            redis.stop()
            job = submit(backend, "train", "sizes", {"dataset": upload(backend).id})
            assert (look(backend, job).state, look(backend, job).published_at) == ("queued", None)
            with pytest.raises(UnavailableError):
                sweep(backend)
            redis.start()
            sweep(backend)
            assert backend.broker.waiting() == 1
            redis.stop()
            redis.start()
            assert backend.broker.waiting() == 0
            wait_until(lambda: sweep(backend) or backend.broker.waiting(), "a new message")


def test_a_broker_that_never_answers_does_not_hold_a_submission(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}/0"
        with open_backend(home=tmp_path, broker_url=url) as backend:
            job = submit(backend, "train", "sizes", {"dataset": upload(backend).id})
            assert look(backend, job).published_at is None


def test_submitting_does_not_load_the_kernels():
    code = "import sys, graftwood.jobs.submit; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_waiting_edit_uses_the_dataset_of_its_version(backend, do, dataset, queue):
    run_job(backend, queue().id)
    edit = {"version": 1, "edits": [{"op": "prune", "node": 0}]}
    job = submit(backend, "edit", "sizes", edit)
    submit(backend, "edit", "sizes", edit | {"dataset": upload(backend).id})
    assert [each.id for each in do(uses_of, dataset.id).unfinished] == [job.id]
