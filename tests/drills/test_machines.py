"""An API and workers that share PostgreSQL, Redis and an S3 bucket, but no folder."""

import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.files.storage import Storage, name_of
from graftwood.registry.sql.database import Database
from tests.drills.ledger import SMALL, Ledger
from tests.drills.stack import Stack
from tests.support.conformance import CASES, check_case
from tests.support.machine import shared
from tests.support.servers import SeaweedFS


@pytest.fixture(scope="module")
def bucket():
    with SeaweedFS() as server:
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres_server, redis_server, bucket):
    folder = tmp_path_factory.mktemp("machines")
    with Stack(folder, postgres_server, redis_server, storage_url=bucket.URL) as stack:
        stack.environment |= bucket.variables
        stack.launch(workers=0)
        add_machine(stack)
        yield stack
        assert {path.name for path in folder.glob("*/**/*") if path.is_file()} <= {"installation"}


def add_machine(stack):
    (own := stack.folder / f"machine-{len(stack.workers)}").mkdir()
    stack.add_worker(GRAFTWOOD_HOME=str(own), TMPDIR=str(own))
    stack.wait_for_workers()


def test_jobs_a_minute_on_one_worker_and_on_two(stack, size, record_property):
    for workers in (1, 2):
        for folds, jobs in size([(None, 6)], [(None, 200), (10, 60)]):
            ledger = Ledger(stack.client)
            for _ in range(jobs):
                ledger.submit(folds)
            assert ledger.audit() == {"succeeded": jobs}
            query = "SELECT max(finished_at) - min(started_at) FROM jobs WHERE model = %s"
            rate = round(60 * jobs / stack.sql(query, ledger.model)[0][0])
            record_property(f"jobs a minute, {workers} workers, {folds or 'no'} folds", rate)
        if workers == 1:
            add_machine(stack)
    assert len(stack.sql("SELECT DISTINCT worker FROM jobs")) == 2


def test_the_conformance_cases_pass(stack, size):
    for case in size(CASES[::3], CASES):
        check_case(stack.client, case)
    if size(False, True):
        command = [sys.executable, shared("conformance/check.py"), stack.url]
        environment = stack.environment | {"GRAFTWOOD_KEY": stack.key}
        assert subprocess.check_output(command, env=environment) == b"117 passed, 0 failed\n"


def test_files_are_scored_listed_and_deleted(stack, bucket):
    client, content = stack.client, SMALL[1] + b"7,high\n"
    dataset = client.upload(file=("own.csv", content))
    client.train("scorer", dataset)
    job = client.wait(client.call("POST", "/models/scorer/score", {"dataset": dataset["id"]}))
    assert len(client.get(f"/jobs/{job['id']}/download").text.splitlines()) == 10
    assert client.get(f"/datasets/{dataset['id']}/download").content == content
    assert client.call("GET", f"/datasets/{dataset['id']}/rows")["items"][-1] == [7, "high"]

    def stored():
        with bucket.client() as s3:
            return {each["Key"] for each in s3.list_objects_v2(Bucket="graftwood")["Contents"]}

    before = stored()
    assert client.delete(f"/datasets/{dataset['id']}?force=true").status_code == 204
    assert len(before - stored()) == 4  # the upload, its table, its cells and its scores


def test_a_bucket_is_backed_up_and_cleaned(stack, bucket, tmp_path, monkeypatch):
    stack.client.train("kept", stack.client.upload(file=SMALL))
    for name, value in bucket.variables.items():
        monkeypatch.setenv(name, value)
    storage, folder = Storage(bucket.URL), Storage(str(tmp_path / "files"))
    used = sorted(file.name for file in storage.files())
    (stray := tmp_path / "stray").write_text("Nothing refers to this.")
    digest = storage.put(stray)
    with (
        closing(Database(stack.database_url)) as database,
        closing(Database(f"sqlite:///{tmp_path}/copy.db")) as copy,
    ):
        assert write_backup(database, storage, tmp_path / "backup.zip") == []
        restore_backup(copy, folder, tmp_path / "backup.zip")
        removed = remove_unused(database, storage, timedelta(), dry_run=False)
    assert [file.name for file in removed] == [name_of(digest)]
    assert sorted(file.name for file in folder.files()) == used
    assert sorted(file.name for file in storage.files()) == used


def test_storage_that_is_down_gives_503_and_predictions_go_on(stack, bucket, size, record_property):
    stack.client.train("outage", dataset := stack.client.upload(file=SMALL))
    bucket.crash()
    response = stack.client.get(f"/datasets/{dataset['id']}/rows")
    assert stack.client.predict("outage", [{"x": 9}])[0]["class"] == "high"
    assert (response.status_code, response.json()["code"]) == (503, "storage_unavailable")
    record_property("seconds to a 503 for storage", response.elapsed.total_seconds())
    if size(False, True):  # it takes twenty seconds to come back
        bucket.start()
        assert stack.client.upload(file=SMALL)["rows"] == 8
