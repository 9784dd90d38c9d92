"""SQL on columns of their natural types, and with each rule for missing values."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import psycopg
import pytest

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.trees.exports.formats import export
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.reading.record import Reading
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes, with_target
from graftwood.trees.training import train
from tests.support.machine import shared
from tests.trees.exports import consumers
from tests.trees.exports.subjects import VersionPage, bush, chain, grown, subject

WORDS = Reading(missing=("gone", "-999"), styles=("missing_words",))


@pytest.fixture(scope="module", params=["sqlite", "postgresql", "duckdb"])
def run(request, postgres_server):
    if request.param != "postgresql":
        yield getattr(consumers, f"run_{request.param}")
        return
    with postgres_server.connect() as connection:
        yield partial(consumers.run_postgresql, connection)


def category(*values, missing=()):
    return Feature("x", "categorical", values, Reading(missing=missing))


def tree_on(feature):
    """The first value, or a number up to 0.1, is `low`, the second `high`, and a gap stops at
    `none`: no leaf that a misread cell could reach has that class."""
    values = [0.0, 1.0] if feature.type == "categorical" else [0.1, 1.0]
    labels = np.repeat([0, 1], [6, 4]).astype(np.int32)
    table = Table(
        (feature,), np.repeat(values, [6, 4])[None], Classes("y", ("low", "high", "none")), labels
    )
    tree = train(table, parse_recipe({})).pruned
    return replace(tree, label=np.array([2, *tree.label[1:]], np.int32))


@pytest.mark.parametrize(
    ("feature", "type", "low", "high", "neither"),
    [
        (category("false", "true"), "boolean", [False], [True], []),
        (category("FALSE", "TRUE"), "boolean", [False], [True], []),
        (category("1", "20"), "real", [1.0], [20.0], [3.0, 1.5]),
        (category("1.0", "20.0"), "integer", [1], [20], [3]),
        (category("0.1", "20"), "numeric(10, 2)", [0.1], [20], [2]),
        (category("0.1", "1000000"), "real", [0.1], [1e6], [float("nan")]),
        (category("9007199254740993", "7"), "bigint", [2**53 + 1], [7], [2**53]),
        (category("7", "007"), "text", ["7", "7.0"], ["007"], ["07", "7 up"]),
        (category("NA", "b", missing=("-9",)), "text", ["NA", " na\t"], ["B"], ["", "?", "-9.0"]),
        (Feature("x", "numeric"), "real", [0.1, -3], [1.0], [float("nan")]),
        (Feature("x", "numeric"), "text", ["0", " .1"], ["1e3"], ["NA", "", " n/a ", "?"]),
        (Feature("x", "numeric", (), WORDS), "text", ["-1"], ["2"], ["gone", "-999.0", "TBD"]),
        (Feature("x", "numeric", (), Reading(unreadable="missing")), "text", [], ["2"], ["lots"]),
    ],
)
def test_a_column_is_read_as_the_service_reads_it(run, feature, type, low, high, neither):
    tree, rows = tree_on(feature), [{"x": x} for x in (*low, *high, *neither, None)]
    asked, types = VersionPage(tree, rows), {"x": type}
    expected = ["low"] * len(low) + ["high"] * len(high) + ["none"] * (len(neither) + 1)
    assert run(tree, rows, types, missing="stop") == asked.classes("stop") == expected
    # Only a blend tells a missing value from one with no branch.
    assert run(tree, rows, types) == asked.classes()


@pytest.mark.parametrize(
    "feature", [category("No", "Yes"), category("0", "1"), Feature("x", "numeric")]
)
def test_a_boolean_column_stands_for_the_pair_that_it_was_imported_from(run, feature):
    assert run(tree_on(feature), [{"x": False}, {"x": True}], {"x": "boolean"}) == ["low", "high"]


def test_text_that_is_no_number_is_an_error_and_never_zero(run):
    with pytest.raises((sqlite3.Error, psycopg.Error, duckdb.Error), match=r"number in x: [$]12"):
        run(tree_on(Feature("x", "numeric")), [{"x": "$12"}], {"x": "text"})


@pytest.mark.parametrize("name", ["subsets", "cutoff", "costs", "odd-names", "one-leaf"])
def test_a_blend_gives_the_services_class_and_probabilities(run, name):
    asked = subject(name)
    asked.check(run(*asked, outputs="probabilities"))


def test_a_class_set_by_hand_counts_wholly_in_a_blend(run):
    tree = tree_on(Feature("x", "numeric"))
    tree = replace(tree, label=np.array([0, 2, 1], np.int32))
    rows = [{"x": None}]
    assert run(tree, rows, missing="blend") == VersionPage(tree, rows).classes() == ["none"]


def test_a_missing_value_may_take_the_commonest_branch(run):
    asked = subject("cart")
    assert run(*asked, missing="most_common") == asked.classes() != asked.classes("stop")


@pytest.mark.parametrize("tree", [chain(1200), bush(11)], ids=["deep", "wide"])
def test_a_large_tree_blends(run, tree):
    asked = VersionPage(tree, [{"x": None}, {"x": 49.0}])
    asked.check(run(*asked, outputs="probabilities"))


def test_more_classes_blend_than_a_function_takes_arguments(run):
    labels = np.repeat(np.arange(130, dtype=np.int32), [3] * 129 + [4])
    table = Table(
        (Feature("x", "numeric"),),
        labels[None] * 1.0,
        Classes("y", tuple(map(str, range(130)))),
        labels,
    )
    tree = train(table, parse_recipe({})).pruned
    assert run(tree, [{"x": None}, {"x": 7.0}]) == ["129", "7"]


def test_on_hmeq_the_default_query_gives_the_services_answers(run):
    path = shared("data/business/hmeq.csv.gz")
    asked = grown(training_table(read_upload(path, path.name), "BAD").table, {})
    asked.check(run(*asked, outputs="probabilities"))
    assert np.not_equal(asked.classes(), asked.classes("stop")).sum() > 100


def added_columns(tree, columns, **options):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({columns})")
        result = database.execute(export(tree, "sql", **options).decode())
        return [column[0] for column in result.description][columns.count(",") + 1 :]


def test_the_answer_has_a_name_of_its_own():
    path = Path(__file__).parents[2] / "faults/sql-prediction-column.csv"
    tree = train(training_table(read_upload(path, path.name)).table, parse_recipe({})).pruned
    assert added_columns(tree, "prediction, plan") == ["predicted_prediction"]
    tree = with_target(tree_on(Feature("PREDICTION", "numeric")), classes=("a", "A", "b" * 70))
    assert added_columns(tree, "PREDICTION", outputs="probabilities")[:3] == [
        "predicted_prediction",
        "predicted_probability_a",
        "predicted_probability_A_2",
    ]
    tree = tree_on(Feature("x", "numeric"))
    others = ["Prediction", "predicted_prediction"]
    names = added_columns(tree, f"x, {', '.join(others)}", other_columns=others)
    assert names == ["predicted_prediction_2"]
    assert added_columns(tree, "x, prediction", prefix="new_") == ["new_prediction"]


def test_a_column_that_the_export_could_not_know_of_is_never_doubled(postgres_server):
    tree = tree_on(Feature("x", "numeric"))
    connections = {
        "sqlite": sqlite3.connect(":memory:"),
        "postgresql": postgres_server.connect(),
        "duckdb": duckdb.connect(),
    }
    for dialect, connection in connections.items():
        with closing(connection):
            connection.execute("CREATE TEMPORARY TABLE data (x real, prediction real)")
            with pytest.raises((sqlite3.Error, psycopg.Error, duckdb.Error), match="mbiguous"):
                connection.execute(export(tree, "sql", dialect=dialect).decode())


@pytest.mark.parametrize("rule", ["blend", "most_common"])
@pytest.mark.parametrize("name", ["compact-gaps", "compact-tokens", "routed-in-part"])
def test_a_missing_child_holds_under_every_rule(run, name, rule):
    asked = subject(name)
    assert run(*asked, missing=rule) == asked.classes(rule)
