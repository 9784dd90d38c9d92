import numpy as np
import pytest

from graftwood.errors import NotFoundError
from graftwood.trees.inspection.splits import explain_split
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from

# The textbook fortnight of weather, by initials.
WEATHER = table_from(
    {
        "outlook": list("ssorrrossrsoor"),
        "temperature": list("hhhmcccmcmmmhm"),
        "humidity": list("hhhhnnnhnnnhnh"),
        "windy": list("ftfffttffftt" + "ft"),
    },
    list("nnyyynynyyyyyn"),
)


def explained(table, node=0, stage="grown", **options):
    recipe = parse_recipe({"pruning": {"method": "ebp"}, **options}, table.target.classes)
    return explain_split(getattr(train(table, recipe), stage), node, table, recipe)


def test_the_textbook_gains():
    answer = explained(WEATHER)
    gains = {offer.feature: round(offer.gain, 3) for offer in answer["features"]}
    assert gains == {"outlook": 0.247, "humidity": 0.152, "windy": 0.048, "temperature": 0.029}
    assert (answer["best"], answer["feature"], answer["outcome"]) == ("outlook", "outlook", "won")
    assert (round(answer["impurity"], 3), round(answer["mean_gain"], 3)) == (0.940, 0.119)
    assert answer["features"][0].split_information == pytest.approx(1.577, abs=5e-4)
    excluded = [offer.excluded for offer in answer["features"]]
    assert excluded == [None, "below_mean_gain", None, "below_mean_gain"]


def test_the_textbook_gini_index():
    outlook = explained(WEATHER, growth={"algorithm": "cart"})["features"][0]
    assert (round(outlook.gini, 3), outlook.groups) == (0.357, [["s", "r"], ["o"]])


def test_a_cut_that_does_not_pay_its_cost_is_still_shown():
    table = table_from({"x": list(range(12))}, list("abababababba"))
    answer = explained(table)
    [offer] = answer["features"]
    assert (offer.excluded, offer.cuts, answer["outcome"]) == ("no_gain", 9, "no_winner")
    assert offer.cut_cost == pytest.approx(np.log2(9) / 12)
    assert -offer.cut_cost < offer.gain < 0


@pytest.mark.parametrize(
    ("growth", "node", "outcome"),
    [
        ({}, 2, "one_class"),
        ({"min_cases": 8}, 0, "few_cases"),
        ({"max_depth": 0}, 0, "max_depth"),
        ({"min_gain": 0.3}, 0, "min_gain"),
    ],
)
def test_a_leaf_says_why_it_is_one(growth, node, outcome):
    assert explained(WEATHER, node, growth=growth)["outcome"] == outcome


@pytest.mark.parametrize("seed", range(12))
def test_every_node_is_explained_as_it_was_grown(seed):
    table = random_table(seed)
    growth = [{}, {"subsets": True}, {"algorithm": "cart"}, {"missing": "most_common"}][seed % 4]
    options = {"growth": growth, "class_weights": "balanced" if seed > 7 else None}
    recipe = parse_recipe({"pruning": {"method": "ebp"}, **options}, table.target.classes)
    learned = train(table, recipe)
    for tree in (learned.grown, learned.pruned):
        scale = 1 if tree.target.weights is None else tree.target.weights
        for node in range(len(tree)):
            answer = explain_split(tree, node, table, recipe)
            assert answer["counts"] == pytest.approx(tree.sums[node] * scale)
            if answer["outcome"] == "won":
                offer = answer["features"][tree.feature[node]]
                assert answer["best"] == answer["feature"] == offer.feature
                assert offer.gain == pytest.approx(tree.gain[node], abs=1e-9)
                assert offer.threshold in (None, tree.threshold[node])


def test_a_node_that_is_not_there():
    with pytest.raises(NotFoundError, match="no node 99"):
        explained(WEATHER, 99)
