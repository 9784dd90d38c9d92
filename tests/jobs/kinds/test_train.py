import base64
from dataclasses import replace
from functools import partial

import pytest

from graftwood.errors import ConflictError
from graftwood.jobs.kinds.kind import without_warnings
from graftwood.jobs.kinds.table import KINDS
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry import aliases, datasets, evaluations, versions
from graftwood.versions import inspecting
from tests.jobs.helpers import SIZES, look, upload
from tests.registry.helpers import race


def finish(backend, job):
    run_job(backend, job.id)
    job = look(backend, job)
    assert (job.state, job.error, job.progress) == ("succeeded", None, 1)
    return job.result


def test_train_then_prune_again(backend, do, queue):
    data = upload(backend, SIZES + "41,red,\n42,red,large\n")
    job = queue(dataset=data.id, ignore=["colour"], pruning={"method": "none"})
    assert finish(backend, job) == {"model": "sizes", "version": 1}
    request = {"version": 1, "pruning": {"confidence": 0.1}, "promote": "staging"}
    assert finish(backend, submit(backend, "prune", "sizes", request))["version"] == 2

    child, parent = do(versions.list_versions, "sizes").items
    assert (parent.parent, parent.job, child.parent, child.dataset) == (None, job.id, 1, data.id)
    assert child.options == parent.options | {"pruning": child.options["pruning"]}
    assert child.options["pruning"]["confidence"] == 0.1
    assert (child.metrics["rows"], child.metrics["rows_without_target"]) == (41, 1)
    assert "Left out 1 row" in parent.warnings[0]
    read = partial(do, versions.read_document, child.id)
    assert read("grown") == do(versions.read_document, parent.id, "grown")
    assert read("pruned")["nodes"][0]["threshold"] == 38
    assert read("pruning")["decisions"][0]["feature"] == "x"
    assert read("signature")["features"] == [{"name": "x", "type": "numeric"}]
    assert base64.b64decode(read("rows")["used"]) == b"\xff" * 5 + bytes([0b01000000])
    moved = do(aliases.aliases_of, ["sizes"])["sizes"]
    assert moved == {"production": 1, "staging": 2, "latest": 2}

    do(datasets.delete_dataset, data.id, True)
    with pytest.raises(ConflictError, match="is gone"):
        submit(backend, "prune", "sizes", request)


def test_the_first_version_need_not_become_production(backend, do, queue):
    backend.settings = replace(backend.settings, auto_promote=False)
    finish(backend, queue())
    assert do(aliases.aliases_of, ["sizes"]) == {"sizes": {"latest": 1}}


def test_racing_jobs_delivered_twice_make_one_version_each(backend, do, queue):
    jobs = race(*[queue] * 6)
    race(*[partial(run_job, backend, job.id) for job in jobs * 2])
    assert sorted(look(backend, job).result["version"] for job in jobs) == [1, 2, 3, 4, 5, 6]
    assert do(aliases.aliases_of, ["sizes"]) == {"sizes": {"production": 1, "latest": 6}}


def test_without_its_dataset_a_version_is_evaluated_but_not_inspected(backend, do, dataset, queue):
    finish(backend, queue())
    assert inspecting.preview(backend, "sizes", 1, alpha=1.0)["size"]["pruned"]["leaves"] == 1
    do(datasets.delete_dataset, dataset.id, True)
    with pytest.raises(ConflictError, match="is gone"):
        inspecting.pruning_path(backend, "sizes", 1)
    finish(
        backend, submit(backend, "evaluate", "sizes", {"version": 1, "dataset": upload(backend).id})
    )
    (evaluation,) = do(evaluations.list_evaluations, "sizes", 1).items
    assert (evaluation.metrics["accuracy"], evaluation.metrics["held_out"]) == (1, False)


def test_a_job_that_trains_a_version_again_can_be_retried(backend, queue):
    finish(backend, queue(max_leaves=2))
    first = queue(retrain=1)
    assert first.request["max_leaves"] == 2
    body = KINDS["train"].asked_again(without_warnings(first))
    assert submit(backend, "train", "sizes", body).request == first.request
