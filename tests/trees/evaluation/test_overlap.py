"""Telling rows that a tree learned from, from rows that repeat by chance."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from graftwood.trees.evaluation.overlap import _binomial_tail, shared_cases
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes


def table(rows):
    *cells, labels = np.array(rows, float).T
    features = tuple(Feature(f"x{at}", "numeric") for at in range(len(cells)))
    return Table(features, np.array(cells), Classes("y", ("a", "b")), labels.astype(np.int32))


def measurements(random):
    cells = np.where(random.random((900, 6)) < 0.05, np.nan, random.random((900, 6)))
    return np.column_stack([cells, random.integers(0, 2, 900)])


def ballots(random):
    """Most follow one of two party lines, so about half of the rows repeat."""
    return random.integers(0, 2, (900, 1)) ^ (random.random((900, 17)) < 0.1)


def every_position(random):
    return random.permutation(list(product((0, 1), repeat=10)))[:900]


def three_flags(random):
    return random.integers(0, 2, (900, 4))


@pytest.mark.parametrize("make", [measurements, ballots, every_position, three_flags])
@pytest.mark.parametrize("learned", [100, 600, 850])
def test_a_random_split_shares_no_more_than_chance(make, learned):
    for seed in range(20):
        rows = make(np.random.default_rng(seed))
        shared = shared_cases(table(rows[learned:]), [table(rows[:learned])])
        known = {row.tobytes() for row in rows[:learned]}
        assert shared.cases.tolist() == [row.tobytes() in known for row in rows[learned:]]
        assert not shared.beyond_chance


@pytest.mark.parametrize("make", [measurements, ballots, every_position])
@pytest.mark.parametrize("measured", [slice(390, 690), slice(100, 200), slice(0, 900)])
def test_mostly_training_rows_a_subset_and_a_superset_are_found(make, measured):
    for seed in range(10):
        rows = make(np.random.default_rng(seed))
        assert shared_cases(table(rows[measured]), [table(rows[:600])]).beyond_chance


@pytest.mark.parametrize("make", [measurements, every_position])
def test_a_tenth_of_training_rows_is_found(make):
    rows = make(np.random.default_rng(0))
    shared = shared_cases(table(rows[570:870]), [table(rows[:600])])
    assert shared.beyond_chance
    assert (shared.cases.sum(), shared.cases.mean(), shared.expected) == (30, 0.1, 0)


@pytest.mark.parametrize("case", [(1, 1, 0.4), (7, 20, 0.18), (2600, 5000, 0.5)])
def test_the_binomial_tail_is_scipys(case):
    assert _binomial_tail(*case) == pytest.approx(stats.binom.sf(case[0] - 1, *case[1:]))
