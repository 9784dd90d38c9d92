"""The guided compact tree, and the booster that guides it."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from graftwood.trees import boosting
from graftwood.trees.boosting import fit_booster
from graftwood.trees.document.format import to_document
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import UNSEEN, Feature, Table
from graftwood.trees.targets.classes.target import Classes
from tests.trees.growing.test_compact import compact, numbers

STATES = Feature("state", "categorical", tuple(f"s{number:03}" for number in range(300)))


def noisy(seed, rows, states=50):
    """Three weak signals, and a category that says nothing."""
    rng = np.random.default_rng(seed)
    cells = np.vstack([rng.normal(size=(3, rows)), rng.integers(0, states, (1, rows))])
    labels = rng.random(rows) < 1 / (1 + np.exp(2.5 - np.array([0.7, 0.5, 0.4]) @ cells[:3]))
    table = numbers(cells, labels)
    return replace(table, features=(*table.features[:3], STATES))


def auc(values, table):
    return roc_auc_score(table.y, values[:, 1])


def test_guidance_ranks_new_rows_better_than_a_search_of_the_real_labels():
    new, gains = noisy(99, 20_000), []
    for seed in range(3):
        trees = (compact(noisy(seed, 3000), guided=each) for each in (True, False))
        gains.append(
            np.subtract(*(auc(Predictor(t).predict(new.cells).values, new) for t in trees))
        )
    assert np.mean(gains) > 0.02


def test_the_real_rows_bear_out_every_test_of_two_leaves():
    tree = compact(noisy(0, 3000), max_leaves=32)
    twigs = [node for node in np.flatnonzero(~tree.is_leaf) if tree.end[node] == node + 3]
    assert len(twigs) > 2
    assert (tree.gain[twigs] * tree.weight[twigs] > 0.05).all()


def test_rare_values_stay_together():
    rng = np.random.default_rng(0)
    codes = np.append(rng.integers(0, 4, 900), np.repeat(np.arange(4, 104), 3))
    labels = rng.random(len(codes)) < np.where(codes < 2, 0.15, 0.7)
    table = numbers([codes, rng.normal(size=len(codes))], labels)
    tree = compact(replace(table, features=(STATES, table.features[1])))
    groups = [tree.group(node) for node in range(len(tree))]
    assert {int((group >= 4).sum()) for group in groups} == {0, 100}


def test_repeats_may_be_written_out_or_given_as_weights():
    table = noisy(0, 800)
    repeats = np.random.default_rng(0).integers(1, 4, len(table))
    weighted = replace(table, weights=repeats.astype(float)).as_cases()
    written = table.take(np.repeat(np.arange(len(table)), repeats))
    first = to_document(compact(weighted))
    boosting._recent.clear()
    assert first == to_document(compact(written))


def test_the_booster_takes_many_values_absent_and_lone_classes_and_unseen_cells():
    table = noisy(0, 2000, states=300)
    table.y[0] = 3
    table = replace(table, target=Classes("y", ("a", "b", "absent", "lone")))
    new = noisy(1, 2000)
    new.cells[3, :10], new.cells[0, 10:20] = UNSEEN, np.nan
    for additive in (False, True):
        values = fit_booster(table, additive=additive).predict(new.cells)
        assert values.sum(axis=1) == pytest.approx(1)
        assert not values[:, 2].any()
        assert auc(values, new) > 0.62


def test_a_sample_keeps_a_rare_class_and_its_share(monkeypatch):
    monkeypatch.setattr(boosting, "MOST_CASES", 1000)
    table = noisy(0, 4000)
    cases = boosting._distinct_cases(table)
    assert np.bincount(cases.y).tolist() == [500, min(table.y.sum(), 500)]
    assert cases.sums() == pytest.approx(table.sums())


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1], [0, 1, 2, 3] * 6])
def test_a_tiny_table_gets_an_answer(labels):
    cells, target = np.array([labels], float), Classes("y", tuple("abcd"))
    table = Table((Feature("x", "numeric"),), cells, target, np.array(labels, np.int32))
    assert fit_booster(table).predict(cells).sum(axis=1) == pytest.approx(1)


def test_a_booster_stops_between_rounds():
    monitor = Monitor()
    monitor.stop()
    with pytest.raises(StoppedError):
        fit_booster(noisy(5, 500), monitor=monitor)


@pytest.mark.parametrize("bands", [5, 7, 11])
def test_clean_bands_too_narrow_for_the_booster_are_learned(bands):
    cells = np.arange(12 * bands)
    tree = compact(numbers([cells], cells // 12 % 2))
    assert (tree.size()["leaves"], tree.loss[tree.is_leaf].sum()) == (bands, 0)
