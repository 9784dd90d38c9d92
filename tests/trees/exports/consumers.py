"""Each runnable export, run by the program that it is for. All return a class for each row,
or None where the export gives no answer. With `outputs`, a row's probabilities follow its class.
"""

import json
import math
import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import psycopg
import pyarrow as pa
import pypmml
from psycopg import sql

from graftwood.trees.exports.formats import export
from graftwood.trees.reading.iso_dates import parse_date
from graftwood.trees.reading.times import parse_duration, parse_time

TABLE = 'my "data"; --'
PARSERS = {"date": parse_date, "time": parse_time, "duration": parse_duration}
COLUMN_TYPES = {
    "numeric": "double precision",
    "categorical": "text",
    "date": "timestamp",
    "time": "time",
    "duration": "interval",
}
TEXT = r'"(?:[^"\\]|\\.)*"'
CONDITION = re.compile(rf"({TEXT}) (=|<=|>|IN) ({TEXT}|\[(?:{TEXT}|, )*\]|\S+)")
PRESENCE = re.compile(rf"({TEXT}) IS (MISSING|KNOWN)")
ONE = rf"{TEXT} (?:IS [A-Z]+|(?:=|<=|>|IN) (?:{TEXT}|\[(?:{TEXT}|, )*\]|\S+))"
TERM = re.compile(rf"\(({ONE}(?: AND {ONE})?) OR ({TEXT}) IS MISSING\)|({ONE})")
RULE = re.compile(
    rf"(?:IF (.*) THEN|OTHERWISE) "
    rf"(?:({TEXT}|blended)  # node \d+: [\d.,]+ cases?, \S+ errors?|(\S+)  # node \d+: .*cases.*)"
)


def run_python(tree, rows, **options):
    module = {}
    exec(export(tree, "python", **options), module)
    return [module["predict"](row) for row in rows]


def run_rules(tree, rows, **options):
    rules = export(tree, "rules", **options).decode()
    listed = re.search("^# These mean missing: (.*)[.]$", rules, re.M)
    tokens = json.loads(f"[{listed[1]}]") if listed else []
    rows = [
        {k: None if str(v).removesuffix(".0") in tokens else v for k, v in r.items()} for r in rows
    ]
    columns = {f.name: np.array(_cells(f, rows, None), object) for f in tree.features}
    parsers = {f.name: PARSERS[f.type] for f in tree.features if f.type in PARSERS}
    answers, waiting = np.empty(len(rows), object), np.arange(len(rows))

    def meeting(tests, held):
        if presence := PRESENCE.fullmatch(tests):
            cells = columns[json.loads(presence[1])][held]
            return held[np.array([(x is None) == (presence[2] == "MISSING") for x in cells], bool)]
        for name, sign, given in CONDITION.findall(tests):
            name, given = json.loads(name), json.loads(given)
            given = parsers[name](given) if name in parsers else given
            held = held[np.array([_holds(x, sign, given) for x in columns[name][held]], bool)]
        return held

    for line in rules.splitlines():
        if line and not line.startswith("#"):
            (conditions, label, number), held = RULE.fullmatch(line).groups(), waiting
            answer = label or number
            for either, name, only in TERM.findall(conditions or ""):
                gaps = meeting(f"{name} IS MISSING", held) if either else held[:0]
                held = np.union1d(meeting(either or only, held), gaps)
            answers[held] = None if answer == "blended" else json.loads(answer)
            waiting = np.setdiff1d(waiting, held, True)
    assert not len(waiting)
    return answers.tolist()


def _holds(cell, sign, given):
    if cell is None or sign in ("=", "IN"):
        return cell in (given if sign == "IN" else [given])
    return cell <= given if sign == "<=" else cell > given


def run_sqlite(tree, rows, types=None, **options):
    """`types` gives some columns, by name, a type other than their feature's usual one."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(_create(tree, types, dict.fromkeys(COLUMN_TYPES, "")))
        marks = ", ".join("?" * len(tree.features))
        insert = f"INSERT INTO {_quoted(TABLE)} VALUES ({marks})"
        database.executemany(insert, (list(row.values()) for row in rows))
        return _predictions(database, tree, "sqlite", options)


def run_postgresql(connection: psycopg.Connection, tree, rows, types=None, **options):
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(_create(tree, types))
        with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(TABLE))) as copy:
            for row in rows:
                copy.write_row(list(row.values()))
        return _predictions(cursor, tree, "postgresql", options)


def run_duckdb(tree, rows, types=None, **options):
    texts = [[None if x is None else str(x) for x in row.values()] for row in rows]
    columns = {str(at): pa.array(x, pa.string()) for at, x in enumerate(zip(*texts, strict=True))}
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(_create(tree, types))
        database.register("given", pa.table(columns))
        database.execute(f"INSERT INTO {_quoted(TABLE)} SELECT * FROM given")
        return _predictions(database, tree, "duckdb", options)


def _create(tree, types, usual=COLUMN_TYPES):
    columns = (
        f"{_quoted(f.name)} {(types or {}).get(f.name, usual[f.type])}" for f in tree.features
    )
    return f"CREATE TEMPORARY TABLE {_quoted(TABLE)} ({', '.join(columns)})"


def _predictions(database, tree, dialect, options):
    result = database.execute(export(tree, "sql", table=TABLE, dialect=dialect, **options).decode())
    names = [column[0] for column in result.description]
    if "outputs" in options:
        return [row[len(tree.features) :] for row in result.fetchall()]
    assert names[len(tree.features) :] == ["prediction"]
    return [row[-1] for row in result.fetchall()]


def run_pmml(tree, rows, **options):
    model = pypmml.Model.fromString(export(tree, "pmml", **options).decode())
    data = list(zip(*(_cells(feature, rows, None) for feature in tree.features), strict=True))
    request = {"columns": [feature.name for feature in tree.features], "data": data}
    answer = json.loads(model.predict(json.dumps(request)))
    return [row[answer["columns"].index(f"predicted_{tree.target.name}")] for row in answer["data"]]


def run_onnx(tree, rows, outputs=None, **options):
    onnx.checker.check_model(content := export(tree, "onnx", **options), full_check=True)
    inputs = {
        f.name: np.array(_cells(f, rows, ""), object)
        if f.type == "categorical"
        else np.array(_cells(f, rows, math.nan), float)
        for f in tree.features
    }
    classes, probabilities = onnxruntime.InferenceSession(content).run(None, inputs)
    if outputs:
        return [(name, *row) for name, row in zip(classes, probabilities.tolist(), strict=True)]
    return [name or None for name in classes.tolist()]


def _cells(feature, rows, missing):
    read = PARSERS.get(feature.type, lambda cell: cell)
    return [missing if row[feature.name] is None else read(row[feature.name]) for row in rows]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'
