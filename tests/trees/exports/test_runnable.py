"""Every runnable export gives the service's answer on every row, or else none."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
import orjson
import pypmml
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.exports import pmml
from graftwood.trees.exports.formats import export
from graftwood.trees.exports.sql import query as sql
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from tests.support.machine import program
from tests.trees.exports import consumers
from tests.trees.exports.subjects import NAMES, VersionPage, bush, chain, grown, subject

BLENDING = ["sqlite", "postgresql", "duckdb", "onnx"]
CONSUMERS = ["python", "rules", "pmml", *BLENDING]


@pytest.fixture(scope="module")
def runners(postgres_server):
    program("java")
    with postgres_server.connect() as connection:
        found = {name: getattr(consumers, f"run_{name}") for name in CONSUMERS}
        yield found | {"postgresql": partial(consumers.run_postgresql, connection)}
    pypmml.Model.close()


@pytest.mark.parametrize("name", NAMES)
def test_each_consumer_agrees_with_the_service(runners, name):
    tree, rows = asked = subject(name)
    usual = asked.classes()
    assert runners["python"](tree, rows) == usual
    assert VersionPage(read_untrusted(orjson.loads(export(tree, "json"))), rows).classes() == usual
    for consumer in BLENDING:
        assert runners[consumer](tree, rows) == usual, consumer
    asked.check(runners["onnx"](tree, rows, outputs="probabilities"))
    for consumer in ("rules", "pmml"):
        assert runners[consumer](tree, rows) == asked.unblended(), consumer


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("rule", ["stop", "most_common"])
def test_another_rule_for_missing_values_may_be_asked_for(runners, consumer, rule):
    asked = subject("routed-in-part")
    assert runners[consumer](*asked, missing=rule) == asked.classes(rule) != asked.classes()


@pytest.mark.parametrize("consumer", ["pmml", "onnx"])
def test_another_spelling_gets_no_answer_and_an_unseen_value_falls_back(runners, consumer):
    feature = Feature("x", "categorical", ("a.b (c)", "3", "Été"))
    cells = np.repeat([0.0, 1.0, 2.0], 5)
    table = Table((feature,), cells[None], Classes("y", ("p", "q", "r")), cells.astype(np.int32))
    tree = grown(table, {}).tree
    sure = VersionPage(tree, [{"x": x} for x in (*feature.values, "aXb (c)", "never seen")])
    assert runners[consumer](*sure) == sure.classes() == ["p", "q", "r", "p", "p"]
    spellings = [{"x": x} for x in ("A.B (C)", " a.b (c)\t", "3.0", "ÉTÉ", "\uff13", " ? ")]
    assert runners[consumer](tree, spellings) == [None] * len(spellings)


def test_the_rows_tell_blending_from_stopping_and_a_decision_from_none():
    assert subject("subsets").classes() != subject("subsets").classes("stop")
    tree = subject("cutoff").tree
    assert (tree.label != tree.sums.argmax(axis=1)).any()


@pytest.mark.parametrize("form", ["rules", "pmml"])
def test_a_format_that_cannot_blend_says_so(form):
    assert b"blend" in export(subject("subsets").tree, form)[:500]


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_a_deep_tree_runs(runners, consumer):
    depth = pmml.DEEPEST if consumer == "pmml" else 1200
    rows = [{"x": float(x)} for x in (0, 1, depth - 2, depth - 1)]
    assert runners[consumer](chain(depth), rows) == ["0", "1", "0", "1"]


def test_sqlite_parses_the_deepest_nesting_that_is_allowed():
    # Within other CASEs, since a tree that nests so deep by itself takes ten seconds to prepare.
    query, more = export(bush(3), "sql").decode(), sql.SQLITE_NESTING - 3
    start = query.index("COALESCE(CASE") + len("COALESCE(")
    inner = query[start : query.index(", (SELECT", start)]
    nested = query.replace(inner, "CASE WHEN 0 THEN 0 WHEN 1 THEN " * more + inner + " END " * more)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data AS SELECT 5 AS x")
        assert database.execute(nested).fetchall() == [(5, "1")]


def test_a_tree_too_deep_for_its_target_is_refused():
    for tree, form in [
        (bush(sql.SQLITE_NESTING + 1), "sql"),
        (chain(pmml.DEEPEST + 1), "pmml"),
        (chain(6000), "text"),
    ]:
        with pytest.raises(InputError, match="levels deep"):
            export(tree, form)


def test_sqlite_refuses_a_table_that_lacks_a_column():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE data (other)")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(export(chain(2), "sql").decode())


def test_the_python_module_needs_no_package(tmp_path):
    (tmp_path / "tree.py").write_bytes(export(chain(3), "python"))
    command = [sys.executable, "-S", "-c", "import tree; print(tree.predict({'x': '1'}))"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1\n"
