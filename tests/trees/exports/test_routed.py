"""What the exports say of tests that have a `missing_child`."""

from dataclasses import replace

import pytest

from graftwood.trees.conditions import condition_of
from graftwood.trees.exports.formats import export
from tests.trees.exports import consumers
from tests.trees.exports.subjects import NAMES, VersionPage, subject


def header(tree, **options):
    return export(tree, "sql", **options).decode()[:500].replace("\n--", "")


def test_the_subjects_route_gaps_and_part_them_from_known_values_in_every_type():
    assert all(subject(name).tree.takes_missing.any() for name in NAMES if "compact" in name)
    tree = subject("compact-gaps").tree
    branches = [condition_of(tree, node) for node in range(1, len(tree))]
    assert {each.feature for each in branches if each.is_no_value} == set(tree.features)


@pytest.mark.parametrize("form", ["text", "rules", "svg", "dot", "sql", "python", "pmml"])
def test_known_against_missing_shows_no_threshold(form):
    text = export(subject("compact-gaps").tree, form).decode().rpartition("NODES = [")[2]
    for absurd in ("e+308", "179769", "9999-", "253402", "24:00", "999999999", "86400000.0"):
        assert absurd not in text


def test_rules_name_missing_values_and_have_no_fallback_that_cannot_hold():
    rules = export(subject("compact-gaps").tree, "rules").decode()
    assert '"date" IS KNOWN' in rules
    assert '"date" IS MISSING THEN "gappy"' in rules
    assert len(rules.partition("# Fallbacks\n")[2].splitlines()) == 1  # for an unseen `kind`


@pytest.mark.parametrize("run", [consumers.run_pmml, consumers.run_onnx, consumers.run_sqlite])
def test_empty_text_and_a_question_mark_are_routed_as_missing(run):
    tree = subject("compact-tokens").tree
    rows = [{"size": 1.0, "kind": kind} for kind in ("", "?")]
    assert run(tree, rows) == VersionPage(tree, rows).classes() == ["c", "c"]


@pytest.mark.parametrize("rule", ["stop", "blend", "most_common"])
def test_no_rule_applies_where_every_test_routes(rule):
    tree = replace(subject("compact-gaps").tree, missing=rule)
    assert b"RECURSIVE" not in export(tree, "sql")
    assert "takes the branch that its test names for it. A value with no branch" in header(tree)


def test_a_tree_that_routes_in_part_says_what_its_other_tests_do():
    tree = subject("routed-in-part").tree
    assert "At a test that names none it blends" in header(tree)
    assert "At a test that names none it gets the class" in header(tree, missing="stop")
