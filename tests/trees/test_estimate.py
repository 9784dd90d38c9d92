import numpy as np
import pytest
from scipy.stats import beta

from graftwood.trees.estimate import Estimate


@pytest.mark.parametrize(
    ("bound", "rates"),
    [
        ("c45", [0.156681, 0.015536, 0.206299, 0.75]),
        ("exact", [0.159611, 0.015947, 0.206299, 0.75]),
        ("wilson", [0.116623, 0.011501, 0.070479, 0.312685]),
    ],
)
def test_worked_figures(bound, rates):
    leaves = [(16, 1), (168, 1), (6, 0), (1, 0)]
    got = [Estimate(0.25, bound).upper_error_rate(*leaf) for leaf in leaves]
    assert got == pytest.approx(rates, abs=5e-7)


def test_the_deviate_comes_from_the_table():
    assert Estimate(0.25).setting[2] == pytest.approx(0.6925)


def test_the_exact_bound_is_the_beta_quantile():
    rng = np.random.default_rng(0)
    for _ in range(400):
        weight, confidence = 10 ** rng.uniform(-2, 7), rng.uniform(0.0001, 0.9999)
        errors = weight * rng.uniform(0, 0.95) ** 3
        wanted = beta.isf(confidence, errors + 1, weight - errors)
        got = Estimate(confidence, "exact").upper_error_rate(weight, errors)
        assert got == pytest.approx(wanted, rel=1e-7)
