import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

from graftwood.estimator import AutoTreeClassifier, TreeClassifier
from graftwood.trees.options.growth import GROWTH_OPTIONS
from graftwood.trees.options.pruning import PRUNING_OPTIONS
from tests.support.machine import REPO


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [TreeClassifier(), AutoTreeClassifier(folds=2)], ids=str)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.fixture(scope="module")
def loans():
    rng, size = np.random.default_rng(0), 400
    columns = {
        "income": [None if x < -1.5 else x for x in rng.normal(size=size).round(2).tolist()],
        "home": rng.choice(["own", "rent", None], size, p=[0.5, 0.4, 0.1]).tolist(),
        "insured": (rng.random(size) < 0.5).tolist(),
    }
    rows = zip(*columns.values(), strict=True)
    return columns, [int((x or 0) > 0.3 or (home == "own" and safe)) for x, home, safe in rows]


def test_every_kind_of_frame_gives_the_same_tree(loans):
    columns, y = loans
    frames = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        pd.DataFrame(columns).astype({"home": "category"}),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"home": pl.Categorical}),
        pl.DataFrame(columns).cast({"home": pl.Enum(["own", "rent"])}),
    ]
    fitted = [TreeClassifier().fit(frame, y) for frame in frames]
    assert [f["type"] for f in fitted[0].to_document()["features"]][:2] == [
        "numeric",
        "categorical",
    ]
    assert fitted[0].score(frames[0], y) > 0.93
    for model, frame in zip(fitted, reversed(frames), strict=True):
        assert model.to_document() == fitted[0].to_document()
        assert (model.predict(frame) == fitted[0].predict(frames[0])).all()
    for array in (frames[0].to_numpy(), list(zip(*columns.values(), strict=True))):
        assert (TreeClassifier().fit(array, y).predict(array) == fitted[0].predict(frames[0])).all()


def test_an_unseen_value_falls_back_and_a_word_among_numbers_is_refused():
    frame = pd.DataFrame({"colour": ["red"] * 6 + ["blue"] * 4, "size": 1.0})
    model = TreeClassifier().fit(frame, ["a"] * 6 + ["b"] * 4)
    new = pd.DataFrame({"colour": ["BLUE", "green"], "size": [1, 1]})
    assert model.predict_proba(new).tolist() == [[0, 1], [0.6, 0.4]]
    assert (model.get_n_leaves(), model.feature_importances_.tolist()) == (2, [1, 0])
    with pytest.raises(ValueError, match="Row 2, column 'size': 'big' is not a number"):
        model.predict(new.assign(size=["1", "big"]))


def test_dates_are_cut_at_a_date():
    frame = pd.DataFrame({"day": pd.date_range("2024-03-01", periods=10)})
    model = TreeClassifier().fit(frame, [0] * 5 + [1] * 5)
    assert model.to_document()["nodes"][0]["threshold"] == "2024-03-05"
    days = pl.DataFrame({"day": ["2024-03-05", "2024-03-06"]})
    for new in (days, days.select(pl.all().str.to_date())):
        assert model.predict(new).tolist() == [0, 1]


def test_options_may_name_classes_by_their_labels(loans):
    frame, y = pl.DataFrame(loans[0]), loans[1]
    model = TreeClassifier(class_weights={1: 5}, decision={"class": 1, "cutoff": 0}).fit(frame, y)
    assert model.predict(frame).all()


def test_every_option_is_offered_and_a_foreign_one_is_refused(loans):
    assert {*GROWTH_OPTIONS, *PRUNING_OPTIONS} <= set(TreeClassifier().get_params())
    with pytest.raises(ValueError, match="alpha belongs to the method ccp"):
        TreeClassifier(alpha=0.1).fit(pl.DataFrame(loans[0]), loans[1])


def test_the_manuals_example_runs_without_the_web_stack():
    [example] = re.findall(r"```python\n(.*?)```", (REPO / "docs/notebooks.md").read_text(), re.S)
    check = "import sys; assert not {'flask', 'celery', 'sqlalchemy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{example}\n{check}"], check=True, cwd=REPO)
