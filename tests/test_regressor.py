import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

from graftwood.estimator import TreeRegressor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["regression", "poisson"])
def test_scikit_learns_checks(task):
    check_estimator(TreeRegressor(task=task))


def test_a_leaf_answers_the_mean_of_its_rows_also_after_pickling():
    X = pl.DataFrame({"town": ["a", "b"] * 50})
    y = np.tile([100.0, 300.0], 50) + np.random.default_rng(0).normal(size=100)
    model = pickle.loads(pickle.dumps(TreeRegressor(max_leaves=2).fit(X, y)))
    assert model.predict(X[:2]) == pytest.approx([y[::2].mean(), y[1::2].mean()])


def test_a_rate_is_events_over_exposure_of_the_rows_that_have_any():
    X, claims, years = np.zeros((50, 1)), np.ones(50), np.full(50, 4.0)
    years[:2] = 0, np.nan
    model = TreeRegressor(task="poisson").fit(X, claims, exposure=years)
    assert model.predict(X[:1]) == pytest.approx([0.25])
    assert "Left out 2 rows" in model.warnings_[-1]
    with pytest.raises(ValueError, match="position 0 is -1"):
        model.fit(X, -claims)
