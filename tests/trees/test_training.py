import threading
from collections import Counter

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.kernels.compiler import cache_folder
from graftwood.trees.monitor import Monitor, StoppedError
from graftwood.trees.options.recipe import parse_growth, parse_pruning, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import GrownTree, prune_again, train
from tests.support.machine import shared
from tests.trees.tables import random_table, table_from


def learn(table, growth=None, pruning=None, monitor=None):
    return train(table, parse_recipe({"growth": growth, "pruning": pruning}), monitor)


def test_vote_has_three_prunes_and_a_graft():
    data = shared("conformance/data/vote.data")
    learned = learn(training_table(read_upload(data, data.name, data.with_suffix(".names"))).table)
    decisions = learned.pruning_record()["decisions"]
    assert Counter(d["action"] for d in decisions) == {"prune": 3, "graft": 1, "keep": 5}
    assert (len(learned.grown), len(learned.pruned)) == (23, 7)
    [graft] = [d for d in decisions if d["action"] == "graft"]
    assert [round(graft[key], 2) for key in ("keep", "leaf", "graft")] == [4.23, 4.54, 4.30]
    assert learned.pruned.grafted[graft["pruned_node"]]
    [sixteen] = [d for d in decisions if d["cases"] == 16]
    assert (round(sixteen["keep"], 2), round(sixteen["leaf"], 2)) == (3.27, 2.51)


@pytest.mark.parametrize("seed", range(20))
def test_decisions_point_at_what_they_left(seed):
    learned = learn(random_table(seed, rows=300))
    tree, decisions = learned.pruned, learned.pruning_record()["decisions"]
    kept = [d for d in decisions if d["action"] == "keep" and d["pruned_node"] is not None]
    assert sorted(d["pruned_node"] for d in kept) == np.flatnonzero(~tree.is_leaf).tolist()
    for decision in kept:
        assert tree.features[tree.feature[decision["pruned_node"]]].name == decision["feature"]
        assert tree.weight[decision["pruned_node"]] == pytest.approx(decision["cases"])


@pytest.mark.parametrize("seed", range(10))
def test_a_stored_grown_tree_prunes_as_a_fresh_one(seed):
    table = random_table(seed)
    growth = parse_growth(
        {"subsets": seed % 2 == 0, "missing": "most_common" if seed > 6 else None}
    )
    stored = from_document(to_document(learn(table, growth.as_dict()).grown))
    recipe = parse_recipe({"growth": growth.as_dict(), "pruning": {"confidence": 0.05}})
    again = prune_again(GrownTree.from_stored(stored, table, recipe), recipe)
    fresh = learn(table, growth.as_dict(), {"confidence": 0.05})
    assert to_document(again.pruned) == to_document(fresh.pruned)


def test_a_tree_thousands_of_levels_deep():
    size = 5_200
    table = table_from({"x": list(range(size))}, ["ab"[row % 2] for row in range(size)])
    learned = learn(table, {"algorithm": "id3"}, {"method": "ebp", "confidence": 0.99})
    assert learned.pruned.size()["depth"] > 5_000
    predictor = Predictor(from_document(to_document(learned.pruned)))
    assert (predictor.predict(table.cells).labels == table.y).all()
    assert predictor.predict_row([np.nan]).values == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("pair", [(1e-9, 2e-9), (-1.7e308, 1.7e308), (1.0, np.nextafter(1, 2))])
@pytest.mark.parametrize("thresholds", ["observed", "midpoint"])
def test_extreme_values_still_split(pair, thresholds):
    table = table_from({"x": [pair[0]] * 5 + [pair[1]] * 5}, list("aaaaabbbbb"))
    assert pair[0] <= learn(table, {"thresholds": thresholds}).pruned.threshold[0] < pair[1]


@pytest.mark.parametrize(("labels", "words"), [("a", "one row"), ("aaaaa", "class 'a'")])
def test_one_row_or_one_class_gives_a_leaf_and_a_warning(labels, words):
    learned = learn(table_from({"x": list(range(len(labels)))}, list(labels)))
    assert len(learned.pruned) == 1
    assert words in learned.warnings[0]


def test_a_stop_reaches_a_running_kernel():
    rng, values = np.random.default_rng(0), tuple(map(str, range(3_000)))
    cells = rng.integers(len(values), size=(1, 60_000)).astype(float)
    labels = rng.integers(3, size=60_000, dtype=np.int32)
    table = Table(
        (Feature("c", "categorical", values),), cells, Classes("y", ("a", "b", "c")), labels
    )
    monitor = Monitor()
    threading.Timer(0.2, monitor.stop).start()
    with pytest.raises(StoppedError):
        learn(table, {"subsets": True, "criterion": "gain"}, monitor=monitor)  # minutes of work


def test_any_edit_moves_the_kernel_cache(tmp_path):
    (tmp_path / "called.py").write_text("x = 1")
    before = cache_folder.__wrapped__(tmp_path)
    (tmp_path / "called.py").write_text("x = 2")
    assert cache_folder.__wrapped__(tmp_path) != before


@pytest.mark.parametrize(
    ("growth", "pruning", "named"),
    [
        ({"min_case": 2}, {}, "Did you mean 'min_cases'"),
        ({"min_cases": 0}, {}, "growth.min_cases"),
        ({"min_cases": 1.5}, {}, "growth.min_cases"),
        ({"subsets": "yes"}, {}, "growth.subsets"),
        ({"criterion": "gini"}, {}, "growth.criterion"),
        ({"algorithm": "id3", "subsets": True}, {}, "growth.subsets"),
        ({}, {"confidence": 7}, "pruning.confidence"),
        ({}, {"confidence": float("nan")}, "pruning.confidence"),
        ({}, {"method": "pep", "confidence": 0.1}, "pruning.confidence belongs to the method ebp"),
        ({}, {"method": "cvp"}, "pruning.critical_value"),
    ],
)
def test_bad_options_are_refused_by_name(growth, pruning, named):
    with pytest.raises(InputError, match=named):
        parse_pruning(pruning, parse_growth(growth))
