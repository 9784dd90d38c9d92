"""The ranked tests at a node, and the classes along a feature."""

import numpy as np
import pytest

from graftwood.trees.inspection.splits import BINS, bands, rank_tests
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes

FEATURES = (
    Feature("noise", "numeric"),
    Feature("colour", "categorical", ("red", "absent", "blue")),
    Feature("size", "numeric"),
    Feature("empty", "numeric"),
)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    size = random.normal(size=300).round(1)
    cells = np.array([random.random(300), random.choice([0, 2], 300), size, np.full(300, np.nan)])
    cells[random.random(cells.shape) < 0.1] = np.nan
    labels = (size > 0.3).astype(np.int32)
    return Table(FEATURES, cells, Classes("class", ("no", "yes")), labels, random.random(300) + 0.5)


@pytest.mark.parametrize("index", range(len(FEATURES)))
def test_bands_equal_a_naive_filter_and_hold_every_case(table, index):
    cells, found = table.cells[index], bands(table, index, table.target, threshold=0.25)
    for band in found:
        if band.condition is None:
            inside = np.isnan(cells)
        elif band.condition.values:
            inside = cells == FEATURES[index].values.index(band.condition.values[0])
        else:
            low = -np.inf if band.condition.above is None else band.condition.above
            inside = (cells > low) & (cells <= band.condition.up_to)
        assert band.sums == pytest.approx(table.take(np.flatnonzero(inside)).sums())
    assert sum(band.sums for band in found) == pytest.approx(table.sums())
    assert found[-1].condition is None
    assert len(found) <= BINS + 2


def test_a_band_ends_at_the_threshold(table):
    assert 0.25 in [
        band.condition.up_to for band in bands(table, 2, table.target, threshold=0.25)[:-1]
    ]


@pytest.mark.parametrize("algorithm", ["c45", "cart", "compact"])
def test_the_telling_feature_comes_first_and_none_is_left_out(table, algorithm):
    growth = parse_recipe({"growth": {"algorithm": algorithm}}, table.target.classes).growth
    ranked = [offer.feature for offer in rank_tests(table, table, growth)]
    assert (ranked[0], len(ranked)) == ("size", len(FEATURES))
    one_class = table.take(np.flatnonzero(table.y))
    assert len(rank_tests(one_class, table, growth)) == len(FEATURES)
