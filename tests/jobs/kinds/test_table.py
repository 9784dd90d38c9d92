"""What holds for every kind of job."""

import ast
import inspect
from datetime import timedelta

import httpx
import pytest
from flask import Flask
from sqlalchemy import select

from graftwood.declaration import fields_of
from graftwood.jobs import ledger
from graftwood.jobs.kinds.evaluate import EvaluateJob
from graftwood.jobs.kinds.kind import Kind
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry.backup import restore_backup
from graftwood.registry.files.in_use import file_of, remove_unused, store_file
from graftwood.registry.records import Job
from graftwood.web.app import ROUTES
from graftwood.web.openapi import register_api
from tests.jobs.helpers import look
from tests.releases.record import FOLDER


@pytest.fixture
def released(backend, do):
    """The last job of each kind that succeeded in release 0.1.0, as that wrote it."""
    restore_backup(backend.database, backend.storage, FOLDER / "0.1.0" / "backup.zip")
    jobs = {job.kind: job for job in reversed(do(ledger.list_jobs).items) if job.result}
    assert set(jobs) == {"train", "prune", "evaluate", "score", "compare"}
    return jobs


def add_copy(session, job, job_id, **columns):
    same = {name: getattr(job, name) for name in ("kind", "model", "request", "request_digest")}
    session.add(Job(id=job_id, **same, **columns))
    session.flush()


def run_to_end(backend, do, job_id):
    unfinished = select(Job.id).where(ledger.READY, Job.id.startswith(job_id))
    while ready := do(lambda session: session.scalar(unfinished)):
        run_job(backend, ready)
    job = do(ledger.get_job, job_id)
    assert (job.state, job.error) == ("succeeded", None)
    return job


def test_the_releases_jobs_run_and_can_be_retried(backend, do, released):
    for kind, old in released.items():
        do(add_copy, old, f"job_{kind}")
        assert run_to_end(backend, do, f"job_{kind}").result.keys() >= old.result.keys()
        retried = submit(backend, kind, old.model, KINDS[kind].asked_again(old.request))
        expected = dict(old.request)
        if kind == "compare":  # every default is filled in, and 0.1.0 had no budget of leaves
            expected["candidates"] = [c | {"max_leaves": None} for c in expected["candidates"]]
        assert {name: retried.request[name] for name in expected} == expected


def test_a_comparison_that_the_release_left_half_done_is_finished(backend, do, released):
    old = released["compare"]
    *done, last = do(ledger.tasks_of, old.id)
    with backend.database.transaction() as session:
        add_copy(session, old, "job_half", state="running", tasks_left=1)
        for index, fold in enumerate([*done, last]):
            ended = {"state": "succeeded", "result": fold.result} if fold in done else {}
            add_copy(session, fold, f"job_half.{index:04}", parent="job_half", **ended)
    ranking = run_to_end(backend, do, "job_half").result["ranking"]
    assert ranking == [entry | {"max_leaves": None} for entry in old.result["ranking"]]


def test_cleanup_keeps_the_file_of_a_new_kind(backend, dataset, monkeypatch, tmp_path):
    def work(backend, job, request, monitor):
        (tmp_path / "made").write_text("made")
        file = store_file(backend.storage, job, tmp_path / "made")
        return lambda _: file

    request = EvaluateJob(version=1, dataset=dataset.id)
    monkeypatch.setitem(KINDS, "new", Kind("new", EvaluateJob, lambda *_: request, work))
    job = submit(backend, "new", "sizes", {})
    run_job(backend, job.id)
    assert remove_unused(backend.database, backend.storage, timedelta(), dry_run=False) == []
    file = file_of(look(backend, job))
    assert file.folder(backend.storage).has(file.digest)


def test_a_worker_loads_all_that_work_imports_late():
    for module in {inspect.getmodule(kind.work) for kind in KINDS.values()}:
        nodes = ast.walk(ast.parse(inspect.getsource(module)))
        late = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.col_offset}
        kinds = [kind for kind in KINDS.values() if inspect.getmodule(kind.work) is module]
        assert late == {name for kind in kinds for name in kind.imports}


def test_openapi_describes_every_request_and_result():
    register_api(app := Flask(__name__), ROUTES)
    with httpx.Client(transport=httpx.WSGITransport(app)) as client:
        schemas = client.get("http://localhost/openapi.json").json()["components"]["schemas"]

    def keys(field):
        names = [each["$ref"].rpartition("/")[2] for each in field["anyOf"] if "$ref" in each]
        return [set(schemas[name]["properties"]) for name in names]

    requests, results = (keys(schemas["Job"]["properties"][name]) for name in ("request", "result"))
    for kind in (each for each in KINDS.values() if each.check):
        assert set(fields_of(kind.request)) - {"warnings"} in requests
        assert set(fields_of(kind.result)) in results
