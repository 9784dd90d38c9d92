"""A version says when another request would help, and stays quiet otherwise."""

from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from graftwood.versions.training import advice
from tests.support.gaps import telling_gaps_csv


def table_with_gaps(seed, rows, gap_rates, classes=2):
    """The first feature tells the class. The second is missing at a rate for each class."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, classes, rows).astype(np.int32)
    cells = random.normal(size=(6, rows))
    cells[0] += labels
    cells[random.random(cells.shape) < 0.1] = np.nan
    cells[1, random.random(rows) < np.array(gap_rates)[labels]] = np.nan
    features = tuple(Feature(f"x{at}", "numeric") for at in range(6))
    return Table(features, cells, Classes("y", tuple("abc"[:classes])), labels)


def advised(table, **given):
    recipe = parse_recipe(given)
    found = advice.advise(train(table, recipe).pruned, table, {"target": "y", **recipe.as_dict()})
    return {each["code"]: each for each in found}


@pytest.mark.parametrize("missing", ["fractional", "most_common"])
def test_gaps_at_random_raise_no_alarm(missing):
    for seed in range(60):
        table = table_with_gaps(seed, (20, 100, 600)[seed % 3], [seed / 62] * 3, 2 + seed % 2)
        weights = np.random.default_rng(seed).lognormal(0, 2, len(table)) if seed % 5 == 0 else None
        found = advised(replace(table, weights=weights), growth={"missing": missing})
        assert "missing_values_unused" not in found


@pytest.mark.parametrize("rates", [(0.05, 0.5), (0.99, 0.7), (0.1, 0.1, 0.7)])
def test_telling_gaps_are_named_with_their_true_rate(rates):
    table = table_with_gaps(0, 1500, rates, len(rates))
    tree = train(table, parse_recipe({"growth": {"max_depth": 3}})).pruned
    [signal] = advice.unused_signals(tree, table)
    in_gaps = table.y[np.isnan(table.cells[1])] == table.target.classes.index(signal.class_name)
    assert (signal.feature, signal.missing) == ("x1", pytest.approx(in_gaps.mean()))
    assert advised(table, growth={"algorithm": "compact"}) == {}


def test_gaps_that_tell_what_the_tree_knows_already_are_let_be():
    table = table_with_gaps(0, 1000, (0.05, 0.5))
    table.cells[0] = table.y
    assert advised(table) == {}


def test_a_long_table_is_judged_by_a_sample(monkeypatch):
    monkeypatch.setattr(advice, "MOST_ROWS", 500)
    table = table_with_gaps(0, 3000, (0.05, 0.5))
    in_order = table.take(np.argsort(table.y))
    assert "values in 'x1'" in advised(in_order)["missing_values_unused"]["detail"]


def test_a_large_tree_is_advised_against_unless_its_size_was_asked_for():
    table = table_with_gaps(0, 1000, (0, 0))
    large = {"growth": {"algorithm": "id3"}, "class_weights": "balanced"}
    assert advised(table, **large)["tree_too_large"]["request"] == {
        "target": "y",
        "class_weights": "balanced",
        "seed": 0,
        "growth": {"algorithm": "compact"},
        "max_leaves": 12,
    }
    assert advised(table, **large, max_leaves=500) == {}


def weak_signal(share, rows=4000):
    """The class b has this share, and is likelier as x0 rises, but is nowhere the commoner."""
    random = np.random.default_rng(0)
    cells = random.random((3, rows))
    labels = (random.random(rows) < share * (0.4 + 1.2 * (cells[0] > 0.5))).astype(np.int32)
    features = tuple(Feature(f"x{at}", "numeric") for at in range(3))
    return Table(features, cells, Classes("y", ("a", "b")), labels)


@pytest.mark.parametrize("growth", [{}, {"algorithm": "compact", "min_rows": 50}])
def test_a_missed_rare_class_leads_to_a_tree_that_finds_it(growth):
    table = weak_signal(0.03)
    [(code, given)] = advised(table, growth=growth).items()
    assert code == "rare_class_missed"
    assert "finds none of the training cases of 'b'" in given["detail"]
    assert growth.items() <= given["request"]["growth"].items()
    tree = train(table, parse_recipe(given["request"])).pruned
    assert tree.sums[tree.is_leaf & (tree.label == 1), 1].sum() > table.sums()[1] / 2
    assert advised(table, **given["request"]) == {}


def test_a_rare_class_beside_two_common_ones_is_found_too():
    table = weak_signal(0.03)
    is_rare = (table.y == 1) & (table.cells[2] < 0.5)
    y = np.where(is_rare, 1, 2 * (table.cells[1] > 0.5)).astype(np.int32)
    table = replace(table, target=Classes("y", ("a", "b", "c")), y=y)
    request = advised(table)["rare_class_missed"]["request"]
    tree = train(table, parse_recipe(request)).pruned
    assert tree.sums[tree.is_leaf & (tree.label == 1), 1].sum() > table.sums()[1] / 2


def test_the_small_classes_among_many_are_not_called_rare():
    assert advice.rare_among(np.array([900, 0, 20, 100, 101.0])) == [3, 2]
    assert advice.rare_among(np.array([900, 400, 300, 200, 100, 50, 20.0])) == []


def test_a_single_leaf_leads_to_a_tree_that_ranks():
    table = weak_signal(0.15)
    [(code, given)] = advised(table, growth={"min_cases": 100}).items()
    assert (code, "class_weights" in given["request"]) == ("single_leaf", False)
    assert train(table, parse_recipe(given["request"])).pruned.feature[0] == 0


@pytest.mark.parametrize(
    "asked",
    [{"max_leaves": 1}, {"growth": {"max_depth": 0}}],
)
def test_a_single_leaf_that_was_asked_for_is_let_be(asked):
    assert advised(weak_signal(0.03), **asked) == {}


def test_no_advice_overrules_a_decision_or_rests_on_a_handful_of_rows():
    decided = advised(weak_signal(0.03), decision={"class": "b", "cutoff": 0.2})
    assert decided.keys() == {"single_leaf"}
    assert "class_weights" not in decided["single_leaf"]["request"]
    assert advised(weak_signal(0.1, rows=19)) == {}
    assert "rare_class_missed" not in advised(weak_signal(0.02, rows=200))


def test_the_advice_is_a_request_that_helps(embedded):
    client = embedded.client
    dataset = client.upload(file=("gaps.csv", telling_gaps_csv()))
    first = client.call("GET", client.train("advised", dataset, folds=2))
    [given] = first["advice"]
    assert given["detail"] in first["warnings"]
    assert "advice" not in first["metrics"]
    client.wait(client.call("POST", given["path"].removeprefix("/api/v1"), given["request"]))
    second = client.call("GET", "/models/advised/versions/2")
    assert (second["advice"], second["warnings"]) == ([], [])
    before, after = (each["metrics"]["cross_validation"]["error_rate"] for each in (first, second))
    assert after < before
