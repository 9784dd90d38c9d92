import numpy as np
import pytest

from graftwood.trees.targets.classes.target import Classes

TWO = Classes("y", ("bad", "good"))


@pytest.mark.parametrize(
    ("costs", "name", "share"),
    [
        ({"bad": 4}, "bad", 20),
        ({"good": {"bad": 7}}, "good", 12.5),
        ({"bad": {"good": 10, "bad": 1}}, "bad", 10),
    ],
)
def test_costs_of_two_classes_are_told_as_the_cutoff_that_they_amount_to(costs, name, share):
    target = TWO.deciding_by({"costs": costs})
    assert f"the answer is {name} when its share is above {share}%, since" in target.rule_caption()
    label, shares = TWO.classes.index(name), np.array([share - 0.01, share + 0.01]) / 100
    values = np.column_stack([shares, 1 - shares] if label == 0 else [1 - shares, shares])
    assert target.choose(values).tolist() == [1 - label, label]


def test_class_weights_are_told_without_their_fractions():
    target = Classes("y", TWO.classes, weights=np.array([9.53288, 0.527677])).deciding_by(None)
    assert (
        target.rule_caption() == "Class weights: the answer is bad when its share is above 5.25%."
    )


def test_other_costs_are_listed():
    three = Classes("y", ("a", "b", "c")).deciding_by({"costs": {"a": 4}})
    for target in (three, TWO.deciding_by({"costs": {"bad": 0}})):
        assert "the class with the least expected cost" in target.rule_caption()
