from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.table import Feature, Table, group_ids_of
from graftwood.trees.targets.classes.target import Classes


def grouped(seed, groups=60):
    random = np.random.default_rng(seed)
    ids = random.permutation(np.repeat(np.arange(groups), random.integers(1, 9, groups)))
    y = ((ids < 10) & (random.random(len(ids)) < 0.7)).astype(np.int32)
    cells = np.zeros((1, len(ids)))
    return Table((Feature("x", "numeric"),), cells, Classes("y", ("a", "b")), y, group_ids=ids)


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_spread_the_rare_class(seed):
    table = grouped(seed)
    fold_of = table.folds(5, seed)
    assert len(set(zip(table.group_ids, fold_of, strict=True))) == table.group_count() == 60
    rare = [len(set(table.group_ids[(fold_of == fold) & (table.y == 1)])) for fold in range(5)]
    assert max(rare) - min(rare) <= 1
    assert np.ptp(np.bincount(fold_of)) <= 16
    backwards = table.take(np.arange(len(table))[::-1])
    assert (backwards.folds(5, seed)[::-1] == fold_of).all()


def test_without_groups_the_folds_are_those_that_stored_versions_had():
    table = replace(grouped(0), group_ids=None)
    shuffled = np.random.default_rng(3).permutation(len(table))
    order = shuffled[np.argsort(table.y[shuffled], kind="stable")]
    assert (table.folds(4, 3)[order] == np.arange(len(table)) % 4).all()


def test_an_id_is_the_same_in_any_file_and_a_missing_one_is_alone():
    ours = group_ids_of(["1001", "7", None], np.array([0, 1, 2, -1]))
    assert ours[0] == group_ids_of(["x", "1001.0"], np.array([1]))[0] >= 0
    assert len(set(ours)) == 4
    assert (ours[2:] < 0).all()
