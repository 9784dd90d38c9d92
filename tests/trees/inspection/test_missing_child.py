"""Explanations, differences, importance and traffic, where a test has a `missing_child`."""

import pytest

from graftwood.serving.answerer import FEWEST_ROWS, Answerer
from graftwood.serving.traffic import TrafficCounter, arrivals, departures
from graftwood.trees.conditions import ABOVE_ALL
from graftwood.trees.counting import feature_importance
from graftwood.trees.document.format import from_document
from graftwood.trees.inspection.difference import structural_changes


def tree_with(zero_one=(), **root):
    """It tests x, and then y where x is high. Missing values blend unless `root` routes them."""
    on_x = {"feature": "x", "test": "threshold", "threshold": 3, "children": [1, 2]}
    on_y = {"feature": "y", "test": "threshold", "threshold": 0, "children": [3, 4]}
    nodes = [
        {"class": "a", "counts": [80, 20], **on_x, **root},
        {"class": "a", "counts": [70, 0]},
        {"class": "b", "counts": [10, 20], **on_y},
        {"class": "a", "counts": [10, 0]},
        {"class": "b", "counts": [0, 20]},
    ]
    head = {"format": 2, "target": "t", "classes": ["a", "b"], "missing": "blend"}
    head |= {"estimate": {"confidence": 0.25, "bound": "c45"}, "zero_one": list(zero_one)}
    features = [{"name": name, "type": "numeric"} for name in "xy"]
    return from_document(head | {"features": features, "nodes": nodes})


def first_step(tree, x):
    [answer], _ = Answerer(tree).answer([{"x": x, "y": 1}], explain=True)
    return answer["explain"]["path"][0]


def test_an_explanation_says_which_branch_a_missing_value_goes_with():
    tree = tree_with(missing_child=1)
    assert first_step(tree, None)["text"] == "x is missing, which goes with x > 3"
    step = first_step(tree, 5)
    assert (step["text"], step["threshold"], step["or_missing"]) == ("x > 3 or missing", 3, True)


@pytest.mark.parametrize(("x", "word"), [(1e300, "known"), (None, "missing")])
def test_a_step_of_known_against_missing_has_no_threshold(x, word):
    step = first_step(tree_with(missing_child=1, threshold=ABOVE_ALL["numeric"]), x)
    assert (step["text"], step["operator"]) == (f"x is {word}", f"is_{word}")
    assert "threshold" not in step


@pytest.mark.parametrize(
    ("root", "test"), [({}, "x ≤ 3"), ({"missing_child": 0}, "x ≤ 3; missing goes with x ≤ 3")]
)
def test_another_missing_child_is_a_change(root, test):
    after = tree_with(missing_child=1)
    [change] = structural_changes(tree_with(**root), after)["changes"]
    assert (change["change"], change["from"]["test"]) == ("test_changed", test)
    assert change["to"]["test"] == "x ≤ 3; missing goes with x > 3"
    assert structural_changes(after, after)["changed"] == 0


def test_a_change_words_a_zero_one_column_as_the_picture_does():
    before, after = tree_with(["x"], threshold=0), tree_with(["x"], threshold=0, missing_child=1)
    [change] = structural_changes(before, after)["changes"]
    assert change["to"]["test"] == "x = 0; missing goes with x = 1"
    after = tree_with(["x"], threshold=0)
    after.label[1] = 1
    assert structural_changes(before, after)["changes"][0]["path"] == ["x = 0"]


def test_cases_that_stop_at_a_test_add_nothing_to_its_importance():
    with_stopped, without = map(feature_importance, (tree_with(counts=[130, 70]), tree_with()))
    assert [row["importance"] for row in with_stopped] == [row["importance"] for row in without]


@pytest.mark.parametrize("rows", [1, FEWEST_ROWS])
def test_traffic_follows_a_routed_gap_to_the_test_that_blends(rows):
    tree = tree_with(missing_child=1)
    counter = TrafficCounter("model", "version", tree, set())
    for _ in range(40):
        Answerer(tree, counter).answer([{"x": None, "y": None}] * rows)
    counts = counter.take()
    assert counts["ends"] == {"2": 40 * rows}
    assert counts["missing"] == {"x": 40 * rows, "y": 40 * rows}
    shifted = departures(tree, arrivals(tree, counts["ends"]))
    assert {each["node"]: each["share"] for each in shifted} == {1: 0, 2: 1}
