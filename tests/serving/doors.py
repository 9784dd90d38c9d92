"""An application with two unlike versions, and one way to ask it through any door."""

import io
import itertools
import json
from contextlib import closing, contextmanager
from typing import NamedTuple

import polars as pl

from graftwood.backend import Backend
from graftwood.jobs.runner import run_job
from graftwood.log.store import logs
from graftwood.log.store.entries import read_entries
from graftwood.settings import Settings
from graftwood.web.app import create_app
from graftwood.web.predicting import ARROW_FILE, ARROW_STREAM, CSV
from tests.registry.helpers import run
from tests.serving.answering.test_batches import DOCUMENT
from tests.support.schema import migrate_quickly

KIND, SIZE, DAY = DOCUMENT["features"]
UNTESTED = [
    {"name": "note", "type": "categorical", "values": ["x"]},
    {"name": "age", "type": "numeric"},
]
FIRST = DOCUMENT | {"classes": ["no", "maybe", "ok"], "features": [KIND, SIZE, DAY, *UNTESTED]}
FIRST["nodes"] = [
    node | {"class": {"=1+1": "no", "-1": "maybe"}.get(node["class"], "ok")}
    for node in DOCUMENT["nodes"]
]
SECOND = DOCUMENT | {
    "format": 2,
    "classes": ["ok", "never"],
    "features": [{"name": "debt", "type": "numeric"}, KIND],
    "nodes": [
        {"class": "ok", "counts": [6, 5], "feature": "debt", "test": "threshold",
         "threshold": 10, "children": [1, 2]},
        {"class": "ok", "counts": [5, 1], "name": "sound"},
        {"class": "never", "counts": [1, 4]},
    ],
}  # fmt: skip
POOLS = {
    "kind": ["a", "a", "3", "true", "rare", "new é", None],
    "^size$": [0.1, 0.2, -5.0, 0.30000000000000004, None],
    "day": ["2024-01-01", "2024-01-01T00:00:01", None],
    "note": ["x", "other", None],
    "age": [41.0, 1.5],
}
NAMES = (f"model-{number}" for number in itertools.count())


def some_rows(rng, count, ids=None, **more):
    pools = POOLS | more
    rows = [{name: rng.choice(pool) for name, pool in pools.items()} for _ in range(count)]
    return rows if ids is None else [row | {"who": next(ids)} for row in rows]


class Reply(NamedTuple):
    """An answer has those of `class`, `probabilities`, `node` and `version` that its door has."""

    answers: list
    version: int
    warnings: list
    request_id: str


@contextmanager
def open_app(home, **settings):
    settings = Settings(home, admin_key="secret", **settings)
    with closing(Backend(settings)) as backend:
        migrate_quickly(backend.database)
    app = create_app(settings)
    with closing(app.extensions["graftwood"]):
        yield app


class Model:
    """A new model with a version for each document. The first is in production."""

    def __init__(self, app, *documents, log="who"):
        self.name, self.service, self.client = (
            next(NAMES),
            app.extensions["graftwood"],
            app.test_client(),
        )
        self.client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
        self.path, self.database = f"/api/v1/models/{self.name}", self.service.backend.database
        for document in documents:
            succeeded(self.client.post(f"{self.path}/versions", json=document))
        succeeded(self.client.put(f"{self.path}/aliases/production", json={"version": 1}))
        if log:
            run(self.database, logs.turn_on, self.name, log, 30)
            self.service.catalog.catch_up()

    def canary(self, share, version=2):
        canary = {"version": version, "share": share}
        succeeded(self.client.put(f"{self.path}/aliases/production", json={"canary": canary}))

    def entries(self):
        self.service.shipper.flush()
        return [entry for some in read_entries(self.database, self.name) for entry in some]

    def predict(self, query="", **body):
        return self.client.post(f"{self.path}/predict{query}", json=body)

    def rows(self, rows, **options):
        body = succeeded(response := self.predict(rows=rows, **options)).json
        return _reply(body["predictions"], body["version"], body["warnings"], response)

    def columns(self, rows, **options):
        body = succeeded(response := self.predict(columns=_by_name(rows), **options)).json
        columns = body["columns"] | {"probabilities": _by_row(body["columns"]["probabilities"])}
        return _reply(_by_row(columns), body["version"], body["warnings"], response)

    def csv(self, rows, **options):
        return self._table(CSV, _frame(rows).write_csv(), pl.read_csv, options)

    def arrow(self, rows, **options):
        body = _frame(rows).write_ipc_stream(None).getvalue()
        return self._table(ARROW_STREAM, body, pl.read_ipc_stream, options)

    def arrow_file(self, rows, **options):
        return self._table(
            ARROW_FILE, _frame(rows).write_ipc(None).getvalue(), pl.read_ipc, options
        )

    def mlflow(self, rows, **options):
        return self._invoke(json={"dataframe_records": rows, "params": options})

    def mlflow_csv(self, rows, **options):
        assert not any(options.values()), "It has no room for options."
        return self._invoke(data=_frame(rows).write_csv(), content_type=CSV)

    def open_inference(self, rows, **options):
        inputs = [
            {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": values}
            for name, values in _by_name(rows).items()
        ]
        body = {"inputs": inputs, "parameters": options}
        response = succeeded(self.client.post(f"/v2/models/{self.name}/infer", json=body))
        outputs = {each["name"]: each["data"] for each in response.json["outputs"]}
        parameters = response.json["parameters"]
        classes, flat = json.loads(parameters["classes"]), outputs["probabilities"]
        by_class = {name: flat[at :: len(classes)] for at, name in enumerate(classes)}
        outputs["probabilities"] = _by_row(by_class)
        if "version" in outputs:
            outputs["version"] = list(map(int, outputs["version"]))
        warnings = [parameters["warnings"]] if "warnings" in parameters else []
        return _reply(_by_row(outputs), int(response.json["model_version"]), warnings, response)

    def submit_score(self, rows, **options):
        file = io.BytesIO(_frame(rows).write_csv().encode()), "rows.csv"
        dataset = succeeded(self.client.post("/api/v1/datasets", data={"file": file})).json
        body = {"dataset": dataset["id"], "format": "parquet", "node": True, **options}
        return succeeded(self.client.post(f"{self.path}/score", json=body))

    def finish(self, submitted):
        run_job(self.service.backend, submitted.json["id"])
        return self.client.get(f"/api/v1/jobs/{submitted.json['id']}").json

    def score(self, rows, **options):
        job = self.finish(response := self.submit_score(rows, **options))
        assert job["state"] == "succeeded", job["error"]
        with self.client.get(f"/api/v1/jobs/{job['id']}/download") as file:
            answers = _from_frame(pl.read_parquet(file.data))
        return _reply(answers, job["result"]["version"], job["result"]["warnings"], response)

    def _table(self, kind, body, read, options):
        path = f"{self.path}/predict"
        response = self.client.post(path, data=body, content_type=kind, query_string=options)
        return _with_headers(_from_frame(read(succeeded(response).data)), response)

    def _invoke(self, **request):
        body = succeeded(response := self.client.post(f"{self.path}/invocations", **request)).json
        names = {"predictions": "class", "versions": "version", "reasons": "reasons"}
        return _with_headers(_by_row({names[name]: each for name, each in body.items()}), response)


DOORS = [
    *(Model.rows, Model.columns, Model.csv, Model.arrow, Model.arrow_file),
    *(Model.mlflow, Model.mlflow_csv, Model.open_inference, Model.score),
]


def succeeded(response):
    assert response.status_code < 300, response.text
    return response


def _reply(answers, version, warnings, response):
    return Reply(answers, version, warnings, response.headers["X-Request-Id"])


def _with_headers(answers, response):
    version, warnings = (response.headers[f"Graftwood-{name}"] for name in ("Version", "Warnings"))
    return _reply(answers, int(version), json.loads(warnings), response)


def _frame(rows):
    return pl.DataFrame(_by_name(rows))


def _by_name(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def _by_row(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_frame(frame):
    columns = frame.to_dict(as_series=False)
    by_class = [name for name in columns if name.startswith("probability_")]
    probabilities = {name.removeprefix("probability_"): columns.pop(name) for name in by_class}
    return _by_row(columns | {"probabilities": _by_row(probabilities)})
