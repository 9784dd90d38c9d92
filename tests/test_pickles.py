"""What a pickled estimator holds, and the converter for those of releases 0.1.0 and 0.2.0."""

import copy
import io
import pickle
import subprocess
import sys
from types import SimpleNamespace

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.pipeline import make_pipeline

from graftwood.estimator import AutoTreeClassifier, TreeClassifier
from graftwood_migrations.pickles import OldUnpickler, main
from tests.releases.record import FOLDER

OLD = (FOLDER / "estimators" / "0.2.0.pickle").read_bytes()


def globals_named(pickled):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickled)).load()
    return {name for name in named if not name.startswith("numpy.")}


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def make_rows(seed, categories, size=300):
    rng = np.random.default_rng(seed)
    seconds = pd.to_timedelta(rng.random(size) * 1e7, unit="s")
    frame = pd.DataFrame(
        {
            "y": rng.normal(size=size),
            "kind": rng.choice(list(categories), size),
            "when": pd.Timestamp("2024-01-01") + seconds,
            "flag": rng.integers(0, 2, size).astype(float),
        }
    )
    labels = (frame.y > 0) * 1 + (frame.kind == "a") + (frame.when > "2024-03-01")
    frame = frame.mask(rng.random(frame.shape) < 0.1).assign(untested="Ada")
    return frame, labels.to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        TreeClassifier(),
        TreeClassifier(missing="most_common", subsets=True, decision={"class": 0, "cutoff": 0.2}),
        TreeClassifier(algorithm="cart", alpha=0.001, class_weights="balanced"),
        TreeClassifier(algorithm="compact", max_leaves=8, decision={"costs": {0: 5}}),
        AutoTreeClassifier(folds=2, max_leaves=4),
    ],
    ids=["c45", "most_common", "cart", "compact", "auto"],
)
def test_a_copy_predicts_exactly_the_same_and_names_nothing_internal(model):
    model.fit(*make_rows(0, "abc"))
    rows, _ = make_rows(1, "abcd")
    pickled = pickle.dumps(model)
    assert globals_named(pickled) == {f"graftwood.estimator.{type(model).__name__}"}
    state = model.__getstate__()
    assert {name for name in state if name[-1] != "_"} == {*model.get_params(), "tree_document"}
    assert state["tree_document"]["features"][-1]["values"] == ["Ada"]
    pipeline = through_joblib(make_pipeline(model))
    for other in (pickle.loads(pickled), through_joblib(model), copy.deepcopy(model), pipeline[0]):
        assert np.array_equal(other.predict_proba(rows), model.predict_proba(rows))
        assert np.array_equal(other.predict(rows), model.predict(rows))
        assert np.array_equal(other.feature_importances_, model.feature_importances_)
        assert other.to_document() == model.to_document()
        assert vars(other).keys() == vars(model).keys()
    assert np.array_equal(pipeline.predict(rows), model.predict(rows))


def test_a_date_beyond_the_calendar_survives_pickling():
    rows = pd.DataFrame({"when": (np.arange(8) + 10**15).astype("datetime64[ms]")})
    y = [0, 0, 0, 0, 1, 1, 1, 1]
    assert pickle.loads(pickle.dumps(TreeClassifier().fit(rows, y))).predict(rows).tolist() == y


def test_the_float32_thresholds_of_release_0_1_0_are_corrected():
    narrow, y = np.array([[0.1], [0.1], [0.7], [0.7], [0.9], [0.9]], np.float32), [0, 0, 1, 1, 2, 2]
    widened = TreeClassifier().fit(narrow.astype(float), y)
    assert widened.predict(narrow).tolist() != y
    tree = widened._predictor.tree
    old_fields = {"target": "y", "classes": ("0", "1", "2"), "counts": tree.sums}
    old_tree = SimpleNamespace(**vars(tree) | old_fields, decision=None, class_weights=None)
    state = vars(widened) | {"_predictor": SimpleNamespace(tree=old_tree)}
    (old := TreeClassifier()).__setstate__(state)
    assert old.predict(narrow).tolist() == y


def test_the_converter_needs_no_internal_class_to_stay_where_it_was():
    moved = OLD
    for module in (b"tree", b"table", b"predictor", b"decision", b"estimate", b"reading", b"kern"):
        moved = moved.replace(b"graftwood.trees." + module, b"graftwood.trees." + module.upper())
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(moved)
    documents = [was["estimator"].to_document() for was in OldUnpickler(io.BytesIO(moved)).load()]
    assert documents == [was["estimator"].to_document() for was in pickle.loads(OLD)]


def test_the_command_rewrites_every_pickle_in_a_file_once_and_keeps_the_original(tmp_path):
    (file := tmp_path / "model.pickle").write_bytes(original := OLD + pickle.dumps("notes"))
    subprocess.run([sys.executable, "-m", "graftwood_migrations.pickles", file], check=True)
    assert all(name.startswith("graftwood.estimator.") for name in globals_named(file.read_bytes()))
    with file.open("rb") as stream:
        assert (len(pickle.load(stream)), pickle.load(stream)) == (5, "notes")
    assert "needs no conversion" in CliRunner().invoke(main, [str(file)]).output
    assert (tmp_path / "model.pickle.bak").read_bytes() == original


def test_the_command_changes_nothing_when_it_fails(tmp_path):
    file, backup = tmp_path / "model.pickle", tmp_path / "model.pickle.bak"
    joblib.dump(np.arange(3), by_joblib := io.BytesIO())
    backup.write_text("mine")
    faults = {OLD[:500]: "could not be", by_joblib.getvalue(): "joblib.load", OLD: "in the way"}
    for content, message in faults.items():
        file.write_bytes(content)
        result = CliRunner().invoke(main, [str(file)])
        assert result.exit_code == 1
        assert message in result.output
        assert (file.read_bytes(), backup.read_text()) == (content, "mine")
