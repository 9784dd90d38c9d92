from collections import Counter
from dataclasses import replace

import numpy as np
import orjson
import pytest

from graftwood.trees.decision import Cutoff, decide
from graftwood.trees.inspection.explanation import Explainer
from graftwood.trees.inspection.reasons import AskedReasons, batch_reasons, reasons_for
from graftwood.trees.predictor import MISSING_RULES, Predictor
from graftwood.trees.table import UNSEEN
from graftwood.trees.targets.classes.target import with_target
from tests.trees.tables import random_table, table_from
from tests.trees.test_training import learn

ALL = 100


def rough_case(seed):
    """A tree, and rows with gaps and unseen values. Every third tree routes missing values."""
    table, rng = random_table(seed, rows=200), np.random.default_rng(seed)
    tree = learn(table, {"subsets": seed % 2 == 0}, {"method": "none"}).pruned
    if seed % 3 == 0:
        tree = replace(tree, routes_missing=True, common=tree.parent == np.arange(len(tree)) - 1)
        tree.common[0] = False
    cells = rng.permuted(table.cells, axis=1)[:, :60].copy()
    cells[rng.random(cells.shape) < 0.2] = np.nan
    cells[rng.random(cells.shape) < 0.05] = UNSEEN
    return Predictor(tree), cells


def naive_contributions(tree, prediction):
    moved, chance = Counter(), tree.values[:, prediction.label]
    for node, share in prediction.shares:
        for child in tree.path(node)[1:]:
            parent = tree.parent[child]
            name = tree.features[tree.feature[parent]].name
            moved[name] += share * (chance[child] - chance[parent])
        if not tree.is_leaf[node]:
            moved[tree.features[tree.feature[node]].name] += 0
    return dict(moved)


@pytest.mark.parametrize("rule", MISSING_RULES)
@pytest.mark.parametrize("seed", range(9))
def test_a_batch_agrees_with_walking_every_path(seed, rule):
    predictor, cells = rough_case(seed)
    tree = predictor.tree
    lists, index = batch_reasons(
        predictor, cells, predictor.predict_each(cells, rule), rule, AskedReasons(ALL)
    )
    for row, values in enumerate(cells.T.tolist()):
        one, reasons = predictor.predict_row(values, rule), lists[index[row]]
        assert reasons == reasons_for(tree, one, AskedReasons(ALL))
        assert reasons[:2] == reasons_for(tree, one, AskedReasons(2))
        moves = [each["contribution"] for each in reasons]
        assert moves == sorted(moves, reverse=True)
        by_feature = {each["feature"]: each["contribution"] for each in reasons}
        assert by_feature == pytest.approx(naive_contributions(tree, one), abs=1e-9)
        gained = one.values[one.label] - tree.values[0, one.label]
        assert sum(moves) == pytest.approx(gained, abs=1e-9)
        called_missing = {each["feature"] for each in reasons if "missing" in each["text"]}
        assert called_missing == {tree.features[at].name for at in one.missing}


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_limit_keeps_the_heaviest_paths_and_the_size_is_known_in_advance(seed):
    predictor, cells = rough_case(seed)
    for values in cells.T.tolist():
        one, sizes = predictor.predict_row(values), []
        whole = Explainer(predictor.tree).explain(one)
        short = Explainer(predictor.tree, 2, sizes.append).explain(one)
        assert sum(sizes) == pytest.approx(len(orjson.dumps(short)), abs=4)
        rest = [each["share"] for each in whole["nodes"][2:]]
        assert short.pop("left_out") == pytest.approx({"nodes": len(rest), "share": sum(rest)})
        assert short == whole | {"nodes": whole["nodes"][:2]}


@pytest.fixture(scope="module")
def band():
    """Bad between 10 and 20, and now and then above."""
    ages = list(range(1, 31)) * 4
    labels = ["bad" if 10 < age <= 20 else "good" for age in ages]
    labels[20:30] = ["bad"] * 10
    return learn(table_from({"age": ages}, labels), None, {"method": "none"}).pruned


def texts(tree, value, rule=None):
    one = Predictor(tree).predict_row([value], rule)
    return [each["text"] for each in reasons_for(tree, one, AskedReasons(ALL))]


def test_a_feature_tested_twice_is_one_reason(band):
    [text] = texts(band, 15)
    assert text.replace(".5", "") == "age is more than 10 and at most 20"


def test_a_missing_value_is_given_no_value(band):
    assert texts(band, np.nan) == ["age is missing, so its branches were blended"]
    assert texts(band, np.nan, "stop") == ["age is missing, so the tree went no further"]
    assert "the commonest branch" in texts(band, np.nan, "most_common")[0]


def test_a_cutoff_is_the_reason_when_every_value_was_in_the_customers_favour(band):
    cutoff = Cutoff(band.target.classes, band.target.classes.index("bad"), 0.1)
    tree = replace(with_target(band, decision=cutoff), label=decide(band.values, cutoff))
    rule, age = texts(tree, 25)
    assert rule == "The probability of “bad”, 25%, reaches the cutoff of 10%"
    assert age.endswith("(counts against this answer)")
    assert len(texts(tree, 15)) == 1


def test_a_class_set_by_hand_comes_first(band):
    label = band.label.copy()
    label[Predictor(band).predict_row([5]).node] = band.target.classes.index("bad")
    rule, _ = texts(replace(band, label=label), 5)
    assert rule.startswith("The answer is set by hand to “bad” where age is at most 10")
