import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from graftwood.trees.targets.classes.metrics import ClassEvaluator, mcnemar


def test_the_p_value_is_scipys():
    small = itertools.product(range(14), range(1, 14))
    for wins, losses in [*small, (0, 900), (480, 560), (500_000, 502_000), (10, 100_000)]:
        expected = binomtest(wins, wins + losses).pvalue
        assert mcnemar(wins, losses) == pytest.approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.parametrize(
    ("only_from", "only_to", "better", "chance"),
    [(0, 0, None, True), (0, 5, "to", True), (0, 6, "to", False), (20, 3, "from", False)],
)
def test_only_rows_that_one_side_gets_right_decide(only_from, only_to, better, chance):
    rows = [(True, True)] * 30 + [(False, False)] * 9
    rows += [(True, False)] * only_from + [(False, True)] * only_to
    found = ClassEvaluator().paired(*(1.0 - np.array(rows)).T)
    distinct, repeats = np.unique(1.0 - np.array(rows), axis=0, return_counts=True)
    assert ClassEvaluator().paired(*distinct.T, repeats) == found
    assert (found["better"], found["could_be_chance"]) == (better, chance)
    assert (found["rows"], found["both_right"]) == (len(rows), 30)
