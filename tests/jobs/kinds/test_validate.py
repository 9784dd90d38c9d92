"""The validate job, for each way in which a version may have been made."""

import numpy as np
import orjson
import pytest

from graftwood.errors import ConflictError, InputError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.validate import ValidateResult
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry import datasets, evaluations, versions
from graftwood.schemas import load
from graftwood.versions.bundle import write_bundle
from graftwood.versions.importing import import_version
from tests.jobs.helpers import upload
from tests.jobs.kinds.test_table import run_to_end

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def noisy(seed, rows=150):
    x, noise, flip = np.random.default_rng(seed).random((3, rows))
    lines = map("{:.4f},{:.4f},{}\n".format, x, noise, np.where((x > 0.5) ^ (flip < 0.1), "b", "a"))
    return "x,noise,y\n" + "".join(lines)


@pytest.fixture
def dataset(backend):
    return upload(backend, noisy(0))


@pytest.fixture
def finished(backend, do):
    return lambda kind, **body: run_to_end(backend, do, submit(backend, kind, "m", body).id).result


@pytest.fixture
def version(do):
    return lambda number: do(versions.get_version, "m", number)


@pytest.mark.parametrize(
    "options",
    [
        {"class_weights": {"a": 2}},
        {"growth": {"algorithm": "id3"}, "pruning": {"method": "rep"}},
        {"growth": {"algorithm": "cart"}, "class_weights": "balanced"},
        {"growth": {"algorithm": "compact"}, "max_leaves": 3},
    ],
    ids=str,
)
@on_sqlite
def test_every_learner_is_validated_on_its_own_folds(do, dataset, finished, version, options):
    finished("train", dataset=dataset.id, folds=2, **options)
    result = finished("validate", version=1)

    assert load(ValidateResult, result) == result
    assert (result["method"], result["folds"], result["held_out"]) == ("cross_validation", 2, True)
    tree, own = result["yardsticks"]["tree"], version(1).metrics["cross_validation"]
    assert tree == pytest.approx({key: own[key] for key in tree})
    assert result["yardsticks"]["boosting"]["auc"] > 0.75
    bootstrap = result["bootstrap"]
    assert (bootstrap["refits"], bootstrap["features"][0]["feature"]) == (30, "x")
    assert 0 < bootstrap["changed"] == pytest.approx(bootstrap["nodes"][0]["changed"])
    assert bootstrap["thresholds"][0]["median"] == pytest.approx(0.5, abs=0.05)
    assert {"model": "m", "version": 1, **do(evaluations.validation_of, version(1))} == result


def test_it_takes_the_holdout_or_a_dataset_and_the_latest_is_kept(
    backend, do, dataset, finished, version
):
    finished("train", dataset=dataset.id, holdout={"fraction": 0.3})
    result = finished("validate", version=1)
    assert (result["method"], result["rows"], result["held_out"]) == ("holdout", 45, True)
    assert result["yardsticks"]["tree"]["accuracy"] == version(1).metrics["test"]["accuracy"]
    assert finished("validate", version=1, dataset=dataset.id) == result

    leaky = upload(backend, noisy(0) + "0.1,0.1,a\n")
    result = finished("validate", version=1, dataset=leaky.id)
    assert (result["method"], result["held_out"], result["optimistic"]) == (
        "test_dataset",
        False,
        True,
    )
    assert "not held-out ones" in result["warnings"][0]
    assert do(evaluations.validation_of, version(1))["rows"] == 151


@on_sqlite
def test_refits_keep_an_edit_but_a_name_holds_nothing_still(dataset, finished):
    finished("train", dataset=dataset.id, max_leaves=2)
    finished("edit", version=1, edits=[{"op": "name", "node": 1, "text": "Low"}])
    finished("edit", version=1, edits=[{"op": "retest", "node": 0, "threshold": 0.45}])
    plain, named, edited = (finished("validate", version=number) for number in (1, 2, 3))

    assert (named["bootstrap"], named["held_out"]) == (plain["bootstrap"], True)
    [root] = edited["bootstrap"]["thresholds"]
    assert (root["low"], root["high"], root["found"]) == (0.45, 0.45, 1)
    assert (edited["held_out"], edited["optimistic"]) == (False, True)
    assert "cannot move" in edited["warnings"][-1]


@on_sqlite
def test_a_bundle_carries_it_and_an_imported_version_needs_a_dataset(
    backend, do, dataset, finished, version
):
    finished("train", dataset=dataset.id, holdout={"fraction": 0.3})
    finished("validate", version=1)
    bundle = orjson.loads(write_bundle(backend, version(1)))
    for document in (bundle, bundle["trees"]["pruned"]):
        import_version(backend, "m", document, None, None)
    own, brought, none = (do(evaluations.validation_of, version(number)) for number in (1, 2, 3))
    assert (brought, none) == ({**own, "measured_elsewhere": True}, None)

    with pytest.raises(ConflictError, match="Give a `dataset`"):
        submit(backend, "validate", "m", {"version": 3})
    other = upload(backend, noisy(1))
    for number, warnings in ((2, 1), (3, 2)):
        result = finished("validate", version=number, dataset=other.id)
        assert (result["method"], result["held_out"]) == ("tree_as_given", False)
        assert (result["rows"], len(result["warnings"])) == (150, warnings)

    bundle["validation"]["bootstrap"]["nodes"][0]["node"] = 999
    with pytest.raises(InputError, match="in the tree"):
        import_version(backend, "m", bundle, None, None)


@on_sqlite
def test_it_shows_progress_holds_its_dataset_and_stores_nothing_if_cancelled(
    backend, do, dataset, finished, version
):
    finished("train", dataset=dataset.id)
    job = submit(backend, "validate", "m", {"version": 1})
    for each in ("", ".0000", ".0001"):
        run_job(backend, job.id + each)
    assert 0.1 < do(ledger.get_job, job.id).progress < 0.5
    assert [each.id for each in do(datasets.uses_of, dataset.id).unfinished] == [job.id]

    do(ledger.cancel_job, job.id)
    run_job(backend, f"{job.id}.0002")
    assert do(ledger.get_job, job.id).state == "cancelled"
    assert do(evaluations.validation_of, version(1)) is None
