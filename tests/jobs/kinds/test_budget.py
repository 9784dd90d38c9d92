"""`max_leaves` in train and prune jobs, their previews, and the requests that are refused."""

import numpy as np
import pytest

from graftwood.errors import InputError, LimitError
from graftwood.jobs.submit import submit
from graftwood.registry import versions
from graftwood.versions import inspecting
from tests.jobs.helpers import upload
from tests.jobs.kinds.test_train import finish

COMPACT = {"algorithm": "compact"}


def stripes(backend, seed=0):
    """Six stripes, with a number for the class and a little noise."""
    random = np.random.default_rng(seed)
    xs, flips = random.integers(0, 60, 300), random.random(300) < 0.05
    rows = [f"{x},{x // 10 % 2 ^ flip}\n" for x, flip in zip(xs, flips, strict=True)]
    return upload(backend, "x,y\n" + "".join(rows)).id


@pytest.fixture
def prune(backend, do):
    def prune(version, **body):
        made = finish(backend, submit(backend, "prune", "sizes", {"version": version, **body}))
        return do(versions.get_version, "sizes", made["version"])

    return prune


def test_a_prune_job_inherits_changes_or_drops_the_budget(backend, queue, prune):
    finish(backend, queue(dataset=stripes(backend), max_leaves=4))
    for body, leaves in [({}, 4), ({"max_leaves": 2}, 2), ({"max_leaves": None}, 6)]:
        child = prune(1, pruning={"method": "pep"}, **body)
        assert child.options["max_leaves"] == body.get("max_leaves", 4)
        assert child.metrics["size"]["pruned"]["leaves"] == leaves
    assert inspecting.preview(backend, "sizes", 1, confidence=0.5)["max_leaves"] == 4


@pytest.mark.parametrize("kind", ["compact", "classic", "rep"])
def test_each_size_on_the_path_is_previewed_and_stored_alike(backend, do, queue, prune, kind):
    holdout = {"pruning_dataset": stripes(backend, 1)} if kind == "rep" else {}
    own = {"compact": {"growth": COMPACT}, "classic": {}, "rep": {"pruning": {"method": "rep"}}}
    finish(backend, queue(dataset=stripes(backend), max_leaves=3, folds=2, **own[kind], **holdout))
    path = inspecting.pruning_path(backend, "sizes", 1, None if kind == "compact" else "size")
    assert (path["method"], path["parameter"]) == ("size", "max_leaves")
    assert ("optimistic" in path["note"]) == (kind == "compact")
    assert path["steps"][0]["leaves"] >= 6
    for step in (path["steps"][0], path["steps"][-2]):
        preview = inspecting.preview(backend, "sizes", 1, max_leaves=step["max_leaves"])
        child = prune(1, pruning=preview["pruning"], max_leaves=preview["max_leaves"], **holdout)
        assert do(versions.read_document, child.id, "pruned") == preview["tree"]
        assert child.metrics["size"]["pruned"]["leaves"] == step["leaves"]
        if kind == "compact":
            assert do(versions.read_document, child.id, "grown") == preview["tree"]
            report = child.metrics["cross_validation"]
            figures = {name: report[name] for name in ("error_rate", "auc", "log_loss")}
            assert step["cross_validation"] == pytest.approx(figures)
        else:
            assert step["cross_validation"] is None


def test_an_impossible_request_is_refused_by_name(backend, queue):
    def rising(feature, name="large"):
        return {"growth": COMPACT | {"monotonic": {"class": name, "increasing": [feature]}}}

    for body, named in [
        (rising("colour"), "'colour', but a category"),
        (rising("z"), "'z', which is not a feature"),
        (rising("x") | {"ignore": ["x"]}, "'x', which is not a feature"),
        (rising("x", "huge"), "'huge', which is not a class"),
        (rising("x", "2") | {"dataset": stripes(backend)}, "'2', which is not a class"),
        ({"growth": {"min_rows": 5}}, "min_rows goes with compact"),
    ]:
        with pytest.raises(InputError, match=named):
            queue(**body)
    finish(backend, queue(growth=COMPACT))
    for leaves in (0, 65, 1001):
        with pytest.raises(InputError, match="max_leaves"):
            queue(growth=COMPACT, max_leaves=leaves)
        with pytest.raises(InputError, match="max_leaves"):
            submit(backend, "prune", "sizes", {"version": 1, "pruning": {}, "max_leaves": leaves})


def test_a_category_too_wide_for_compact_is_refused(backend, queue):
    wide = upload(backend, "code,y\n" + "".join(f"c{n}x,{'ab'[n % 2]}\n" for n in range(2**16)))
    with pytest.raises(LimitError, match=r"code.* has 65,536"):
        queue(dataset=wide.id, growth=COMPACT)
