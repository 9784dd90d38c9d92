import tracemalloc

import numpy as np
import pytest

from graftwood.trees.inspection.explanation import Explainer
from graftwood.trees.predictor import MISSING_RULES, REASONS, Predictor
from graftwood.trees.table import UNSEEN, Feature, Table
from graftwood.trees.targets.classes.target import Classes
from tests.trees.tables import random_table, table_from
from tests.trees.test_training import learn


@pytest.mark.parametrize("rule", MISSING_RULES)
@pytest.mark.parametrize("seed", range(12))
def test_the_kernel_agrees_with_one_row_at_a_time(seed, rule):
    table, rng = random_table(seed, rows=250), np.random.default_rng(seed)
    predictor = Predictor(learn(table, {"subsets": seed % 2 == 0}, {"method": "none"}).pruned)
    cells = rng.permuted(table.cells, axis=1)
    cells[rng.random(cells.shape) < 0.15] = np.nan
    cells[rng.random(cells.shape) < 0.05] = UNSEEN
    bulk = predictor.predict(cells, rule)
    for row, values in enumerate(cells.T.tolist()):
        one = predictor.predict_row(values, rule)
        assert (one.label, one.node) == (bulk.labels[row], none_if_negative(bulk.nodes[row]))
        assert one.values == pytest.approx(bulk.values[row])
        assert one.missing == tuple(np.flatnonzero(bulk.missing[row]))
        assert (one.fallback and one.fallback.node) == none_if_negative(bulk.fallback_nodes[row])
        assert not one.fallback or one.fallback.reason == REASONS[bulk.reasons[row]]


def none_if_negative(node):
    return None if node < 0 else node


def test_a_fallback_in_a_grafted_branch_uses_the_recounted_majority():
    """Search seeded tables for the case, so that the test does not rest on one lucky tree."""
    found = 0
    for seed in range(400):
        table = random_table(seed, rows=150, missing=0)
        learned = learn(table)
        tree, grown = learned.pruned, learned.grown
        for decision in learned.pruning_record()["decisions"]:
            node = decision["pruned_node"]
            if node is None or decision["action"] != "keep" or not tree.grafted[node]:
                continue
            feature, stale = (
                tree.feature[node],
                (tree.label[0], grown.label[decision["grown_node"]]),
            )
            above = tree.feature[tree.path(node)[:-1]]
            if tree.label[node] in stale or not tree.features[feature].values or feature in above:
                continue
            leaves = Predictor(tree).predict(table.cells).nodes
            arriving = (node <= leaves) & (leaves < tree.end[node])
            counts = np.bincount(table.y[arriving], table.case_weights()[arriving], 4)
            row = table.cells[:, arriving][:, 0]
            row[feature] = UNSEEN
            answer = Predictor(tree).predict_row(row.tolist())
            assert answer.fallback == (node, feature, "unseen_value")
            assert answer.label not in stale
            assert counts[answer.label] == pytest.approx(counts.max())
            found += 1
    assert found


@pytest.fixture(scope="module")
def weather():
    outlook = ["sunny"] * 6 + ["rain"] * 4
    labels = ["play"] * 3 + ["stay"] * 3 + ["swim"] * 4
    humidity = [60, 65, 70, 85, 90, 95, 60, 70, 85, 95]
    return Predictor(learn(table_from({"outlook": outlook, "humidity": humidity}, labels)).pruned)


def test_the_three_ways_with_a_missing_value(weather):
    row = [np.nan, 62.0]
    blend, stop, common = (weather.predict_row(row, rule) for rule in MISSING_RULES)
    assert (blend.node, blend.fallback, blend.missing) == (None, None, (0,))
    assert blend.values == pytest.approx([0.6, 0, 0.4])
    assert (stop.node, stop.fallback.reason) == (0, "missing_value")
    assert stop.values == pytest.approx([0.3, 0.3, 0.4])
    assert (common.node, common.values) == (2, (1, 0, 0))


def test_an_explanation_gives_the_tests_and_the_evidence(weather):
    plain = Explainer(weather.tree).explain(weather.predict_row([0.0, 80.0]))
    assert [step["text"] for step in plain["path"]] == ["outlook = sunny", "humidity > 70"]
    [leaf] = plain["nodes"]
    assert (leaf["class"], leaf["share"], leaf["cases"], leaf["errors"]) == ("stay", 1, 3, 0)
    assert leaf["upper_error_rate"] == pytest.approx(1 - 0.25 ** (1 / 3))

    blend = Explainer(weather.tree).explain(weather.predict_row([0.0, np.nan]))
    assert [step["text"] for step in blend["path"]] == ["outlook = sunny"]
    assert [(n["share"], n["path"][0]["missing"]) for n in blend["nodes"]] == [(0.5, True)] * 2


def test_many_rows_on_threads_get_the_answers_of_few():
    table = random_table(3, rows=301, missing=0.1)
    predictor = Predictor(learn(table).pruned)
    many = predictor.predict(np.tile(table.cells, 101))
    for got, once in zip(many, predictor.predict(table.cells), strict=True):
        np.testing.assert_array_equal(got, np.concatenate([once] * 101))


def test_answering_every_leaf_of_a_tree_with_many_classes_keeps_little():
    labels = np.arange(1000, dtype=np.int32).repeat(2)
    names = tuple(map(str, range(1000)))
    table = Table(
        (Feature("x", "categorical", names),), labels[None] * 1.0, Classes("y", names), labels
    )
    predictor = Predictor(learn(table, {}, {"method": "none"}).pruned)
    tracemalloc.start()
    try:
        for label in range(1000):
            answer = predictor.predict_row([float(label)])
            assert (answer.label, answer.values[label]) == (label, 1.0)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < 8e6  # every leaf's answer would take 32 MB
