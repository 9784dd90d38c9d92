"""Measuring, comparing and validating versions whose target is an amount or a count."""

import numpy as np
import orjson
import pytest

from graftwood.jobs.kinds.compare import CompareResult
from graftwood.jobs.kinds.validate import ValidateResult
from graftwood.jobs.submit import submit
from graftwood.registry import evaluations, versions
from graftwood.schemas import load
from graftwood.versions import inspecting
from graftwood.versions.bundle import write_bundle
from graftwood.versions.differences import DiffJson, DiffQuery, compare_versions
from graftwood.versions.importing import import_version
from tests.jobs.helpers import upload
from tests.jobs.kinds.test_table import run_to_end

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
TASKS = {"regression": {"ignore": ["years"]}, "poisson": {"exposure": "years"}}


def table(task, seed, rows=240):
    """The target rises with x in two steps."""
    random = np.random.default_rng(seed + 100)  # not the stream that draws the holdout
    x, years = random.random(rows).round(3), random.uniform(0.5, 2, rows).round(2)
    mean = 1 + 3 * (x > 0.5) + 6 * (x > 0.8)
    y = random.poisson(mean * years) if task == "poisson" else random.normal(mean).round(3)
    lines = map("{},{},{},{}\n".format, x, np.resize(["a", "b"], rows), years, y)
    return "x,side,years,y\n" + "".join(lines)


@pytest.fixture(params=TASKS)
def task(request):
    return request.param


@pytest.fixture
def finished(backend, do):
    return lambda kind, **body: run_to_end(backend, do, submit(backend, kind, "m", body).id).result


@pytest.fixture
def asked(backend, task):
    return {"dataset": upload(backend, table(task, 0)).id, "task": task, **TASKS[task]}


def test_versions_are_measured_explained_and_set_side_by_side(backend, do, task, asked, finished):
    other = upload(backend, table(task, 1))
    finished("train", **asked, max_leaves=2)
    finished("train", **asked, max_leaves=3, folds=3, groups=["side"])
    finished("evaluate", version=2, dataset=other.id, groups=["side"])
    version = do(versions.get_version, "m", 2)
    own, folds = evaluations.evaluator_of(version), version.metrics["cross_validation"]

    by_size = [own.headline.of(each) for each in folds["by_size"]]
    assert by_size[0] < by_size[1] < by_size[2] == pytest.approx(own.headline.of(folds))
    best = do(evaluations.best_report, version).summary()
    assert (best["source"], own.headline.of(best) > 0.6) == ("evaluation", True)

    split = inspecting.explain_split(backend, "m", 2, 0)
    assert (split["best"], split["cases"]) == ("x", 240)
    assert 0 < split["features"][0].gain < split["impurity"]

    diff = compare_versions(backend, "m", DiffQuery(old=1, new=2, dataset=other.id))
    assert load(DiffJson, orjson.loads(orjson.dumps(diff)))
    assert (diff["paired"]["better"], diff["paired"]["could_be_chance"]) == ("to", False)
    assert abs(diff["rows"]["mean_change"]) < diff["rows"]["mean_absolute_change"]
    assert sum(move["rows"] for move in diff["rows"]["moves"]) == diff["rows"]["changed"]

    copy = import_version(backend, "m", orjson.loads(write_bundle(backend, version)), None, None)
    assert copy.metrics["cross_validation"]["bands"] == folds["bands"]


def test_a_comparison_comes_near_the_size_that_the_table_has(asked, finished):
    result = finished("compare", **asked, folds=3, max_leaves=6)
    assert load(CompareResult, result)
    assert "objective" not in result["ranking"][0]["growth"]
    assert result["metric"] in ("rmse", "deviance")
    # The table has three steps. On so few rows a fourth leaf can win by chance, but not two or six.
    assert 3 <= result["ranking"][0]["leaves"] <= 4


def test_a_validation_has_the_targets_own_figures(do, asked, finished):
    finished("train", **asked, max_leaves=3, holdout={"fraction": 0.3}, growth={"guided": False})
    result = finished("validate", version=1)
    version = do(versions.get_version, "m", 1)
    headline, yardsticks = evaluations.evaluator_of(version).headline, result["yardsticks"]

    assert load(ValidateResult, result) == result
    assert headline.of(yardsticks["tree"]) == pytest.approx(headline.of(version.metrics["test"]))
    for each in (yardsticks["additive"], yardsticks["boosting"]):
        low, high = each["differences"][headline.key]["interval"]
        assert headline.of(each) > 0.4
        assert low < high
    assert 0 < result["bootstrap"]["changed"] < 0.3
