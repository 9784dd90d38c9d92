"""A midpoint is the decimal that a person would work out, and always parts its two values."""

import numpy as np
import pytest

from graftwood.trees.growing.thresholds import place_thresholds
from graftwood.trees.options.recipe import parse_growth, parse_recipe
from graftwood.trees.training import train
from tests.trees.kernels.naive_grow import midpoint
from tests.trees.tables import table_from


def midpoints(values):
    values, table = np.unique(values), table_from({"x": [0]}, ["a"])
    low, high = values[:-1], values[1:]
    return low, place_thresholds(table, 0, low, high, parse_growth({"algorithm": "cart"})), high


@pytest.mark.parametrize(
    ("low", "high", "shown"),
    [
        (-46.7, -46.6, "-46.65"),
        (0.1, 0.2, "0.15"),
        (-0.1, 0.3, "0.1"),
        (-0.1, 0.1, "0.0"),
        (1.1e-30, 1.2e-30, "1.15e-30"),
        (1.6e308, 1.7e308, "1.65e+308"),
        (0.0, 5e-324, "0.0"),
        (0.3, 0.30000000000000004, "0.3"),
    ],
)
def test_the_threshold_of_a_grown_tree(low, high, shown):
    table = table_from({"x": [low, high]}, list("ab"))
    tree = train(table, parse_recipe({"growth": {"algorithm": "cart"}})).grown
    assert str(tree.threshold[0]) == shown


@pytest.mark.parametrize("exponent", [-300, -23, -14, -9, -3, -1, 0, 8, 12, 290])
def test_short_decimals_get_their_exact_midpoint(exponent):
    rng = np.random.default_rng(abs(exponent))
    digits = rng.integers(-(10**14), 10**14, 400) // 10 ** rng.integers(14, size=400)
    low, middle, high = midpoints([float(f"{each}e{exponent}") for each in digits])
    assert middle.tolist() == list(map(midpoint, low, high))


def test_any_two_floats_are_parted():
    values = np.random.default_rng(0).integers(-(2**63), 2**63, 1_000).view(float)
    values = np.concatenate([values[np.isfinite(values)], 10.0 ** np.arange(-30, 30), [0.0]])
    neighbours = [np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]
    low, middle, high = midpoints(np.concatenate(neighbours))
    assert ((low <= middle) & (middle < high)).all()
