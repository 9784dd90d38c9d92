import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.estimator_checks import check_estimator

from graftwood.declaration import fields_of
from graftwood.estimator import AutoTreeClassifier, TreeClassifier
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.options.recipe import (
    ALGORITHMS,
    GROWTH_OPTIONS,
    PRUNING_OPTIONS,
    SharedOptions,
)
from tests.support.machine import REPO


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *(TreeClassifier(algorithm=name) for name in ALGORITHMS),
        TreeClassifier(algorithm="cart", alpha=0.01),
        AutoTreeClassifier(folds=2),
    ],
    ids=str,
)
def test_scikit_learns_checks(estimator):
    expected = {}
    if getattr(estimator, "algorithm", None) == "cart" and estimator.alpha is None:
        why = "The folds that choose alpha keep a weighted row whole, but part repeated rows."
        expected["check_sample_weight_equivalence_on_dense_data"] = why
    results = check_estimator(estimator, on_fail=None, expected_failed_checks=expected)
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


def test_an_unseen_value_falls_back_and_an_untested_column_refuses_nothing():
    frame = pd.DataFrame({"colour": ["red"] * 6 + ["blue"] * 4, "size": 1.0})
    model = TreeClassifier().fit(frame, ["a"] * 6 + ["b"] * 4)
    new = pd.DataFrame({"colour": ["BLUE", "green"], "size": [1, 1]})
    assert model.predict_proba(new).tolist() == [[0, 1], [0.6, 0.4]]
    assert (model.get_n_leaves(), model.feature_importances_.tolist()) == (2, [1, 0])
    assert model.predict(new.assign(size=["1", "big"])).tolist() == ["b", "a"]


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


def test_the_keywords_are_the_declared_options_with_their_defaults():
    shared = {name: field.default for name, field in fields_of(SharedOptions).items()}
    # None stands for a default that depends on the learner or the pruner.
    growth = {
        name: None if o.option.default_for else o.default for name, o in GROWTH_OPTIONS.items()
    }
    assert TreeClassifier().get_params() == growth | dict.fromkeys(PRUNING_OPTIONS) | shared
    search = {"metric": None, "folds": None}
    assert AutoTreeClassifier().get_params() == search | shared


def test_a_comparison_keeps_to_max_leaves_and_reports_each_size(loans):
    model = AutoTreeClassifier(metric="auc", folds=2, max_leaves=np.int64(3))
    model.fit(pl.DataFrame(loans[0]), loans[1])
    assert model.get_n_leaves() <= 3
    assert max(each["leaves"] for each in model.ranking_) <= 3
    assert model.by_size_[-1]["score"] == max(each["score"] for each in model.ranking_)


def test_options_may_be_numpy_values(loans):
    model = TreeClassifier(subsets=np.True_, min_cases=np.int64(3))
    growth = model.fit(pl.DataFrame(loans[0]), loans[1]).options_["growth"]
    assert (growth["subsets"], growth["min_cases"]) == (True, 3)


def test_a_pickle_from_before_an_option_gets_its_default():
    old = TreeClassifier(min_cases=7)
    del old.min_gain
    assert pickle.loads(pickle.dumps(old)).get_params() == TreeClassifier(min_cases=7).get_params()


@pytest.mark.parametrize(
    ("columns", "target", "written"),
    [(["x", "y"], None, "y_"), (["a", "a_"], "a", "a__"), (["", "x0"], "label", "label")],
)
def test_the_document_imports_whatever_the_columns_are_called(columns, target, written):
    frame = pd.DataFrame(np.arange(16.0).reshape(8, 2), columns=columns)
    model = TreeClassifier().fit(frame, pd.Series([0] * 4 + [1] * 4, name=target))
    assert read_untrusted(model.to_document()).target.name == written
    assert model.predict(frame).tolist() == [0] * 4 + [1] * 4


def test_weights_are_cases_only_if_they_are_whole(loans):
    frame, y = pl.DataFrame(loans[0]), loans[1]

    def fit(weight):
        return TreeClassifier().fit(frame, y, np.full(len(y), weight))

    for weight in (1e-30, 1 / len(y), 0.02, 0.5, 2.5, 1e30):
        assert fit(weight).to_document() == fit(1).to_document()
    for weight in (3, 0.1 * 3 * 10):
        assert read_untrusted(fit(weight).to_document()).weight[0] == pytest.approx(3 * len(y))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_weights_that_are_not_counts_give_one_tree_at_any_scale(loans, algorithm):
    frame, y = pl.DataFrame(loans[0]), loans[1]
    weights = np.random.default_rng(0).lognormal(size=len(y))
    first, *others = (
        TreeClassifier(algorithm=algorithm).fit(frame, y, weights * scale)
        for scale in (1, 1e-9, 1.9 / weights.sum(), 2.1 / weights.sum(), 0.3, 1234.5)
    )
    assert first.get_n_leaves() > 1
    for other in others:
        assert other.get_n_leaves() == first.get_n_leaves()
        assert other.predict_proba(frame) == pytest.approx(first.predict_proba(frame))


@pytest.mark.parametrize("class_weights", [None, "balanced"])
@pytest.mark.parametrize("objective", ["log_loss", "error"])
def test_the_compact_learner_takes_whole_weights_as_repeated_rows(objective, class_weights):
    rng = np.random.default_rng(0)
    X, repeats = rng.normal(size=(300, 3)), rng.integers(0, 9, 300)
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=300) > 1.5
    model = TreeClassifier(algorithm="compact", objective=objective, class_weights=class_weights)
    repeated = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats)).predict_proba(X)
    assert model.fit(X, y, repeats).predict_proba(X) == pytest.approx(repeated)
    assert model.get_n_leaves() > 2


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_over_the_size_of_the_class_is_a_fair_weight(algorithm):
    X, y = load_iris(return_X_y=True)
    plain, shares = TreeClassifier(algorithm=algorithm).fit(X, y), 1 / np.bincount(y)
    by_row = TreeClassifier(algorithm=algorithm).fit(X, y, shares[y])
    by_class = TreeClassifier(algorithm=algorithm, class_weights=dict(enumerate(shares))).fit(X, y)
    assert by_row.score(X, y) == by_class.score(X, y) == plain.score(X, y) > 0.9


def test_boosting_beats_one_small_tree():
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = X.sum(axis=1) > 0
    small = TreeClassifier(max_depth=2)
    boosted = AdaBoostClassifier(small, n_estimators=30).fit(X[:400], y[:400])
    assert (
        boosted.score(X[400:], y[400:]) > 0.88 > small.fit(X[:400], y[:400]).score(X[400:], y[400:])
    )


def test_the_manuals_example_runs_without_the_web_stack():
    page = (REPO / "docs/notebooks.md").read_text().partition("## The estimators")[2]
    example = "".join(re.findall(r"```python\n(.*?)```", page, re.S))
    check = "import sys; assert not {'flask', 'celery', 'sqlalchemy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{example}\n{check}"], check=True, cwd=REPO)


def test_float32_is_read_as_it_was_written():
    X, y = np.array([[0.1], [0.1], [0.7], [0.7], [0.9], [0.9]]), [0, 0, 1, 1, 2, 2]
    narrow = X.astype(np.float32)
    assert TreeClassifier().fit(X, y).predict(narrow).tolist() == y
    assert TreeClassifier().fit(narrow, y).predict(X).tolist() == y
