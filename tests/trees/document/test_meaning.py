"""A document that someone has changed by hand means what it says."""

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.schemas import load
from graftwood.trees.document.format import to_document
from graftwood.trees.document.records import TreeJson
from graftwood.trees.document.validate import import_warnings, read_untrusted
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.training import train
from tests.trees.exports.consumers import run_python
from tests.trees.tables import random_table


def document(classes="aaa", **more):
    """The root and its two leaves have the class b in 30%, 20% and 40% of their cases."""
    test = {"feature": "x", "test": "threshold", "threshold": 1, "children": [1, 2]}
    nodes = [{"counts": [14, 6], **test}, {"counts": [8, 2]}, {"counts": [6, 4]}]
    return {
        "format": 1,
        "target": "y",
        "classes": ["a", "b"],
        "missing": "blend",
        "estimate": {"confidence": 0.25, "bound": "c45"},
        "features": [{"name": "x", "type": "numeric"}],
        "nodes": [node | {"class": name} for node, name in zip(nodes, classes, strict=True)],
        **more,
    }


def answers(tree):
    """For a low, a high and a missing x, alike from the kernel, one row and the export."""
    predictor, cells = Predictor(tree), np.array([[0, 2, np.nan]])
    classes = [tree.target.classes[label] for label in predictor.predict(cells).labels]
    assert [tree.target.classes[label] for label in predictor.predict_each(cells).labels] == classes
    assert run_python(tree, [{"x": 0}, {"x": 2}, {}]) == classes
    return "".join(classes)


@pytest.mark.parametrize(
    ("classes", "decision", "due", "warning"),
    [
        ("aaa", {"class": "b", "cutoff": 0.25}, "abb", "changed the class of nodes 0, 2"),
        ("aaa", {"costs": {"b": 2}}, "aba", "changed the class of node 2"),
        ("bab", {"class": "b", "cutoff": 0.5}, "aaa", "changed the class of nodes 0, 2"),
        ("abb", None, "bbb", "nodes 1, 2 does not follow from the counts"),
        ("aba", {"class": "b", "cutoff": 0.9}, "baa", "node 1 does not follow from the `decision`"),
    ],
)
def test_a_decision_is_applied_and_a_leafs_own_class_is_kept(classes, decision, due, warning):
    given = document(classes, decision=decision)
    tree = read_untrusted(given)
    assert answers(tree) == due
    assert warning in "".join(import_warnings(given, tree))
    assert Predictor(tree).predict_row([np.nan]).values == pytest.approx((0.7, 0.3))
    assert answers(read_untrusted(to_document(tree))) == due


def test_a_marked_class_stands_against_the_decision():
    given = document(decision={"class": "b", "cutoff": 0.1})
    given["nodes"][2]["own_class"] = True
    written = to_document(read_untrusted(given))
    assert (written["format"], [node["class"] for node in written["nodes"]]) == (2, [*"bba"])


def test_the_format_is_the_lowest_that_holds_the_tree():
    reading = {"missing": ["-999"], "separator": ";", "features": {"x": {"decimal": ","}}}
    written = to_document(read_untrusted(document(reading=reading)))
    assert (written["format"], written["reading"]) == (2, reading)
    assert to_document(read_untrusted(document(format=2)))["format"] == 1


@pytest.mark.parametrize(
    ("reading", "place"),
    [
        ([], "reading must"),
        ({"mising": []}, "no option 'mising'"),
        ({"missing": [-999]}, "reading.missing"),
        ({"separator": ";;"}, "reading.separator"),
        ({"features": {"z": {}}}, "one of the features"),
        ({"features": {"x": {"decimal": "]"}}}, r"\['x'\].decimal"),
        ({"features": {"x": {"date_order": "day_first"}}}, "no key 'date_order'"),
    ],
)
def test_a_bad_reading_is_refused_by_its_place(reading, place):
    with pytest.raises(InputError, match=place):
        read_untrusted(document(reading=reading))


@pytest.mark.parametrize("growth", [{"missing": "most_common"}, {"algorithm": "compact"}])
def test_a_written_document_is_what_its_record_declares(growth):
    recipe = parse_recipe({"growth": growth, "class_weights": "balanced"})
    written = to_document(train(random_table(1, rows=400), recipe).pruned)
    assert len(written["nodes"]) > 1
    assert load(TreeJson, written) == written


@pytest.mark.parametrize(
    ("change", "code", "place"),
    [
        ({"format": 0}, "invalid_tree", "format"),
        ({"format": 99, "classes": 1}, "newer_format", "format 99"),
        ({"classes": []}, "invalid_tree", "classes"),
        ({"classes": ["a", "a"]}, "invalid_tree", "classes"),
        ({"classes": ["c", "b"]}, "invalid_option", r"nodes\[0\].class"),
        ({"estimate": None}, "invalid_tree", "estimate"),
        ({"estimate": {"confidence": 1, "bound": "c45"}}, "invalid_option", "estimate.confidence"),
        ({"class_weights": {"a": 1}}, "invalid_option", r"class_weights\['b'\]"),
        ({"class_weights": {"a": 1, "b": 0}}, "invalid_option", r"class_weights\['b'\]"),
        ({"features": [{"name": "y", "type": "numeric"}]}, "invalid_tree", r"features\[0\].name"),
        ({"features": [{"name": "x", "type": "real"}]}, "invalid_tree", r"features\[0\].type"),
    ],
)
def test_a_bad_head_is_refused_by_its_place(change, code, place):
    with pytest.raises(InputError, match=place) as refusal:
        read_untrusted(document() | change)
    assert refusal.value.code == code


def test_unknown_keys_are_dropped_and_any_text_may_be_a_name():
    features = [{"name": "x", "type": "numeric", "note": 1}, {"name": "\0", "type": "date"}]
    written = to_document(read_untrusted(document(features=features, note=None)))
    assert "note" not in written
    assert written["features"] == [{"name": "x", "type": "numeric"}, features[1]]
