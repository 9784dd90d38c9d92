"""ID3 and CART: the worked figures of the weather table, and agreement with scikit-learn."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from graftwood.trees.growing.learners import LEARNERS
from graftwood.trees.options.recipe import ALGORITHMS, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from tests.trees.tables import table_from

# Quinlan (1986), a letter a day.
WEATHER = {
    "outlook": "ssorrrossrsoor",
    "temperature": "hhhmcccmcmmmhm",
    "humidity": "hhhhnnnhnnnhnh",
    "windy": "ftfffttfffttft",
}
PLAY = list("nnyyynynyyyyyn")


def grown(table, **growth):
    return train(table, parse_recipe({"growth": growth, "pruning": {"method": "none"}})).pruned


@pytest.mark.parametrize(
    ("name", "gain"),
    [("outlook", 0.247), ("humidity", 0.152), ("windy", 0.048), ("temperature", 0.029)],
)
def test_the_gains_of_the_weather_table(name, gain):
    tree = grown(table_from({name: list(WEATHER[name])}, PLAY), algorithm="id3")
    assert round(tree.gain[0], 3) == gain


@pytest.mark.parametrize(("alone", "index"), [("o", 0.357), ("s", 0.394), ("r", 0.457)])
def test_the_gini_index_of_each_outlook_alone(alone, index):
    column = [value if value == alone else "other" for value in WEATHER["outlook"]]
    tree = grown(table_from({"outlook": column}, PLAY), algorithm="cart")
    assert round(1 - np.square(tree.values[0]).sum() - tree.gain[0], 3) == index


def test_the_weather_trees_and_their_limits():
    table = table_from({name: list(days) for name, days in WEATHER.items()}, PLAY)
    id3, cart = grown(table, algorithm="id3"), grown(table, algorithm="cart")
    tested = [table.features[index].name for index in id3.feature[~id3.is_leaf]]
    assert tested == ["outlook", "humidity", "windy"]
    assert [cart.group(child).tolist() for child in cart.children(0)] == [[0, 2], [1]]
    assert len(grown(table, algorithm="id3", max_depth=1)) == 4
    assert len(grown(table, algorithm="id3", min_gain=0.25)) == 1


@pytest.mark.parametrize("seed", range(12))
def test_cart_equals_scikit_learn(seed):
    rng, classes = np.random.default_rng(seed), 2 + seed % 3
    cells = rng.integers(-4_000, 4_000, (5, 1_500)) / 64
    score = cells[0] + np.abs(cells[1]) - cells[2] * (cells[3] > 0) + rng.normal(0, 40, 1_500)
    labels = np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)
    features = tuple(Feature(f"x{index}", "numeric") for index in range(5))
    table = Table(features, cells, Classes("y", tuple("abcd"[:classes])), labels.astype(np.int32))
    ours = grown(table, algorithm="cart", max_depth=3, min_cases=20)
    theirs = DecisionTreeClassifier(max_depth=3, min_samples_leaf=20, random_state=0)
    nodes, tests = theirs.fit(cells.T, labels).tree_, ~ours.is_leaf
    assert ours.feature.tolist() == np.maximum(nodes.feature, -1).tolist()
    assert ours.threshold[tests].tolist() == nodes.threshold[tests].tolist()
    assert np.allclose(Predictor(ours).predict(cells).values, theirs.predict_proba(cells.T))


def test_every_algorithm_that_may_be_asked_for_has_a_learner():
    assert LEARNERS.keys() == ALGORITHMS.keys()
