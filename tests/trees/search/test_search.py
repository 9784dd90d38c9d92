import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from graftwood.errors import InputError
from graftwood.trees.evaluation.proof import evaluate
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.options.request import METRICS_OF, parse_candidates
from graftwood.trees.search.search import search
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.candidates import default_candidates
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from


def rare_class_tables(seed):
    """Training and test rows, of which 3% are bad."""
    rows, labels = make_classification(
        24_000, 10, n_informative=5, weights=[0.975], flip_y=0.01, class_sep=0.7, random_state=seed
    )
    features = tuple(Feature(f"x{index}", "numeric") for index in range(10))
    table = Table(features, rows.T.copy(), Classes("y", ("good", "bad")), labels.astype(np.int32))
    return table.take(np.arange(6_000)), table.take(np.arange(6_000, 24_000))


def test_by_auc_a_rare_class_is_ranked_as_well_as_by_scikit_learns_balanced_tree():
    leads = []
    for training, test in map(rare_class_tables, range(4)):
        tree = train(training, search(training, "auc").winner).pruned
        rival = DecisionTreeClassifier(class_weight="balanced", max_leaf_nodes=16, random_state=0)
        scores = rival.fit(training.cells.T, training.y).predict_proba(test.cells.T)[:, 1]
        leads.append(evaluate(tree, test)["auc"] - roc_auc_score(test.y, scores))
    assert np.mean(leads) > 0
    assert min(leads) > -0.01  # about the standard error of an AUC with 540 bad rows


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({"decision": {"costs": {"bad": 30}}}, "cost"),
        ({"decision": {"class": "bad", "cutoff": 0.05}}, "auc"),
        ({"class_weights": "balanced"}, "auc"),
    ],
)
def test_with_no_metric_the_winner_finds_the_class_that_the_options_favour(options, metric):
    training, test = rare_class_tables(1)
    ranking = search(training, folds=3, max_leaves=12, **options)
    report = evaluate(train(training, ranking.winner).pruned, test)
    assert (ranking.metric, ranking.warnings) == (metric, ())
    assert report["per_class"][1]["recall"] > 0.3


def test_by_cost_the_winner_costs_less_than_the_default_tree():
    training, test = rare_class_tables(2)
    decision = {"costs": {"bad": 30}}
    winner = search(training, "cost", folds=3, decision=decision).winner
    default = parse_recipe({"decision": decision}, training.target.classes)
    found, plain = (evaluate(train(training, r).pruned, test)["cost"] for r in (winner, default))
    assert found < plain


@pytest.mark.parametrize(("seed", "metric"), list(enumerate(["error", "log_loss", "cost"])))
def test_sharing_a_grown_tree_scores_as_training_each_candidate_alone(seed, metric):
    table = random_table(seed, rows=90, weighted=True)
    decision = {"costs": {"k1": 4}} if metric == "cost" else None
    ranking = search(table, metric, folds=3, seed=seed, decision=decision)
    for each in ranking.scores:
        alone = cross_validate(table, each.recipe, 3)
        assert each.metric_value == pytest.approx(
            alone["error_rate" if metric == "error" else metric]
        )


@pytest.mark.parametrize("metric", METRICS_OF["classification"])
@pytest.mark.parametrize("labels", ["a", "ab", "aaa", "aaaabbbbbbbc"])
def test_tiny_tables_get_a_winner(labels, metric):
    table = table_from({"x": list(range(len(labels)))}, list(labels))
    ranking = search(table, metric, decision={"costs": {"a": 2}})
    assert len(train(table, ranking.winner).pruned) >= 1
    json.dumps(ranking.as_dict(), allow_nan=False)


def test_every_pruner_may_be_a_candidate():
    methods = [{"method": name} for name in ("ebp", "pep", "ccp", "rep", "mep", "none")]
    given = [{"pruning": each} for each in [*methods, {"method": "cvp", "critical_value": 0.1}]]
    table = random_table(3, rows=100)
    ranking = search(table, folds=3, candidates=parse_candidates(given, table.target.classes))
    assert len(ranking.scores) == 7
    for each in ranking.scores:
        assert each.metric_value == pytest.approx(
            cross_validate(table, each.recipe, 3)["error_rate"]
        )


def test_subsets_are_left_out_for_a_category_of_hundreds_of_values():
    def tries_subsets(values):
        table = table_from({"c": [f"v{n % values}" for n in range(600)]}, list("ab") * 300)
        return any(recipe.growth.subsets for recipe in default_candidates(table))

    assert tries_subsets(8)
    assert not tries_subsets(300)


@pytest.mark.parametrize("metric", ["error", "auc"])
def test_cart_is_left_out_for_many_values_and_many_classes(metric):
    def learners(classes):
        labels = [f"k{n % classes}" for n in range(600)]
        table = table_from({"c": [f"v{n % 300}" for n in range(600)]}, labels)
        return {recipe.growth.algorithm for recipe in default_candidates(table, metric)}

    others = {"c45", "compact"} if metric == "error" else {"c45", "id3", "compact"}
    assert learners(2) == others | {"cart"}
    assert learners(100) == others


def test_compact_is_left_out_of_a_table_past_its_limits():
    table = table_from({"c": ["v0", "v1"]}, list("ab"))
    wide = replace(table.features[0], values=tuple(f"v{n}" for n in range(70_000)))
    table = replace(table, features=(wide,))
    assert "compact" not in {recipe.growth.algorithm for recipe in default_candidates(table)}


@pytest.mark.parametrize("metric", METRICS_OF["classification"])
@pytest.mark.parametrize("most", [1, 5, 200])
def test_every_default_candidate_keeps_to_max_leaves(metric, most):
    recipes = default_candidates(random_table(0), metric, 0, None, {"costs": {"k1": 3}}, most)
    compact = {each.max_leaves for each in recipes if each.growth.algorithm == "compact"}
    assert max(compact) == min(most, 64)
    assert {each.max_leaves for each in recipes if each.growth.algorithm != "compact"} == {most}


def test_a_candidate_may_have_a_smaller_budget_of_its_own():
    given = [{}, {"max_leaves": 5}, {"growth": {"algorithm": "compact"}}]
    recipes = parse_candidates(given, ("a", "b"), {"max_leaves": 100})
    assert [recipe.max_leaves for recipe in recipes] == [100, 5, 64]


@pytest.mark.parametrize("metric", METRICS_OF["classification"])
def test_given_class_weights_go_to_every_candidate_once(metric):
    table = random_table(0, rows=100)
    table = replace(table, y=(np.arange(100) < 9).astype(np.int32))
    recipes = default_candidates(table, metric, 0, {"k1": 7}, {"costs": {"k1": 3}})
    assert all(recipe.as_dict()["class_weights"] == {"k1": 7} for recipe in recipes)
    assert len({json.dumps(recipe.as_dict()) for recipe in recipes}) == len(recipes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "f1"}, "metric must be"),
        ({"metric": "cost"}, "needs a decision"),
        ({"folds": 1}, "folds"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        search(random_table(0), **options)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "must have 1 to 500 items"),
        ([{}, 3], r"candidates\[1\] must be an object"),
        ([{"seed": 1}], r"candidates\[0\] has no option 'seed'"),
        ([{}, {"pruning": {"alpha": 1}}], r"candidates\[1\]: pruning.alpha belongs"),
    ],
)
def test_a_bad_candidate_is_refused_by_place(given, words):
    with pytest.raises(InputError, match=words):
        parse_candidates(given, ("a", "b"))
