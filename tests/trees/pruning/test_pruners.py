"""The pruners that only cut: worked figures, and agreement with brute force and naive versions."""

import json
from dataclasses import replace
from itertools import product
from math import sqrt

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.pruning.path import pruning_path
from graftwood.trees.training import GrownTree, grow_for, prune_again, train
from tests.trees.tables import random_table, table_from

ALGORITHMS = ("c45", "id3", "cart")
METHODS = [
    {"method": "ebp"},
    {"method": "pep"},
    {"method": "ccp"},
    {"method": "ccp", "alpha": 0.01},
    {"method": "rep"},
    {"method": "mep"},
    {"method": "cvp", "critical_value": 0.1},
    {"method": "none"},
]


def recipe(growth=None, **pruning):
    return parse_recipe({"growth": growth, "pruning": pruning})


def varied(seed, **more):
    missing = "most_common" if seed % 4 == 3 else "fractional"
    return {"algorithm": ALGORITHMS[seed % 3], "missing": missing, **more}


def small_tree(seed, method):
    """The deepest tree of a random table whose subtrees can still be listed."""
    table = random_table(seed, rows=90)
    for depth in (5, 4, 3, 2, 1):
        grown = grow_for(table, recipe(varied(seed, max_depth=depth), method=method))
        if np.count_nonzero(~grown.tree.is_leaf) <= 12:
            break
    return grown


def subtrees(tree, node=0):
    """Every pruning of a tree, as its leaves."""
    below = [subtrees(tree, int(child)) for child in tree.children(node)]
    return [(node,), *(sum(parts, ()) for parts in product(*below) if below)]


def cut_at(tree, leaves):
    return tree.cut(np.isin(np.arange(len(tree)), leaves) & ~tree.is_leaf)[0]


def smallest_best(options, cost):
    costs = [cost(leaves) for leaves in options]
    return min((o for o, c in zip(options, costs, strict=True) if c <= min(costs) + 1e-9), key=len)


def assert_same(a, b):
    assert to_document(a) == to_document(b)


def test_pep_keeps_the_worked_example():
    counts = {"p": (10, 2), "q": (0, 5), "r": (8, 6), "s": (2, 2)}
    rows = [(v, "ab"[k]) for v, pair in counts.items() for k in (0, 1) for _ in range(pair[k])]
    table = table_from({"x": [v for v, _ in rows]}, [label for _, label in rows])
    [decision] = train(table, recipe(method="pep")).pruning_record()["decisions"]
    assert (decision["cases"], decision["corrected_errors"], decision["leaf"]) == (35, 12, 15.5)
    assert (round(decision["standard_error"], 2), round(decision["keep"], 2)) == (2.81, 14.81)
    assert decision["action"] == "keep"


@pytest.mark.parametrize("seed", range(45))
def test_ccp_equals_brute_force(seed):
    grown = small_tree(seed, "ccp")
    tree, options = grown.tree, subtrees(grown.tree)
    rate = {leaves: tree.loss[list(leaves)].sum() / tree.weight[0] for leaves in options}
    steps = pruning_path(grown, recipe(method="ccp"))["steps"]
    alphas = [step["alpha"] for step in steps]
    for alpha in [*alphas, *(a * 0.99 for a in alphas), 0.004, 0.02, 1]:
        best = smallest_best(options, lambda leaves, a=alpha: rate[leaves] + a * len(leaves))
        pruned = prune_again(grown, recipe(method="ccp", alpha=alpha)).pruned
        assert_same(pruned, cut_at(tree, best))
        step = [step for step in steps if step["alpha"] <= alpha + 1e-9][-1]
        assert (step["nodes"], step["leaves"]) == (len(pruned), len(best))
        assert step["training_error_rate"] == pytest.approx(rate[best], abs=1e-9)


@pytest.mark.parametrize("seed", range(45))
def test_rep_equals_brute_force(seed):
    grown = small_tree(seed, "rep")
    held = grown.set_aside

    def errors(leaves):
        predictor = Predictor(cut_at(grown.tree, leaves))
        return sum(
            weight * share
            for row, label, weight in zip(held.cells.T, held.y, held.case_weights(), strict=True)
            for node, share in predictor.predict_row(row.tolist()).shares
            if predictor.tree.label[node] != label
        )

    best = smallest_best(subtrees(grown.tree), errors)
    assert_same(prune_again(grown, recipe(method="rep")).pruned, cut_at(grown.tree, best))


@pytest.mark.parametrize("seed", range(24))
def test_ccp_scores_each_alpha_as_its_pruned_trees_predict(seed):
    table, growth = random_table(seed, rows=70, missing=0.25 * (seed % 5 > 0)), varied(seed)
    weights = {"k0": 2.5} if seed % 2 else None
    options = {"growth": growth, "class_weights": weights, "seed": seed}

    def ccp(**more):
        return parse_recipe(options | {"pruning": {"method": "ccp", **more}})

    grown = grow_for(table, ccp())
    record = prune_again(grown, ccp()).pruning_record()
    if len(steps := record["sequence"]) == 1:
        assert record["chosen_by"] == "only_tree"
        return
    alphas = [step["alpha"] for step in steps]
    tried = [sqrt(a * b) for a, b in zip(alphas, [*alphas[1:], alphas[-1]], strict=True)]
    fold_of, wrong = table.folds(10, seed), np.zeros((len(tried), len(table)))
    for fold in range(10):
        inner, held = grow_for(table.take(np.flatnonzero(fold_of != fold)), ccp()), fold_of == fold
        for index, alpha in enumerate(tried):
            answers = Predictor(prune_again(inner, ccp(alpha=alpha)).pruned).predict(table.cells)
            wrong[index, held] = (answers.labels != table.y)[held]
    weight = grown.weighted_table.case_weights()
    rates = wrong @ weight / weight.sum()
    spreads = np.sqrt(np.square((wrong - rates[:, None]) * weight).sum(axis=1)) / weight.sum()
    assert [step["cross_validated_error_rate"] for step in steps] == pytest.approx(rates)
    assert [step["standard_error"] for step in steps] == pytest.approx(spreads, abs=1e-7)
    best = np.flatnonzero(rates <= rates.min() + 1e-9)[-1]
    assert record["alpha"] == pytest.approx(tried[best])
    within = np.flatnonzero(rates <= rates.min() + spreads[best] + 1e-9)[-1]
    simpler = prune_again(grown, ccp(one_standard_error=True))
    assert simpler.pruned.size()["leaves"] == steps[within]["leaves"]


def naive_pep(tree, node=0):
    below = [n for n in range(node, tree.end[node]) if tree.is_leaf[n]]
    n, weight = tree.loss[below].sum() + len(below) / 2, tree.weight[node]
    if n + sqrt(max(n * (weight - n) / weight, 0)) >= tree.loss[node] + 0.5 - 1e-9:
        return [node]
    return [leaf for child in tree.children(node) for leaf in naive_pep(tree, child)]


def naive_mep(tree, a, node=0):
    weight, prior = tree.weight[node], tree.sums[0] / tree.weight[0]
    own = 1 - max((tree.sums[node] + a * prior) / (weight + a))
    below = {child: naive_mep(tree, a, child) for child in tree.children(node)}
    mean = sum(tree.weight[child] * error for child, (error, _) in below.items()) / weight
    if not below or own <= mean + 1e-9:
        return own, [node]
    return mean, [leaf for _, leaves in below.values() for leaf in leaves]


@pytest.mark.parametrize("seed", range(30))
def test_pep_mep_and_cvp_equal_naive_versions(seed):
    grown = grow_for(random_table(seed), recipe(varied(seed)))
    tree, prior_weight = grown.tree, [0, 2, 15][seed // 10]
    tests = np.flatnonzero(~tree.is_leaf)
    critical = float(np.median(tree.gain[tests])) if len(tests) else 0.1
    weak = [n for n in tests if np.nanmax(tree.gain[n : tree.end[n]]) < critical - 1e-9]
    for pruning, leaves in (
        ({"method": "pep"}, naive_pep(tree)),
        ({"method": "mep", "prior_weight": prior_weight}, naive_mep(tree, prior_weight)[1]),
        ({"method": "cvp", "critical_value": critical}, weak),
    ):
        assert_same(prune_again(grown, recipe(**pruning)).pruned, cut_at(tree, leaves))


@pytest.mark.parametrize("pruning", METHODS[1:-1], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_decisions_follow_their_figures(seed, pruning):
    learned = train(random_table(seed, rows=200), recipe(varied(seed), **pruning))
    decisions = json.loads(json.dumps(learned.pruning_record(), allow_nan=False))["decisions"]
    standing = [d["pruned_node"] for d in decisions if d["action"] == "keep"]
    tests = np.flatnonzero(~learned.pruned.is_leaf).tolist()
    assert sorted(node for node in standing if node is not None) == tests
    for decision in decisions:
        margin = decision["leaf"] - decision["keep"]
        kept = margin <= 1e-9 if pruning["method"] == "cvp" else margin > 1e-9
        assert decision["action"] == ("keep" if kept else "prune")


@pytest.mark.parametrize("pruning", METHODS, ids=str)
def test_a_tree_grown_on_two_thirds_is_pruned_again_on_those(pruning):
    table, wanted = random_table(3, rows=150), recipe(**pruning)
    first = train(table, recipe(method="rep"))
    assert len(first.cases) == 100
    stored = GrownTree.from_stored(
        from_document(to_document(first.grown)), table, wanted, first.cases
    )
    fresh = first if pruning["method"] == "rep" else train(table.take(first.cases), wanted)
    again = prune_again(stored, wanted)
    assert_same(again.pruned, fresh.pruned)
    assert again.metrics() == fresh.metrics()


def test_rep_of_a_tree_grown_on_all_rows_needs_another_dataset():
    table, rep = random_table(1, rows=120, missing=0), recipe(method="rep")
    grown = grow_for(table, recipe())
    with pytest.raises(InputError, match="another dataset"):
        prune_again(grown, rep)
    one_class = replace(table, y=np.full(120, grown.tree.label[0], np.int32))
    assert len(prune_again(grown, rep, holdout=one_class).pruned) == 1 < len(grown.tree)
    assert len(train(table, rep, holdout=one_class).cases) == 120
    with pytest.raises(InputError, match="belongs to the method rep"):
        train(table, recipe(), holdout=one_class)


@pytest.mark.parametrize("pruning", METHODS[1:], ids=str)
def test_depth_is_no_limit(pruning):
    table = table_from({"x": list(range(1_500))}, ["ab"[row % 2] for row in range(1_500)])
    grown = grow_for(table, recipe({"algorithm": "id3"}))
    assert grown.tree.size()["depth"] == 1_499
    holdout = table if pruning["method"] == "rep" else None
    pruned = prune_again(grown, recipe(**pruning), holdout=holdout).pruned
    assert pruned.weight[pruned.is_leaf].sum() == 1_500


@pytest.mark.parametrize("labels", ["a", "ab", "aab", "abc"])
def test_ccp_copes_with_fewer_rows_than_folds(labels):
    table = table_from({"x": list(range(len(labels)))}, list(labels))
    assert train(table, recipe({"algorithm": "cart"})).pruned.weight[0] == len(labels)


def test_cross_validation_can_be_stopped():
    cart, monitor = recipe({"algorithm": "cart"}), Monitor()
    grown = grow_for(random_table(0), cart)
    monitor.stop()
    with pytest.raises(StoppedError):
        prune_again(grown, cart, monitor)
    assert "validation" not in grown.cache


def test_each_step_of_the_path_is_the_tree_that_its_options_give():
    own = recipe(confidence=0.3, bound="wilson")
    grown = grow_for(random_table(2, rows=400), own)
    path = pruning_path(grown, own)
    assert (path["estimate"], path["held_out"]) == ("pessimistic", False)
    assert own.pruning.as_dict() in [step["pruning"] for step in path["steps"]]
    assert path["steps"][0]["leaves"] > path["steps"][-1]["leaves"]
    for step in path["steps"]:
        metrics = prune_again(grown, recipe(**step["pruning"])).metrics()
        assert step["leaves"] == metrics["size"]["pruned"]["leaves"]
        rate = metrics["training"]["pessimistic_error_rate"]
        assert step["estimated_error_rate"] == pytest.approx(rate)


def test_folds_are_even_seeded_and_stratified():
    labels = np.repeat([0, 1, 2], [83, 14, 2])
    table = table_from({"x": [0] * len(labels)}, ["abc"[label] for label in labels])
    folds = table.folds(5, 7)
    for members in (folds, *(folds[labels == label] for label in range(3))):
        assert np.ptp(np.bincount(members, minlength=5)) <= 1
    assert (folds == table.folds(5, 7)).all()
    assert (folds != table.folds(5, 8)).any()
