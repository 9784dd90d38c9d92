from graftwood.serving.traffic import arrivals, departures
from tests.trees.inspection.test_missing_child import tree_with


def shares(ends, fell_back):
    tree = tree_with()
    found = departures(tree, arrivals(tree, ends), fell_back)
    return {each["node"]: each["share"] for each in found if each["node"] <= 2}


def test_rows_that_fell_back_count_among_the_rows_of_their_test():
    assert shares({"0": 500, "1": 340, "4": 160}, {0: 500}) == {1: 0.34, 2: 0.16}


def test_blended_rows_show_no_shift():
    assert shares({"0": 500, "1": 350, "4": 150}, {}) == {}


def test_part_of_a_row_that_was_blended_above_does_not_count():
    tree = tree_with()
    assert departures(tree, arrivals(tree, {"0": 500, "1": 70, "3": 10, "4": 20}), {2: 500}) == []
