"""Retraining keeps what a person decided, and counts the new rows truly."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.conditions import conditions
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.editing.regrowing import hand_made, regrow
from graftwood.trees.editing.steering import steer
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from tests.trees.editing.test_steering import GROWTHS, naive_counts
from tests.trees.tables import random_table, table_from

POLICY = [
    {"op": "split", "node": 0, "feature": "debt", "threshold": 5},
    {"op": "set_class", "node": 2, "class": "bad"},
]


def stored(tree):
    return read_untrusted(to_document(tree))


def decisions(tree):
    """Each hand-made node's rule, name, and its test or any class that was set."""
    return [
        (
            list(map(str, conditions(tree, node))),
            tree.names.get(node),
            (tree.feature[node], str(tree.threshold[node])) if node in tree.edited else None,
            tree.label[node] if node in tree.answer_set else None,
        )
        for node in hand_made(tree)
    ]


@pytest.mark.parametrize("growth", GROWTHS, ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_edits_outlast_run_after_run_and_counts_are_true(seed, growth):
    whole, rng = random_table(seed, rows=1200, most_values=4), np.random.default_rng(seed)
    options = {"growth": growth, "class_weights": [None, "balanced", {"k0": 2.5}][seed % 3]}
    if growth.get("algorithm") == "cart":
        options["pruning"] = {"alpha": 0.004}
    recipe = parse_recipe(options)
    table = whole.take(np.arange(600))
    tree = train(table, recipe).pruned
    leaves = np.flatnonzero(tree.is_leaf)
    first, second = leaves[np.argsort(-tree.weight[leaves])[:2]].tolist()
    edits = [
        {"op": "set_class", "node": first, "class": whole.target.classes[seed % 2]},
        {"op": "name", "node": second, "text": "Watch"},
    ]
    tree = stored(steer(tree, edits, table, recipe).tree)
    wanted = decisions(tree)
    for _ in range(3):
        table = whole.take(np.sort(rng.choice(1200, 900, replace=False)))
        tree = stored(regrow(tree, table, recipe))
        assert decisions(tree) == wanted
        assert tree.sums == pytest.approx(naive_counts(to_document(tree), table))
        assert set(np.flatnonzero(tree.has_own_class)) <= tree.answer_set


def loans(is_bad, debts=range(10)):
    rows = [(debt, age) for debt in debts for age in range(20, 60, 2)]
    labels = ["bad" if is_bad(*row) else "good" for row in rows]
    table = table_from(dict(zip(("debt", "age"), zip(*rows, strict=True), strict=True)), labels)
    codes = np.array([label == "bad" for label in labels], np.int32)
    return replace(table, target=Classes(table.target.name, ("good", "bad")), y=codes)


def edited(table, edits, recipe):
    return stored(steer(train(table, recipe).pruned, edits, table, recipe).tree)


def test_a_class_that_the_counts_agreed_with_stays_and_the_rest_is_learned():
    recipe, then = parse_recipe({}), loans(lambda debt, age: debt > 5)
    tree = stored(regrow(edited(then, POLICY, recipe), then, recipe))
    nodes = to_document(regrow(tree, loans(lambda debt, age: age < 30), recipe))["nodes"]
    assert (nodes[0]["threshold"], nodes[1]["feature"]) == (5, "age")
    assert (nodes[-1]["class"], nodes[-1]["counts"]) == ("bad", [60, 20])


def test_a_leaf_made_by_hand_stays_one_and_follows_the_new_counts():
    recipe, then = parse_recipe({}), loans(lambda debt, age: debt > 2)
    tree = edited(then, [{"op": "prune", "node": 0}], recipe)
    [root] = to_document(regrow(tree, loans(lambda debt, age: debt > 7), recipe))["nodes"]
    assert (root["class"], root["edited"]) == ("good", True)


def test_an_edit_that_no_new_row_reaches_is_named():
    recipe = parse_recipe({})
    tree = edited(loans(lambda debt, age: age < 30), POLICY, recipe)
    words = r"test of debt at node 0, the class “bad” set by hand at node 2 \(debt > 5\)"
    with pytest.raises(InputError, match=words):
        regrow(tree, loans(lambda debt, age: age < 30, range(5)), recipe)


def test_a_learned_branch_that_no_new_row_reaches_is_dropped():
    table = table_from({"region": list("abc" * 10)}, list("xyx" * 10))
    recipe = parse_recipe({})
    tree = edited(table, [{"op": "name", "node": 1, "text": "North"}], recipe)
    grown = stored(regrow(tree, table.take(np.flatnonzero(table.cells[0] < 2)), recipe))
    assert (to_document(grown)["nodes"][0]["groups"], grown.names) == ([["a"], ["b"]], {1: "North"})


def test_a_monotonic_rule_holds_across_a_kept_test_or_nothing_is_made():
    rule = {"class": "bad", "increasing": ["debt"]}
    recipe = parse_recipe({"growth": {"algorithm": "compact", "monotonic": rule}})
    tree = edited(loans(lambda debt, age: debt > 5), POLICY[:1], recipe)
    crossed = loans(lambda debt, age: age < 26 if debt <= 5 else age > 30)
    assert breach_of(regrow(tree, crossed, recipe), recipe.growth.monotonic) is None
    with pytest.raises(InputError, match=r"cannot keep the hand-made test of debt.*monotonic"):
        regrow(tree, loans(lambda debt, age: debt <= 5), recipe)
