"""A tree beside an additive model and a booster, and the intervals of their differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from graftwood.trees.evaluation import yardsticks
from graftwood.trees.evaluation.metrics import GradedCases
from graftwood.trees.evaluation.proof import evaluate
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train

TARGET = Classes("y", ("no", "yes"))


def table_of(seed, rule, rows=800):
    cells = np.random.default_rng(seed).normal(size=(4, rows))
    features = tuple(Feature(f"x{at}", "numeric") for at in range(4))
    return Table(features, cells, TARGET, rule(cells).astype(np.int32))


def compared(rule, **options):
    training, test = table_of(0, rule), table_of(1, rule)
    tree = train(training, parse_recipe(options)).pruned
    return yardsticks.on_test(tree, training, test, 0, Monitor()), evaluate(tree, test)


def test_a_small_tree_gives_up_much_on_a_sum_of_features():
    found, report = compared(lambda cells: cells.sum(axis=0) > 0, max_leaves=3)
    assert found["tree"] == pytest.approx({key: report[key] for key in found["tree"]})
    for each in (found["additive"], found["boosting"]):
        gap = each["differences"]["auc"]
        assert gap["difference"] == pytest.approx(each["auc"] - report["auc"])
        assert 0.1 < gap["interval"][0] < gap["difference"] < gap["interval"][1]
        assert "cost" not in each["differences"]


def test_only_the_booster_finds_an_interaction():
    found, _ = compared(lambda cells: (cells[0] > 0.2) ^ (cells[1] > 0.2))
    assert found["additive"]["auc"] < 0.7 < 0.98 < found["boosting"]["auc"]


def test_the_yardsticks_answer_by_the_trees_cutoff():
    found, report = compared(lambda cells: cells[0] > 0, decision={"class": "yes", "cutoff": 0})
    assert found["boosting"]["accuracy"] == pytest.approx(report["accuracy"]) != 1


def test_by_folds_the_tree_has_its_cross_validated_figures():
    table, recipe = table_of(0, lambda cells: cells.sum(axis=0) > 0, 300), parse_recipe({})
    found = yardsticks.on_folds(lambda rest, _: train(rest, recipe).pruned, table, 3, 0, Monitor())
    report = cross_validate(table, recipe, 3)
    assert found["tree"] == pytest.approx({key: report[key] for key in found["tree"]})


def answers(rows):
    random = np.random.default_rng(0)
    actual = random.integers(0, 2, rows)
    answered = {
        name: actual ^ (random.random(rows) < wrong)
        for name, wrong in (("tree", 0.4), ("additive", 0.3), ("boosting", 0.1))
    }
    return {
        name: GradedCases(TARGET, actual, each, np.eye(2)[each], np.ones(rows))
        for name, each in answered.items()
    }


def interval(graded):
    found = yardsticks._compare(graded, 0, Monitor())
    return found["boosting"]["differences"]["error_rate"]["interval"]


def test_on_few_rows_the_interval_is_that_of_a_paired_t_test():
    graded = answers(40)
    wrong = [1.0 * (graded[name].answered != graded[name].actual) for name in ("boosting", "tree")]
    wanted = ttest_rel(*wrong).confidence_interval()
    assert interval(graded) == pytest.approx(list(wanted))


def test_a_customers_repeated_rows_do_not_narrow_the_interval():
    graded, units = answers(200), np.repeat(np.arange(200), 9)
    repeated = {name: replace(each.take(units), group_ids=units) for name, each in graded.items()}
    assert interval(repeated) == pytest.approx(interval(graded))


def test_one_test_row_gives_no_interval_and_a_new_class_is_an_error():
    training = table_of(0, lambda cells: cells[0] > 0, 200)
    target = replace(TARGET, classes=("no", "yes", "new"))
    test = replace(training.take(np.array([0])), target=target, y=np.array([2], np.int32))
    found = yardsticks.on_test(
        train(training, parse_recipe({})).pruned, training, test, 0, Monitor()
    )
    assert found["boosting"]["error_rate"] == 1
    assert found["boosting"]["differences"]["error_rate"] == {"difference": 0, "interval": None}
