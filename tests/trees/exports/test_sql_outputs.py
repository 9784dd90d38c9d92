"""SQL for pricing: further columns, other names, and a query that a person can read."""

import json
import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import psycopg
import pytest

from graftwood.errors import InputError
from graftwood.output.scores import ExtraColumns, score_columns
from graftwood.serving.answerer import Answerer
from graftwood.trees.exports.formats import export
from graftwood.trees.reading.record import Reading
from graftwood.trees.table import Feature
from tests.trees.exports.subjects import VersionPage, grown, subject
from tests.trees.exports.test_sql import added_columns, category, run, tree_on  # noqa: F401
from tests.trees.tables import table_from

ERRORS = sqlite3.Error, psycopg.Error, duckdb.Error
EVERYTHING = "probabilities,node,segment,reasons"


@pytest.fixture(scope="module")
def loans():
    """A compact tree with a named segment, and rows with gaps and unseen values."""
    rng = np.random.default_rng(0)
    debt, age = rng.integers(0, 60, 900) * 1.0, rng.integers(18, 80, 900) * 1.0
    job = rng.choice(["Office", "Sales", "Self"], 900)
    debt[rng.random(900) < 0.15] = np.nan
    risk = 0.5 * ~(debt <= 40) + 0.3 * (job == "Self") + 0.2 * (age < 30)
    columns = {"DEBT": debt.tolist(), "AGE": age.tolist(), "JOB": job.tolist()}
    table = table_from(columns, np.where(rng.random(900) < risk, "bad", "good").tolist())
    tree, rows = grown(table, {"growth": {"algorithm": "compact", "guided": False}})
    assert len(tree.tested_features) == 3
    return VersionPage(replace(tree, names={1: "O'Neill's"}), rows[-400:])


def due(tree, rows, count=4, **options):
    """The service's answers, in the order of the query's columns."""
    for answer in Answerer(tree).answer(rows, reasons=count, **options)[0]:
        row = [answer["class"], *answer["probabilities"].values(), answer["node"]]
        row.append(answer.get("segment"))
        keys = ["text", "feature", "contribution"]
        keys += ["code"] * bool(tree.reason_codes or "reasons_for" in options)
        reasons = answer["reasons"] if answer["node"] is not None else []
        yield row + [each.get(key) for each in [*reasons, *[{}] * count][:count] for key in keys]


def check(found, expected):
    for row, other in zip(found, expected, strict=True):
        assert list(row) == pytest.approx(other, abs=1e-12)


@pytest.mark.parametrize("cells", ["typed", "text"])
def test_every_output_is_the_services(run, loans, cells):  # noqa: F811
    check(run(*loans, outputs=EVERYTHING, cells=cells), due(*loans))


def test_reasons_for_a_letter_have_their_codes(run, loans):  # noqa: F811
    gap = {"code": "D0", "text": "No debts are given"}
    codes = {"DEBT": {"code": "D1", "text": "Debts are too high", "missing": gap}}
    tree = replace(loans.tree, reason_codes=codes)
    found = run(tree, loans.rows, outputs=EVERYTHING, reasons=2, reasons_for="bad")
    check(found, due(tree, loans.rows, 2, reasons_for="bad"))
    assert {"D0", "D1"} <= {row[8] for row in found}


@pytest.mark.parametrize("rule", ["blend", "most_common"])
def test_a_classic_tree_has_them_too(run, rule):  # noqa: F811
    tree, rows = subject("cutoff")
    tree, rows = replace(tree, names={0: "All", 1: "First"}), rows[-100:]
    found = run(tree, rows, outputs=EVERYTHING, reasons=1, missing=rule)
    check(found, due(tree, rows, 1, missing=rule))


def test_the_columns_are_named_as_in_a_score_file(loans):
    extra = ExtraColumns(reasons=4, node=True, segment=True)
    scored = score_columns(loans.tree, np.zeros((3, 1)), None, extra)
    names = added_columns(
        loans.tree, "DEBT, AGE, JOB", outputs=" reasons,node, probabilities,segment"
    )
    assert names[1:] == [name for name in scored if not name.startswith(("class", "fallback"))]


def test_a_compact_tree_is_a_plain_case(loans):
    query = export(loans.tree, "sql", dialect="postgresql").decode()
    tree, _, checks = query.partition("\nFROM ")
    assert 'WHEN t."DEBT" <= 40' in tree
    assert not any(word in tree for word in ("IS NOT TRUE", "CAST", "trim"))
    assert checks.count("\n") < 15


@pytest.mark.parametrize("cells", ["typed", "text"])
def test_a_warehouse_in_lower_case(loans, postgres_server, cells):
    columns = json.dumps({"DEBT": "debt", "AGE": "years", "JOB": "job"})
    query = export(loans.tree, "sql", dialect="postgresql", columns=columns, cells=cells).decode()
    with postgres_server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE data (DEBT numeric, YEARS int, JOB varchar(20))")
        rows = [list(row.values()) for row in loans.rows]
        cursor.executemany("INSERT INTO data VALUES (%s, %s, %s)", rows)
        assert [row[-1] for row in cursor.execute(query)] == loans.classes()


@pytest.mark.parametrize(
    ("feature", "type", "plain", "odd"),
    [
        (Feature("x", "numeric"), "double precision", [0.1, 1.0], [float("nan")]),
        (Feature("x", "numeric"), "real", [], [0.1]),
        (Feature("x", "numeric"), "text", [], ["0", "10", "NA"]),
        (Feature("x", "numeric", (), Reading(missing=("-9",))), "integer", [0, 3], [-9]),
        (
            category("own", "Rent"),
            "text",
            ["own", "Rent", "new"],
            ["OWN", " rent", "own\t", "", "?"],
        ),
        (category("Été", "strasse"), "text", ["Été"], ["ÉTÉ", "Straße"]),
        (category("1", "20"), "integer", [1, 20], [3]),
        (category("1", "20"), "text", ["1"], ["1.0", "2e1"]),
        (category("No", "Yes"), "boolean", [], [True, False]),
    ],
)
def test_typed_columns_give_the_services_answer_or_none(run, feature, type, plain, odd):  # noqa: F811
    tree = replace(tree_on(feature), missing="stop")
    for cell in (*plain, *odd):
        asked = VersionPage(tree, [{"x": cell}])
        try:
            found = run(*asked, {"x": type}, cells="typed")
        except ERRORS:
            assert cell not in plain
        else:
            assert found == asked.classes(), cell


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": "node,nodes"}, "no 'nodes'. It has probabilities, node"),
        ({"columns": "DEBT=debt"}, "must be a JSON object"),
        ({"columns": '{"DEBT": 3}'}, "must be a JSON object"),
        ({"columns": '{"debt": "DEBT"}'}, "no feature 'debt'"),
        ({"cells": "typed", "missing": "blend"}, "blends missing values"),
        ({"reasons_for": "late"}, "not a class"),
    ],
)
def test_a_mistake_is_named(loans, options, words):
    with pytest.raises(InputError, match=words):
        export(loans.tree, "sql", **options)
