import json
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from graftwood.errors import InputError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.conditions import Condition, condition_of
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.exports.common import plain
from graftwood.trees.exports.formats import export
from graftwood.trees.exports.pictures import colour
from graftwood.trees.inspection.explanation import branch
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature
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
    assert rules.endswith('IF "x" IS MISSING THEN blended  # node 0: 2 cases, 1 error\n')
    rules = export(chain(5), "rules", missing="stop").decode()
    assert rules.endswith('OTHERWISE "0"  # node 0: 2 cases, 1 error\n')


def test_graphviz_draws_every_node_with_its_name_as_text():
    tree = subject("odd-names").tree
    drawn = subprocess.check_output([program("dot"), "-Tsvg"], input=export(tree, "dot"))
    picture = ElementTree.fromstring(drawn)
    assert len(picture.findall(".//{*}g[@class='node']")) == len(tree)
    shown = " ".join(text.text for text in picture.findall(".//{*}text"))
    assert all(plain(name) in shown for name in ODD)


def picture_of(tree, form):
    """The picture as SVG, and all its words."""
    drawn = export(tree, form)
    if form == "dot":
        drawn = subprocess.check_output([program("dot"), "-Tsvg"], input=drawn)
    texts = ElementTree.fromstring(drawn).findall(".//{*}text")
    return drawn.decode(), " ".join(text.text for text in texts)


def trained_on(file, **recipe):
    return train(training_table(read_upload(file, file.name)).table, parse_recipe(recipe)).pruned


@pytest.mark.parametrize("form", ["svg", "dot"])
def test_a_picture_has_every_branch_whole_and_every_node_number(form):
    tree = trained_on(Path(__file__).parents[2] / "faults/long-labels.csv")
    _, words = picture_of(tree, form)
    assert len(tree) > 3
    for node in range(1, len(tree)):
        assert str(condition_of(tree, node)) in words
        assert f"node {node} " in f"{words} "


@pytest.mark.parametrize("form", ["svg", "dot"])
def test_a_picture_has_a_whole_legend_its_rates_and_its_cutoff(form):
    classes = [f"kind {letter}" for letter in "abcdefghijklmnopqrs"]
    table = table_from({"x": [1] * 20}, [*classes, "kind a"])
    tree = train(table, parse_recipe({"decision": {"class": "kind b", "cutoff": 0.3}})).pruned
    drawn, words = picture_of(tree, form)
    assert all(name in words for name in classes)
    assert len({colour(label) for label in range(19) if colour(label) in drawn}) == 19
    assert "10.0% of 20 cases 5.0% are kind b" in words
    assert "the answer is kind b when its share is 30% or more" in words


def test_a_picture_says_what_mistakes_cost():
    recipe = parse_recipe({"decision": {"costs": {"a": 5, "b": {"a": 2}}}})
    _, words = picture_of(train(table_from({"x": [1, 2]}, ["a", "b"]), recipe).pruned, "svg")
    assert "missing a costs 5; answering a for b costs 2; any other mistake costs 1" in words


@pytest.mark.parametrize(
    ("high", "labels"), [(1, ["paid = 0", "paid = 1"]), (2, ["paid ≤ 0", "paid > 0"])]
)
def test_a_zero_one_column_reads_as_equal_from_its_document_alone(tmp_path, high, labels):
    (file := tmp_path / "paid.csv").write_text("paid,y\n" + f"0,a\n1,b\n{high},b\n" * 9 + ",b\n")
    document = json.loads(export(trained_on(file), "json"))
    assert document["format"] == 1
    tree = read_untrusted(document)
    assert [condition_of(tree, node).label() for node in (1, 2)] == labels
    assert labels[0] in picture_of(tree, "svg")[1]
    assert branch(tree, 1)["text"] == "paid <= 0"
    with pytest.raises(InputError, match="zero_one must be"):
        read_untrusted(document | {"zero_one": ["y"]})


def test_a_label_counts_the_values_that_it_does_not_list():
    values = tuple(map(str, range(2000)))
    label = Condition(Feature("zip", "categorical", values), values=values).label()
    assert label.endswith("48, 49, and 1,950 more}")


@pytest.mark.parametrize("form", ["sql", "pmml"])
def test_a_character_that_the_format_cannot_hold_is_refused(form):
    tree = train(table_from({"x": [1, 2]}, ["a\0", "b"]), parse_recipe({})).pruned
    with pytest.raises(InputError, match="control character"):
        export(tree, form)


@pytest.mark.parametrize("form", ["text", "rules", "svg", "dot"])
def test_a_segments_name_is_shown_and_stays_text(form):
    tree = chain(3)
    named = replace(tree, names={0: "Everyone", len(tree) - 1: 'Thin\nfile <"b">'})
    written = export(named, form).decode()
    assert "Everyone" in written
    assert "Thin" in written
    assert "Thin\nfile" not in written
    assert '<"b">' not in written
