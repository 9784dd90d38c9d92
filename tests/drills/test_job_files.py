"""A job's file, against a deletion of its dataset, a cancel, and servers that clean up."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import polars as pl
import pytest

from graftwood.backend import Backend
from graftwood.datasets.stored import delete_dataset
from graftwood.jobs import ledger
from graftwood.jobs.kinds import score
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.jobs.sweeper import Sweeper
from graftwood.output.files import stoppable_file, write_csv, write_xlsx
from graftwood.registry.files.storage import Storage, name_of
from graftwood.trees.monitor import Monitor, StoppedError
from tests.jobs.helpers import SIZES, look, open_backend, upload
from tests.registry.helpers import run
from tests.support.machine import wait_until


@pytest.fixture
def backend(tmp_path, database_url):
    with open_backend(home=tmp_path, database_url=database_url) as backend:
        run_job(backend, submit(backend, "train", "sizes", {"dataset": upload(backend).id}).id)
        yield backend


def queue_score(backend, dataset, **request):
    return submit(backend, "score", "sizes", {"dataset": dataset.id, "version": 1, **request})


def score_files(backend):
    return [file.name for file in backend.storage.files() if file.name.startswith("scores/")]


@pytest.mark.parametrize("step", ["write_scores", "store_file"])
def test_a_dataset_deleted_after_it_was_read_leaves_no_scores(backend, monkeypatch, step):
    dataset = upload(backend)
    original = getattr(score, step)

    def then_delete(*arguments):
        outcome = original(*arguments)
        delete_dataset(backend, dataset.id, force=True)
        return outcome

    monkeypatch.setattr(score, step, then_delete)
    run_job(backend, (job := queue_score(backend, dataset)).id)
    job = look(backend, job)
    assert (job.state, job.error["code"], job.result) == ("failed", "dataset_not_found", None)
    assert score_files(backend) == []


def test_no_race_of_deleting_and_scoring_leaves_scores(backend, size):
    dataset, began = upload(backend), time.monotonic()
    run_job(backend, queue_score(backend, dataset).id)
    seconds = time.monotonic() - began
    delete_dataset(backend, dataset.id, force=True)
    with ThreadPoolExecutor(1) as pool:
        for delay in np.linspace(0, seconds, size(10, 200)):
            job = queue_score(backend, dataset := upload(backend))
            scoring = pool.submit(run_job, backend, job.id)
            time.sleep(delay)
            delete_dataset(backend, dataset.id, force=True)
            scoring.result()
            job = look(backend, job)
            assert job.state == "succeeded" or job.error["code"].startswith("dataset_")
            assert score_files(backend) == []


def test_a_cancelled_workbook_frees_its_slot(backend, size, monkeypatch, tmp_path, record_property):
    header, _, rows = SIZES.partition("\n")
    dataset = upload(backend, f"{header}\n{rows * size(10_000, 25_000)}")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    job = queue_score(backend, dataset, format="xlsx")
    with ThreadPoolExecutor(1) as pool:
        scoring = pool.submit(run_job, backend, job.id)
        wait_until(lambda: look(backend, job).progress > 0.6, "the first rows")
        run(backend.database, ledger.cancel_job, job.id)
        began = time.monotonic()
        scoring.result()
    record_property("seconds to stop a workbook", seconds := round(time.monotonic() - began, 2))
    assert seconds < 5
    assert look(backend, job).state == "cancelled"
    assert (score_files(backend), list(scratch.iterdir())) == ([], [])


class StopsAfter(Monitor):
    def __init__(self, reports):
        super().__init__()
        self.left = reports

    def report(self, done):
        self.left -= 1
        if self.left < 0:
            self.stop()
        super().report(done)


def test_every_long_write_stops_part_way(tmp_path):
    frame, path = pl.DataFrame({"x": np.arange(2_100_000)}), tmp_path / "file"
    with pytest.raises(StoppedError):
        write_csv(["x"], frame, path, ",", StopsAfter(1))
    assert 0 < pl.read_csv(path).height < frame.height

    storage = Storage(str(tmp_path / "files"))
    chunks = path.stat().st_size // 2**20 + 1
    for reports in (1, chunks + 1):  # while it is hashed, and while it is copied
        with pytest.raises(StoppedError):
            storage.put(path, StopsAfter(reports))
        assert list(storage.files()) == []

    with pytest.raises(StoppedError), stoppable_file(path, StopsAfter(1)) as file:
        frame.write_parquet(file)
    with pytest.raises(StoppedError):  # while its 100 rows are packed
        write_xlsx(["x"], frame.head(100), path, StopsAfter(105))


def test_servers_clean_up_side_by_side(backend, tmp_path, caplog):
    run_job(backend, queue_score(backend, upload(backend)).id)
    used = {file.name for file in backend.storage.files()}

    def put(text):
        (tmp_path / "stray").write_text(text)
        return name_of(backend.storage.put(tmp_path / "stray"))

    for name in used | {put(f"old {number}") for number in range(30)}:
        os.utime(f"{backend.settings.storage_url}/{name}", (0, 0))
    kept = used | {put("young")}
    with ExitStack() as stack:
        for _ in range(3):
            sweeper = Sweeper(stack.enter_context(closing(Backend(backend.settings))))
            sweeper.start()
            stack.callback(sweeper.stop)
        wait_until(lambda: len(list(backend.storage.files())) <= len(kept), "the cleanup")
    assert {file.name for file in backend.storage.files()} == kept
    assert not [each for each in caplog.records if each.levelname in ("WARNING", "ERROR")]
