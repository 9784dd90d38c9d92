"""After any edits, counts are those of a naive filter of the rows, and every export agrees."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.editing.edits import describe_edit, parse_edits
from graftwood.trees.editing.operations import OPERATIONS
from graftwood.trees.editing.steering import steer
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import Monotonic, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.reading.times import DAY, HOUR
from graftwood.trees.table import Feature
from graftwood.trees.training import GrownTree, prune_again, train
from tests.trees.exports import consumers
from tests.trees.exports.subjects import VersionPage
from tests.trees.tables import random_table, table_from

GROWTHS = [
    {},
    {"subsets": True, "missing": "most_common"},
    {"algorithm": "id3"},
    {"algorithm": "cart"},
    {"algorithm": "compact", "min_rows": 3},
]


def rows_of(table):
    def value(feature, cell):
        return None if np.isnan(cell) else feature.values[int(cell)] if feature.values else cell

    cases = table.cells.T.tolist()
    return [{f.name: value(f, x) for f, x in zip(table.features, c, strict=True)} for c in cases]


def naive_counts(document, table):
    """Each node's counts, from the document alone and a row at a time."""
    sway = [document.get("class_weights", {}).get(name, 1) for name in table.target.classes]
    counts = np.zeros((len(document["nodes"]), len(sway)))

    def branch(node, value):
        if "threshold" in node:
            return int(value > node["threshold"])
        return next((at for at, group in enumerate(node["groups"]) if value in group), None)

    def send(index, cases):
        node = document["nodes"][index]
        for _, label, weight in cases:
            counts[index, label] += weight
        parts = [[] for _ in node.get("children", ())]
        if not parts:
            return
        gaps = [case for case in cases if case[0][node["feature"]] is None]
        for case in cases:
            value = case[0][node["feature"]]
            if value is not None and (at := branch(node, value)) is not None:
                parts[at].append(case)
        known = np.array([sum(w * sway[label] for _, label, w in part) for part in parts])
        if (named := node.get("missing_child", node.get("most_common"))) is not None:
            shares = np.eye(len(parts))[named]
        elif document["missing"] == "blend":
            shares = known / known.sum() if known.sum() else np.full(len(parts), 1 / len(parts))
        else:
            shares = np.eye(len(parts))[known.argmax()] * (document["missing"] == "most_common")
        for child, part, share in zip(node["children"], parts, shares, strict=True):
            send(child, part + [(row, label, w * share) for row, label, w in gaps if share])

    send(0, list(zip(rows_of(table), table.y, table.case_weights(), strict=True)))
    return counts


def random_edit(rng, tree):
    op, tests = (
        rng.choice([*(op for op in OPERATIONS if op != "set_value"), "split"]),
        np.flatnonzero(~tree.is_leaf).tolist(),
    )
    at_test = tests and op in ("retest", "merge", "graft", "prune")
    node = rng.choice(tests) if at_test else rng.randrange(len(tree))
    children = tree.children(node).tolist() or [0, 1]
    feature = tree.features[tree.feature[node]] if op == "retest" else rng.choice(tree.features)
    values = rng.sample(feature.values, len(feature.values))
    test = {"groups": [values[::2], values[1::2]]} if values else {"threshold": rng.randint(-2, 2)}
    gaps = rng.choice([{}, {}, {"missing_child": rng.randrange(2)}])
    return {"op": op, "node": node} | {
        "split": {"feature": feature.name, **rng.choice([{}, test]), **gaps},
        "retest": test | gaps,
        "merge": {"children": rng.sample(children, 2)},
        "graft": {"child": rng.choice(children)},
        "grow": {"max_leaves": rng.randint(2, 6)},
        "set_class": {"class": rng.choice(tree.target.classes)},
        "name": {"text": f"segment's {node}"},
    }.get(op, {})


def steered_at_random(seed):
    rng, table = random.Random(seed), random_table(seed, rows=120)
    options = {
        "growth": GROWTHS[seed % len(GROWTHS)],
        "pruning": {"method": "ebp"},
        "class_weights": rng.choice([None, None, {"k0": 2.5}]),
        "decision": rng.choice([None, {"class": "k1", "cutoff": 0.3}]),
    }
    recipe = parse_recipe(options)
    start = tree = train(table, recipe).pruned
    edits = []
    for _ in range(16):
        try:
            tree, edits, _ = steer(
                start, edits + parse_edits([random_edit(rng, tree)]), table, recipe
            )
        except InputError as error:
            assert "edits[" in error.detail  # noqa: PT017
    return tree, edits, table, recipe


def test_counts_equal_a_naive_filter_after_any_edits_and_after_pruning_them():
    used = set()
    for seed in range(30):
        tree, edits, table, recipe = steered_at_random(seed)
        used |= {edit["op"] for edit in edits if describe_edit(edit)}
        document = to_document(tree)
        assert np.allclose(tree.sums, naive_counts(document, table)), seed
        assert to_document(read_untrusted(document)) == document, seed
        assert set(np.flatnonzero(tree.has_own_class)) <= tree.edited, seed

        grown = GrownTree.from_edited(tree, table, recipe, np.arange(len(table)))
        for pruning in ({"method": "ebp"}, {"method": "cvp", "critical_value": 0.05}):
            smaller = parse_recipe(recipe.as_dict() | {"pruning": pruning, "max_leaves": 4})
            pruned = prune_again(grown, smaller).pruned
            assert np.allclose(pruned.sums, naive_counts(to_document(pruned), table)), seed
        whole = parse_recipe(recipe.as_dict() | {"pruning": {"method": "none"}, "max_leaves": 64})
        kept = prune_again(grown, whole).pruned
        assert (kept.names, kept.edited) == (tree.names, tree.edited)
        assert (kept.label == tree.label)[tree.has_own_class].all()
    assert used == set(OPERATIONS) - {"set_value"}


@pytest.mark.parametrize("seed", range(10))
def test_every_export_of_an_edited_tree_answers_as_the_service_does(seed):
    tree, _, table, _ = steered_at_random(seed)
    rows = rows_of(table)
    answers = VersionPage(tree, rows).classes()
    assert VersionPage(read_untrusted(to_document(tree)), rows).classes() == answers
    assert consumers.run_python(tree, rows) == answers
    for run in (consumers.run_sqlite, consumers.run_onnx):
        assert run(tree, rows) == answers, run.__name__
    assert consumers.run_pmml(tree, rows) == VersionPage(tree, rows).unblended()


def test_a_breach_of_monotonic_is_found_exactly_when_two_rows_show_one():
    rng, found = np.random.default_rng(0), []
    rule, recipe = Monotonic("bad", ("x",), ()), parse_recipe({"pruning": {"method": "none"}})
    grid = np.array(list(itertools.product(range(3), range(4))), float).T[::-1].copy()
    for _ in range(60):
        x, z = rng.integers(0, 4, 80), rng.integers(0, 3, 80)
        labels = np.where(rng.random(80) < (x + 2 * z + 1) / 9, "bad", "good").tolist()
        tree = train(table_from({"x": x.tolist(), "z": z.tolist()}, labels), recipe).pruned
        rates = Predictor(tree).predict(grid).values[:, tree.target.classes.index("bad")]
        found.append(bool((np.diff(rates.reshape(3, 4)) < -1e-9).any()))
        assert bool(breach_of(tree, rule)) == found[-1]
    assert set(found) == {True, False}


@pytest.fixture
def loans():
    """Apply edits to a single leaf. The rate of `bad` rises with debt, but for a dip at 3."""
    bad = {1: 1, 2: 6, 3: 4, 4: 9}
    debts = [debt for debt in bad for _ in range(10)]
    labels = ["bad" if row < bad[debt] else "good" for debt in bad for row in range(10)]
    table = table_from({"debt": debts, "job": ["a", "b", "c", "d"] * 10}, labels)
    rule = {"class": "bad", "increasing": ["debt"]}
    recipe = parse_recipe({"growth": {"algorithm": "compact", "monotonic": rule}, "max_leaves": 1})
    leaf = train(table, recipe).pruned
    return lambda *edits: steer(leaf, parse_edits(list(edits)), table, recipe).tree


def cut(node, threshold):
    return {"op": "split", "node": node, "feature": "debt", "threshold": threshold}


def by_job(*groups):
    return {"op": "split", "node": 0, "feature": "job", "groups": list(map(list, groups))}


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ([cut(0, 9)], r"edits\[0\]: No training row would reach the branch “debt > 9” of node 0"),
        ([cut(0, 2), cut(2, 3), cut(1, 1)], r"edits\[2\].*60.0% at node 3 to 40.0% at node 5"),
        ([cut(0, 1), {"op": "set_class", "node": 1, "class": "ok"}], "not a class"),
        ([cut(0, 1), {"op": "graft", "node": 0, "child": 7}], "not a child"),
        ([cut(0, "2020-01-01")], "a number"),
        ([cut(0, float("nan"))], r"edits\[0\].threshold"),
        ([cut(0, 1), cut(3, 2)], r"edits\[1\]: The tree has no node 3"),
        ([by_job("ab", "cz")], "no value 'z'"),
        ([by_job("ab", "bcd")], "'b' twice"),
        ([by_job("ab", "c")], "leaves out 'd'"),
        ([by_job("abcd", "")], "is empty"),
    ],
)
def test_a_bad_edit_is_refused_by_its_index(loans, edits, words):
    with pytest.raises(InputError, match=words):
        loans(*edits)


@pytest.mark.parametrize(
    ("kind", "step", "third", "seventh", "unreadable"),
    [
        ("date", DAY, "1970-01-04", "1970-01-08", "1970-02-30"),
        ("time", HOUR, "03:00:00", "07:00:00", "25:00:00"),
        ("duration", 10 * HOUR, "30:00:00", "70:00:00", "a while"),
    ],
)
def test_a_date_or_time_is_cut_at_a_threshold_in_text(kind, step, third, seventh, unreadable):
    table = table_from({"at": [n * step for n in range(1, 11)]}, ["early"] * 7 + ["late"] * 3)
    table, recipe = replace(table, features=(Feature("at", kind),)), parse_recipe({"max_leaves": 1})
    leaf, split = train(table, recipe).pruned, {"op": "split", "node": 0, "feature": "at"}

    def outcome(*edits):
        steered = steer(leaf, parse_edits(list(edits)), table, recipe)
        root, first, _ = to_document(steered.tree)["nodes"]
        assert root["threshold"] == steered.edits[-1]["threshold"]
        return root["threshold"], first["counts"]

    assert outcome(split) == (seventh, [7, 0])
    assert outcome(split | {"threshold": third}) == (third, [3, 0])
    assert outcome(split, {"op": "retest", "node": 0, "threshold": third}) == (third, [3, 0])
    for threshold in (3, unreadable):
        with pytest.raises(InputError, match=r"edits\[0\]: 'at' needs a `threshold` that is"):
            outcome(split | {"threshold": threshold})


def test_a_class_set_by_hand_may_not_turn_the_answer_against_monotonic(loans):
    turned = [{"op": "set_class", "node": n, "class": c} for n, c in ((1, "bad"), (2, "good"))]
    assert loans(cut(0, 1), turned[0]).has_own_class[1]
    with pytest.raises(InputError, match=r"edits\[2\].*the answer would go from 'bad'"):
        loans(cut(0, 1), *turned)


def test_an_own_class_and_a_name_outlast_a_retest_and_another_decision(loans):
    own = {"op": "set_class", "node": 1, "class": "bad"}
    moved = {"op": "retest", "node": 0, "threshold": 2}
    tree = loans(cut(0, 1), own, {"op": "name", "node": 1, "text": "Low"}, moved)
    tree = tree.deciding_by({"class": "bad", "cutoff": 0.6})
    node = {"class": "bad", "counts": [7, 13], "own_class": True, "name": "Low", "edited": True}
    assert to_document(tree)["nodes"][1] == node


def test_growing_keeps_a_forced_split_and_its_budget():
    table, recipe = random_table(3, rows=400), parse_recipe({})
    forced = {"op": "split", "node": 0, "feature": table.features[0].name}
    start = train(table, replace(recipe, max_leaves=1)).pruned
    stump = steer(start, [forced], table, recipe).tree
    budget = stump.size()["leaves"] + 6
    tree = steer(stump, [{"op": "grow", "node": 0, "max_leaves": budget}], table, recipe).tree
    assert (tree.feature[0], tree.edited) == (0, {0})
    assert stump.size()["leaves"] < tree.size()["leaves"] <= budget
