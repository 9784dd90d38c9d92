"""Each runnable export, run by the program that it is for. All return a class for each row."""

import json
import math
import re
import sqlite3
from contextlib import closing

import numpy as np
import onnx
import onnxruntime
import psycopg
import pypmml
from psycopg import sql

from graftwood.trees.dates import parse_date
from graftwood.trees.exports.formats import export

TABLE = 'my "data"; --'
TEXT = r'"(?:[^"\\]|\\.)*"'
CONDITION = re.compile(rf"({TEXT}) (=|<=|>|IN) ({TEXT}|\[(?:{TEXT}|, )*\]|\S+)")
RULE = re.compile(rf"(?:IF (.*) THEN|OTHERWISE) ({TEXT})  # node \d+: [\d.,]+ cases?, \S+ errors?")


def run_python(tree, rows):
    module = {}
    exec(export(tree, "python"), module)
    return [module["predict"](row) for row in rows]


def run_rules(tree, rows):
    listed = re.search("^# These mean missing: (.*)[.]$", export(tree, "rules").decode(), re.M)
    tokens = json.loads(f"[{listed[1]}]") if listed else []
    rows = [
        {k: None if str(v).removesuffix(".0") in tokens else v for k, v in r.items()} for r in rows
    ]
    columns = {f.name: np.array(_cells(f, rows, None), object) for f in tree.features}
    dates = {feature.name for feature in tree.features if feature.type == "date"}
    answers, waiting = np.empty(len(rows), object), np.arange(len(rows))
    for line in export(tree, "rules").decode().splitlines():
        if line and not line.startswith("#"):
            (conditions, answer), held = RULE.fullmatch(line).groups(), waiting
            for name, sign, given in CONDITION.findall(conditions or ""):
                name, given = json.loads(name), json.loads(given)
                given = parse_date(given) if name in dates else given
                held = held[np.array([_holds(x, sign, given) for x in columns[name][held]], bool)]
            answers[held], waiting = json.loads(answer), np.setdiff1d(waiting, held, True)
    return answers.tolist()


def _holds(cell, sign, given):
    if cell is None or sign in ("=", "IN"):
        return cell in (given if sign == "IN" else [given])
    return cell <= given if sign == "<=" else cell > given


def run_sqlite(tree, rows):
    names = ", ".join(_quoted(feature.name) for feature in tree.features)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {_quoted(TABLE)} ({names})")
        marks = ", ".join("?" * len(tree.features))
        insert = f"INSERT INTO {_quoted(TABLE)} VALUES ({marks})"
        database.executemany(insert, (list(row.values()) for row in rows))
        return [row[-1] for row in database.execute(export(tree, "sql", table=TABLE).decode())]


def run_postgresql(connection: psycopg.Connection, tree, rows):
    kinds = {"numeric": "double precision", "categorical": "text", "date": "timestamp"}
    columns = ", ".join(f"{_quoted(f.name)} {kinds[f.type]}" for f in tree.features)
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE {_quoted(TABLE)} ({columns})")
        with cursor.copy(sql.SQL("COPY {} FROM STDIN").format(sql.Identifier(TABLE))) as copy:
            for row in rows:
                copy.write_row(list(row.values()))
        cursor.execute(export(tree, "sql", table=TABLE, dialect="postgresql"))
        assert cursor.description[-1].name == "prediction"
        return [row[-1] for row in cursor]


def run_pmml(tree, rows):
    model = pypmml.Model.fromString(export(tree, "pmml").decode())
    data = list(zip(*(_cells(feature, rows, None) for feature in tree.features), strict=True))
    request = {"columns": [feature.name for feature in tree.features], "data": data}
    answer = json.loads(model.predict(json.dumps(request)))
    return [row[answer["columns"].index(f"predicted_{tree.target}")] for row in answer["data"]]


def run_onnx(tree, rows):
    onnx.checker.check_model(content := export(tree, "onnx"), full_check=True)
    inputs = {
        f.name: np.array(_cells(f, rows, ""), object)
        if f.type == "categorical"
        else np.array(_cells(f, rows, math.nan), float)
        for f in tree.features
    }
    classes, probabilities = onnxruntime.InferenceSession(content).run(None, inputs)
    assert np.allclose(probabilities.sum(axis=1), 1)
    return classes.tolist()


def _cells(feature, rows, missing):
    read = parse_date if feature.type == "date" else lambda cell: cell
    return [missing if row[feature.name] is None else read(row[feature.name]) for row in rows]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'
