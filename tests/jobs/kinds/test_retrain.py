"""The retrain job's verdict. tests/cli/test_retrain.py covers what it keeps and repeats."""

import pytest

from graftwood.errors import InputError
from graftwood.jobs import ledger
from graftwood.jobs.kinds.kind import without_warnings
from graftwood.jobs.kinds.retrain import RetrainResult
from graftwood.jobs.kinds.table import KINDS, alias_to_move
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry import aliases, versions
from graftwood.schemas import load
from tests.jobs.helpers import upload
from tests.jobs.kinds.test_table import run_to_end

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def table(start, shift=0.0):
    """200 rows whose class changes at `start`, so a tree errs on `start - 100` of `table(100)`."""
    return "x,y\n" + "".join(f"{x + shift},{'ab'[x >= start]}\n" for x in range(200))


@pytest.fixture
def queue(backend, do):
    """Train a flawless version 1, and give a way to queue its retraining on `table(start)`."""
    first = {"dataset": upload(backend, table(100)).id, "promote": "production"}
    run_to_end(backend, do, submit(backend, "train", "m", first).id)
    test = upload(backend, table(100, shift=-0.25)).id

    def queue(start, **body):
        rows = {"dataset": upload(backend, table(start)).id, "test_dataset": test}
        return submit(backend, "retrain", "m", rows | body)

    return queue


@pytest.fixture
def retrain(backend, do, queue):
    return lambda start, **body: run_to_end(backend, do, queue(start, **body).id).result


def test_tolerated_losses_do_not_add_up(retrain):
    first = retrain(104, tolerance=0.03)
    assert (first["promoted"], first["tolerated"]) == (True, pytest.approx(0.02))
    second = retrain(108, tolerance=0.03)
    assert not second["no_worse"]
    assert "allowing 0.03 less 0.02 that earlier runs used" in second["summary"]
    gain = retrain(102)
    assert (gain["promoted"], gain["tolerated"]) == (True, pytest.approx(0.01))
    assert retrain(106, tolerance=0.03)["promoted"]


@pytest.mark.parametrize("metric", ["error", "auc"])
def test_the_verdict_says_when_a_difference_could_be_chance(retrain, metric):
    slight, large = (retrain(start, metric=metric) for start in (102, 140))
    assert slight["summary"].endswith("The difference could be chance.")
    assert large["summary"].endswith("The difference is unlikely to be chance.")
    low, high = large["paired"]["interval"]
    gap = large["new"]["figures"][metric] - large["old"]["figures"][metric]
    assert low < large["paired"]["difference"] == pytest.approx(gap)
    assert gap < high


def test_the_result_shows_what_changed_and_which_rows_flip(retrain):
    result = retrain(103)
    assert load(RetrainResult, result) == result
    assert [each["change"] for each in result["structure"]["changes"]] == ["test_changed"]
    assert result["flips"]["moves"] == [{"from": "b", "to": "a", "rows": 3}]
    assert [each["row"] for each in result["flips"]["items"]] == [101, 102, 103]


def test_an_alias_that_moves_meanwhile_is_left_there(backend, do, queue, retrain):
    late = queue(100)
    assert retrain(100)["promoted"]
    run_job(backend, late.id)
    assert do(ledger.get_job, late.id).error["code"] == "alias_moved"
    assert do(aliases.aliases_of, ["m"])["m"] == {"production": 2, "latest": 2}
    again = submit(backend, "retrain", "m", KINDS["retrain"].asked_again(without_warnings(late)))
    assert run_to_end(backend, do, again.id).result["old"]["version"] == 2


def test_a_request_is_checked_before_it_is_queued(queue):
    for body, words in [
        ({"test_dataset": None}, "either a `test_dataset` or a `holdout`"),
        ({"holdout": {"last": 0.3}}, "either a `test_dataset` or a `holdout`"),
        ({"alias": "staging"}, "no version to beat"),
        ({"alias": "latest"}, "built in"),
        ({"metric": "rmse"}, "must be one of"),
        ({"tolerance": -1}, "tolerance"),
    ]:
        with pytest.raises(InputError, match=words):
            queue(100, **body)


def test_only_a_request_that_says_so_moves_no_alias(queue):
    for body, alias in [
        ({}, "production"),
        ({"promote": None, "alias": None}, "production"),
        ({"promote": False}, None),
    ]:
        stored = queue(100, **body).request
        assert alias_to_move("retrain", body) == alias_to_move("retrain", stored) == alias


@pytest.mark.parametrize("edits", [[], [{"op": "name", "node": 1, "text": "Low"}]], ids=len)
def test_reason_codes_and_protected_columns_are_kept(backend, do, edits):
    def finish(kind, **body):
        return run_to_end(backend, do, submit(backend, kind, "m", body).id).result

    def rows(shift):
        """`sex` gives the class away, while `x` only hints at it."""
        lines = (f"{x + shift},{'fm'[y]},{'ab'[y]}\n" for x, y in enumerate(classes))
        return upload(backend, "x,sex,y\n" + "".join(lines)).id

    classes = [(x >= 100) != (x % 20 == 10) for x in range(200)]
    finish("train", dataset=rows(0.125), protected=["sex"], favourable="a", folds=2)
    codes = {"x": {"code": "R1", "text": "Too large"}}
    finish("edit", version=1, edits=edits, reason_codes=codes, promote="production")
    result = finish("retrain", dataset=rows(0.5), test_dataset=rows(0.25), tolerance=1)

    old, new = (do(versions.get_version, "m", number) for number in (2, result["version"]))
    before, after = (do(versions.read_tree, each.id) for each in (old, new))
    assert after.reason_codes
    assert after.reason_codes == before.reason_codes
    assert [feature.name for feature in after.features] == ["x"]
    assert (new.options["protected"], new.options["favourable"]) == (["sex"], "a")
    assert [each["column"] for each in new.metrics["test"]["groups"]] == ["sex"]
