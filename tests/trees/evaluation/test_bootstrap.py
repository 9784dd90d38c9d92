"""Resampling a table, and how refits differ from a tree."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.evaluation.bootstrap import RefitComparer, resample, summarise
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from


def grown(table):
    return train(table, parse_recipe({})).pruned


def steps(*edges):
    """The numbers below 100, whose class changes after each edge."""
    return table_from(
        {"x": list(range(100))}, ["ab"[sum(x > e for e in edges) % 2] for x in range(100)]
    )


def test_a_resample_draws_rows_repeats_or_whole_groups():
    table, random = steps(49), np.random.default_rng(0)
    drawn = resample(table, random)
    assert (drawn.row_count(), drawn.weights_are_rows) == (100, True)
    assert 50 < len(drawn) == len(np.unique(drawn.cells)) < 75

    drawn = resample(replace(table, weights=np.full(100, 50.0)).as_cases(), random)
    assert (drawn.row_count(), len(drawn)) == (5000, 100)

    drawn = resample(replace(table, group_ids=np.arange(100) // 5 * 977), random)
    assert len(drawn) < drawn.row_count() == 100
    assert np.ptp(drawn.weights.reshape(-1, 5), axis=1).max() == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_shares_that_change_are_those_of_predicting_row_by_row(seed):
    table = random_table(seed, rows=300, missing=0.15, weighted=seed % 2 == 1)
    tree, refit = grown(table), grown(resample(table, np.random.default_rng(seed)))
    found = RefitComparer(tree, table).compare(refit)

    reached, changed = np.zeros((2, len(tree)))
    own, other = Predictor(tree), Predictor(refit)
    for cells, weight in zip(table.cells.T.tolist(), table.case_weights(), strict=True):
        answer = own.predict_row(cells)
        for node, share in answer.shares:
            reached[tree.path(node)] += share * weight
            changed[tree.path(node)] += (
                share * weight * (answer.label != other.predict_row(cells).label)
            )
    assert found["changed"] == pytest.approx(changed[0] / reached[0])
    assert found["nodes"] == pytest.approx(changed / reached, abs=1e-9)


def test_a_threshold_is_matched_even_if_the_refit_cuts_in_another_order():
    tree = grown(steps(39, 69))
    comparer = RefitComparer(tree, steps(39, 69))
    reordered, without = grown(steps(29, 59)), grown(steps())
    assert (tree.threshold[0], reordered.threshold[0]) == (39, 59)
    refits = [comparer.compare(each) for each in (reordered, reordered, tree, without)]

    found = summarise(tree, refits)

    first, second = found["thresholds"]
    assert (first["threshold"], first["found"], first["low"], first["high"]) == (39, 0.75, 29, 39)
    assert (second["threshold"], second["median"]) == (69, 59)
    assert found["changed"] == pytest.approx((0.2 + 0.2 + 0 + 0.3) / 4)
    assert found["between_refits"] == pytest.approx((0 + 0.2 + 0.3) / 3)
    assert found["features"] == [{"feature": "x", "tested": True, "used": 0.75}]
