import subprocess
from xml.etree import ElementTree

import pytest

from graftwood.errors import InputError
from graftwood.trees.exports.common import label
from graftwood.trees.exports.formats import export
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train
from tests.support.machine import program, shared
from tests.trees.exports.subjects import ODD, chain, subject
from tests.trees.tables import table_from


def test_the_listing_of_the_vote_tree():
    shared("conformance")
    assert export(subject("vote-default").tree, "text").decode().splitlines() == [
        "physician fee freeze = n: democrat (168.0/1.0)",
        "physician fee freeze = y: republican (123.0/11.0)",
        "physician fee freeze = u:",
        "|   mx missile = n: democrat (3.0)",
        "|   mx missile = y: democrat (4.0/1.0)",
        "|   mx missile = u: republican (2.0)",
    ]


def test_a_listing_has_a_line_for_each_branch_whatever_the_names():
    tree = subject("odd-names").tree
    assert len(export(tree, "text").decode().splitlines()) == len(tree) - 1


def test_a_rule_merges_its_tests_of_one_feature():
    rules = export(chain(5), "rules").decode()
    assert 'IF "x" > 2 AND "x" <= 3 THEN "1"  # node 7: 1 case, 0 errors\n' in rules
    assert rules.endswith('OTHERWISE "0"  # node 0: 2 cases, 1 error\n')


def test_graphviz_draws_every_node_with_its_name_as_text():
    tree = subject("odd-names").tree
    drawn = subprocess.check_output([program("dot"), "-Tsvg"], input=export(tree, "dot"))
    picture = ElementTree.fromstring(drawn)
    assert len(picture.findall(".//{*}g[@class='node']")) == len(tree)
    assert {text.text for text in picture.findall(".//{*}text")} >= set(map(label, ODD))


@pytest.mark.parametrize("form", ["sql", "pmml"])
def test_a_character_that_the_format_cannot_hold_is_refused(form):
    tree = train(table_from({"x": [1, 2]}, ["a\0", "b"]), parse_recipe({})).pruned
    with pytest.raises(InputError, match="control character"):
        export(tree, form)
