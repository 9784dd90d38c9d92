"""Which leaves are said to have fallen short of their promise."""

import numpy as np
import pytest
from scipy.stats import binom

from graftwood.web.dashboard.live.classes import live_leaves


def leaf(right, rows, promised):
    figures = {"promised": promised, "rate": right / rows, "outcomes": {"yes": right}}
    return {"node": 1, "class": "yes", "rows": rows, "rows_with_outcome": rows, **figures}


@pytest.mark.parametrize("leaves", [1, 300])
@pytest.mark.parametrize(("rows", "promised"), [(3, 0.99), (40, 0.6), (200, 0.9)])
def test_the_test_is_exact_and_allows_for_the_number_of_leaves(leaves, rows, promised):
    others = [leaf(1, 2, 0.5)] * (leaves - 1)
    for right in range(rows + 1):
        found = live_leaves([leaf(right, rows, promised), *others], None)[0].standing
        assert (found == "below") == (binom.cdf(right, rows, promised) < 0.025 / leaves)
        assert (found == "above") == (binom.sf(right - 1, rows, promised) < 0.025 / leaves)


def test_among_many_honest_leaves_only_the_false_one_falls_short():
    rights = np.random.default_rng(0).binomial(100, 0.8, 300).tolist()
    leaves = [*(leaf(right, 100, 0.8) for right in rights), leaf(9, 9, 1.0), leaf(50, 100, 0.8)]
    short = [each.figures for each in live_leaves(leaves, None) if each.standing == "below"]
    assert short == leaves[-1:]
