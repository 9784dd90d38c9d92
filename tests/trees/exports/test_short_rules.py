"""A class's short rules answer as the tree does, on every row that they do not leave to it."""

import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from graftwood.errors import InputError
from graftwood.trees.exports.formats import export
from graftwood.trees.exports.short_rules import RuleSet
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import UNSEEN
from graftwood.trees.targets.numbers.target import Number
from graftwood.trees.training import train
from tests.trees.tables import random_table, table_from

OPTIONS = [
    {},
    {"growth": {"subsets": True, "missing": "most_common"}},
    {"growth": {"algorithm": "cart", "max_depth": 5}, "pruning": {"method": "none"}},
    {"growth": {"algorithm": "compact", "min_rows": 3, "guided": False}},
    {"growth": {"algorithm": "id3", "max_depth": 3}, "decision": {"class": "k0", "cutoff": 0.2}},
]
TERM = re.compile(r'"(\w+)" (<=|>|=|NOT IN|IN|IS) ("\w+"|\[.*?\]|[-\w.+]+)')


def every_kind_of_row(tree, most=20_000):
    """Each side of every threshold, every value, an unseen one and a gap, in all combinations."""
    choices = []
    for at, feature in enumerate(tree.features):
        cuts = np.unique(tree.threshold[(tree.feature == at) & (tree.threshold < 1e300)])
        known = [*range(len(feature.values)), UNSEEN] if feature.values else [*cuts, 1e9]
        choices.append([*known, np.nan])
    if np.prod([len(each) for each in choices]) <= most:
        return np.array(list(itertools.product(*choices)), float).T.copy()
    rng = np.random.default_rng(0)
    return np.array([rng.choice(each, most) for each in choices], float)


def meets(tree, cells, name, sign, given):
    at = [feature.name for feature in tree.features].index(name)
    column, values = cells[at], tree.features[at].values
    if sign == "IS":
        return np.isnan(column) == (given == "MISSING")
    given = json.loads(given)
    if sign in ("<=", ">"):
        return column <= given if sign == "<=" else column > given
    listed = np.isin(column, [values.index(each) for each in ([given] if sign == "=" else given)])
    return ~listed & ~np.isnan(column) if sign == "NOT IN" else listed


def run_text(text, tree, cells):
    """What the first line that holds says, for each row."""
    answers = np.full(cells.shape[1], None, object)
    for line in reversed([x for x in text.splitlines() if x and not x.startswith("#")]):
        tests, answer = re.fullmatch(r"(?:IF (.*) THEN|OTHERWISE) (.*?)(?:  #.*)?", line).groups()
        holds = np.ones(cells.shape[1], bool)
        for either, name, only in re.findall(
            r'\((.*?) OR "(\w+)" IS MISSING\)|([^()]+)', tests or ""
        ):
            part = np.all(
                [holds, *(meets(tree, cells, *x) for x in TERM.findall(either or only))], 0
            )
            holds &= part | meets(tree, cells, name, "IS", "MISSING") if either else part
        answers[holds] = answer
    return answers


@pytest.mark.parametrize("seed", range(40))
def test_the_text_equals_the_tree_on_every_row_that_it_does_not_leave_to_it(seed):
    table = random_table(seed, rows=60 + 10 * seed, most_values=5)
    tree = train(table, parse_recipe(OPTIONS[seed % len(OPTIONS)])).pruned
    cells, missing = every_kind_of_row(tree), [None, "stop", "most_common"][seed % 3]
    due = Predictor(tree).predict(cells, missing)
    ends_at_a_leaf = (due.nodes >= 0) & tree.is_leaf[due.nodes]
    for label, name in enumerate(tree.target.classes):
        options = {"class": name} | ({"missing": missing} if missing else {})
        answers = run_text(export(tree, "rules", **options).decode(), tree, cells)
        is_left = answers == "tree"
        assert ((answers == f'"{name}"') == (due.labels == label))[~is_left].all()
        assert None not in answers
        assert not (is_left & ends_at_a_leaf & ~np.isnan(cells).any(axis=0)).any()


@pytest.mark.parametrize("seed", range(12))
def test_no_condition_and_no_rule_can_be_dropped(seed):
    table = random_table(seed, rows=120, most_values=4)
    table = replace(table, features=table.features[:3], cells=table.cells[:3])
    tree = train(table, parse_recipe(OPTIONS[2 + seed % 2])).pruned
    cells, cover = every_kind_of_row(tree, 10**6), RuleSet.of(tree, "k0").cover
    ends = Predictor(tree).predict(cells, "stop").nodes
    wanted, other = (tree.is_leaf[ends] & ((tree.label[ends] == 0) == is_) for is_ in (True, False))
    held = np.array(list(cover.space.rows_in(cover.rules, cells)))
    for rule, rows in zip(cover.rules, held, strict=True):
        assert (rows & wanted & (held.sum(axis=0) == 1)).any()
        shorter = [{at: bits for at, bits in rule.items() if at != gone} for gone in rule]
        assert all((each & other).any() for each in cover.space.rows_in(shorter, cells))


@pytest.fixture(scope="module")
def loans():
    """A loan is bad if debt is over 5, or if it is late: two rules, which the tree must nest."""
    rows = list(itertools.product(range(10), "yn")) * 3
    debt, late = map(list, zip(*rows, strict=True))
    labels = ["bad" if amount > 5 or is_late == "y" else "good" for amount, is_late in rows]
    table = table_from({"debt": debt, "late": late}, labels)
    return train(table, parse_recipe({})).pruned, table


def test_each_rule_has_its_coverage_and_what_it_adds(loans):
    tree, table = loans
    record = RuleSet.of(tree, "bad", table, table.take(np.arange(10))).record
    first, second = record["rules"]
    assert (first["conditions"], second["conditions"]) == (["late = y"], ["debt > 5"])
    assert second["training"] == {
        **{"cases": 24, "share": 0.4, "rate": 1},
        **{"added": 12, "added_share": 0.2, "added_rate": 1},
    }
    assert (first["held_out"]["cases"], second["held_out"]["rate"]) == (5, None)
    assert (record["training"]["covered"], record["training"]["captured"]) == (42, 1)
    assert record["otherwise"] == "good"


def test_an_unknown_class_and_a_numeric_tree_are_refused(loans):
    tree, table = loans
    with pytest.raises(InputError, match="not a class"):
        RuleSet.of(tree, "fair")
    amounts = replace(table, target=Number("y"), y=table.cells[0])
    numeric = train(amounts, parse_recipe({"task": "regression"})).pruned
    with pytest.raises(InputError, match="the task is regression"):
        RuleSet.of(numeric, "bad")
