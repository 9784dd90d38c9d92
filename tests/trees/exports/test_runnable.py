"""Every runnable export gives the service's class on every row."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import orjson
import pypmml
import pytest

from graftwood.errors import InputError
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.exports import pmml
from graftwood.trees.exports.formats import export
from graftwood.trees.exports.sql import query as sql
from tests.support.machine import program
from tests.trees.exports import consumers
from tests.trees.exports.subjects import NAMES, Subject, bush, chain, subject

STOPPING = ["rules", "sqlite", "postgresql", "duckdb", "pmml", "onnx"]


@pytest.fixture(scope="module")
def runners(postgres_server):
    program("java")
    with postgres_server.connect() as connection:
        found = {name: getattr(consumers, f"run_{name}") for name in ["python", *STOPPING]}
        yield found | {"postgresql": partial(consumers.run_postgresql, connection)}
    pypmml.Model.close()


@pytest.mark.parametrize("name", NAMES)
def test_each_consumer_agrees_with_the_service(runners, name):
    tree, rows = asked = subject(name)
    usual, stopped = asked.classes(), asked.classes("stop")
    assert runners["python"](tree, rows) == usual
    assert Subject(read_untrusted(orjson.loads(export(tree, "json"))), rows).classes() == usual
    for consumer in STOPPING:
        assert runners[consumer](tree, rows) == stopped, consumer


def test_the_rows_tell_blending_from_stopping_and_a_decision_from_none():
    assert subject("subsets").classes() != subject("subsets").classes("stop")
    tree = subject("cutoff").tree
    assert (tree.label != tree.counts.argmax(axis=1)).any()


@pytest.mark.parametrize("form", ["rules", "sql", "pmml", "onnx"])
def test_a_format_that_cannot_blend_says_so(form):
    assert b"Branches are not" in export(subject("subsets").tree, form)[:1000].replace(b"\n--", b"")


@pytest.mark.parametrize("consumer", ["python", *STOPPING])
def test_a_deep_tree_runs(runners, consumer):
    depth = pmml.DEEPEST if consumer == "pmml" else 1200
    rows = [{"x": float(x)} for x in (0, 1, depth - 2, depth - 1)]
    assert runners[consumer](chain(depth), rows) == ["0", "1", "0", "1"]


def test_sqlite_parses_the_deepest_nesting_that_is_allowed():
    # Within other CASEs, since a tree that nests so deep by itself takes ten seconds to prepare.
    query, more = export(bush(3), "sql").decode(), sql.SQLITE_NESTING - 3
    inner = query.partition("(SELECT ")[2].partition("FROM")[0]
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
