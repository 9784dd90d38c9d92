"""Record what this release stores and promises, for every later one to be held to.

    python -m tests.releases.record

Run it once for each release, and never change what it wrote for an earlier one.
"""

import contextlib
import dataclasses
import gzip
import json
import pickle
import shutil
import sqlite3
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
import pandas as pd

from graftwood.cli import main
from graftwood.cli.work.demo_table import EXAMPLE, claims_csv, demo_csv
from graftwood.estimator import AutoTreeClassifier, TreeClassifier, TreeRegressor
from graftwood.log.store.logs import MAX_DAYS
from graftwood.settings import Settings, variable
from tests.support.deployment import Deployment
from tests.support.machine import wait_until
from tests.support.receiver import Receiver

FOLDER = Path(__file__).parent
ROWS = [EXAMPLE, {"credit_score": 700, "employment": "astronaut"}, {"income": 30_000}]
POLICIES = [{"age": 22, "power": 90, "area": "country", "years": 0.5}, {"area": "moon"}]
BUNDLED = ("policy/versions/2", "claims/versions/2", "amounts/versions/1")
NAMES = b"late, prompt.\nweather: clear, storm.\nweight: continuous.\n"
DATA = b"clear, 1, prompt\nstorm, ?, late\n" * 4
DATED = b"sent,size,late\n" + b"2024-01-05,1,no\n2024-06-05,2,yes\n" * 4
PRICED = b"price,opened,late\n" + b'$900.50,9:30 AM,no\n"$1,200",2:15 PM,yes\n' * 4


def surface(client, url):
    """What a program can be written against."""

    def flags(command):
        if isinstance(command, click.Group):
            return {name: flags(each) for name, each in command.commands.items()}
        return {flag: each.required for each in command.params for flag in each.opts}

    return {
        "openapi": client.get(f"{url}/openapi.json").json(),
        "commands": flags(main),
        "settings": {variable(field.name): True for field in dataclasses.fields(Settings)},
    }


def finish_job(client, model, path, body):
    job = client.wait(client.call("POST", f"/models/{model}/{path}", body))
    assert job["state"] == "succeeded", job
    return job["id"]


def fill_production(client, dataset):
    """A small, steered tree with a log, outcomes, a canary and a webhook. Returns what to read."""
    model, finish = "/models/screening", partial(finish_job, client, "screening")
    small = {"growth": {"algorithm": "compact", "guided": False}, "max_leaves": 6}
    client.train("screening", dataset, holdout={"fraction": 0.3}, groups=["housing"], **small)
    edits = [{"op": "prune", "node": 1}, {"op": "name", "node": 1, "text": "Below policy"}]
    finish("versions/1/edit", {"edits": edits, "note": "As the committee asked."})
    limited = {"name": "ci", "role": "edit", "models": ["screening"], "may_promote": True}
    client.call("POST", "/keys", limited)
    client.call("PUT", f"{model}/log", {"id_column": "customer", "days": MAX_DAYS})
    canary = {"canary": {"version": 2, "share": 0.5}, "reason": "A trial."}
    client.call("PUT", f"{model}/aliases/production", canary)
    client.predict("screening", [row | {"customer": n} for n, row in enumerate(ROWS * 3)])
    wait_until(lambda: client.call("GET", f"{model}/log")["entries"] == 9, "the entries")
    outcomes = [{"id": n, "class": "defaulted"} for n in (0, 1, 2, 99)]
    client.call("POST", f"{model}/outcomes", {"outcomes": outcomes})
    client.call("DELETE", f"{model}/log/entries?id=8")
    finish("replay", {"version": 2})
    finish("log/dataset", {})
    # For this model alone, so that nothing done to the store later makes a message.
    with Receiver().start() as receiver:
        asked = {"url": receiver.url, "events": ["alias.moved"], "model": "screening"}
        deliveries = f"/webhooks/{client.call('POST', '/webhooks', asked)['id']}/deliveries"
        client.call("PUT", f"{model}/aliases/staging", {"version": 2})
        wait_until(lambda: client.call("GET", f"{deliveries}?state=delivered")["items"], "delivery")
    parts = ("versions", "versions/2/tree", "log", "log/entries", "performance")
    return [*(f"{model}/{part}" for part in parts), "/webhooks", deliveries]


def fill_policy(client, other):
    """A validated, retrained tree with protected and ordered columns and reason codes."""
    finish = partial(finish_job, client, "policy")
    types = json.dumps({"purpose": ["education", "home repair", "car", "refinancing"]})
    loans = client.upload(file=("loans.csv", demo_csv()), types=(None, types))
    asked = {"protected": ["housing"], "favourable": "repaid", "keep_together": "amount"}
    client.train("policy", loans, growth={"algorithm": "compact"}, max_leaves=4, folds=2, **asked)
    codes = {"credit_score": {"code": "R01", "text": "Credit score is too low"}}
    values = [["permanent"], ["self-employed"], ["temporary"], ["retired"]]
    split = {"op": "split", "node": 1, "feature": "employment", "groups": values}
    edits = [split, {"op": "merge", "node": 1, "children": [2, 3]}]
    finish("versions/1/edit", {"edits": edits, "reason_codes": codes, "promote": "production"})
    finish("versions/1/validate", {})
    finish("retrain", {"dataset": other["id"], "holdout": {"last": 0.3}, "promote": False})
    client.call("POST", "/keys", {"name": "short", "role": "predict", "expires_at": "2999-01-01"})
    asked = {"rows": ROWS, "reasons": 2, "reasons_for": "defaulted"}
    reads = ("versions", "versions/1/validation", "versions/2/tree")
    return [
        *((f"/models/policy/{each}", None) for each in reads),
        ("/models/policy/predict", asked),
    ]


def fill_numbers(client):
    """A tree of rates with a value set by hand and a log, and one of amounts."""
    claims, model = client.upload(file=("claims.csv", claims_csv())), "/models/claims"
    client.train("claims", claims, exposure="years", max_leaves=2, folds=2)
    edit = {"edits": [{"op": "set_value", "node": 1, "value": 0.25}], "promote": "staging"}
    finish_job(client, "claims", "versions/1/edit", edit)
    client.call("PUT", f"{model}/log", {"id_column": "policy", "days": MAX_DAYS})
    client.predict("claims", [row | {"policy": n} for n, row in enumerate(POLICIES)])
    wait_until(lambda: client.call("GET", f"{model}/log")["entries"] == 2, "the entries")
    client.call("POST", f"{model}/outcomes", {"outcomes": [{"id": 0, "value": 1, "exposure": 0.5}]})
    client.train("amounts", claims, target="power", task="regression", holdout={"fraction": 0.3})
    reads = [f"{model}/{each}" for each in ("versions", "versions/2/tree", "log/entries")]
    reads += [f"{model}/performance", "/models/amounts/versions", "/models/amounts/versions/1/tree"]
    asked = {"rows": POLICIES, "explain": True}
    return [*((path, None) for path in reads), ("/models/amounts/predict", asked)]


def fill(client):
    """Store one of everything, and return the requests whose answers must not change."""
    finish = partial(finish_job, client, "loans")
    loans, other = (client.upload(file=("loans.csv", demo_csv(seed))) for seed in (0, 1))
    parcels = client.upload(file=("parcels.data", DATA), names=("parcels.names", NAMES))
    first = client.train("loans", loans, folds=3, test_dataset=other["id"])
    finish("versions/1/prune", {"pruning": {"method": "ccp"}, "promote": "production"})
    weighted = {"class_weights": "balanced", "decision": {"class": "defaulted", "cutoff": 0.3}}
    finish("compare", {"dataset": loans["id"], "folds": 2, "candidates": [{}], **weighted})
    finish("versions/1/evaluate", {"dataset": other["id"]})
    scores = finish("score", {"dataset": other["id"]})
    client.train("parcels", parcels)
    client.train("dated", client.upload(file=("dated.csv", DATED)))
    client.train("priced", client.upload(file=("priced.csv", PRICED)))
    client.call("POST", "/models/copy/versions", client.call("GET", f"{first}/tree"))
    client.call("PUT", f"{first}/note", {"note": "The first."})
    client.delete(f"/keys/{client.call('POST', '/keys', {'name': 'old', 'role': 'edit'})['id']}")

    reads = [
        "/datasets",
        "/models",
        "/jobs",
        "/history?limit=1000",
        "/keys",
        f"/jobs/{scores}/download",
    ]
    reads += [f"{first}/{part}" for part in ("pruning", "tree?stage=grown", "evaluations")]
    reads += [f"{first}/nodes/0/split", "/models/loans/aliases/production/history"]
    reads += [f"/datasets/{parcels['id']}/{p}" for p in ("rows", "download", "download?part=names")]
    reads += fill_production(client, loans)
    for model in ("loans", "parcels", "dated", "priced", "copy"):
        reads += [f"/models/{model}/versions", f"/models/{model}/versions/1/tree"]
    choices = ["loans/predict", "copy/predict", *(f"loans/predict?version={n}" for n in (1, 3))]
    asks = [(f"/models/{each}", {"rows": ROWS, "explain": True}) for each in choices]
    asks.append(("/models/priced/predict", {"rows": [{"price": "$1,300"}], "reasons": 1}))
    asks += [*fill_policy(client, other), *fill_numbers(client)]
    return [*((path, None) for path in reads), *asks]


def answer(client, path, body):
    response = client.request("POST" if body else "GET", path, json=body).raise_for_status()
    return response.json() if "json" in response.headers["Content-Type"] else response.text


def estimator_rows(columns):
    """The frame that `fitted_estimators` stored as plain lists, so that no pandas is pickled."""
    return pd.DataFrame(columns).astype({"x": float, "d": "datetime64[ns]"})


def fitted_estimators():
    """One estimator of each kind, with some rows and what it answered for them."""
    rng, size = np.random.default_rng(0), 80
    frame = pd.DataFrame(
        {
            "x": rng.integers(0, 100, size) / 10,
            "c": rng.choice(["a", "b", "c"], size),
            "d": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, size), unit="D"),
        }
    )
    classes = np.where((frame.x > 4) ^ (frame.c == "a"), "yes", "no")
    frame.loc[::9, "x"] = np.nan
    head = frame.head(20)
    rows = head.astype({"d": str}).astype(object).where(head.notna(), None).to_dict("list")
    for estimator in (
        TreeClassifier(),
        TreeClassifier(algorithm="cart", class_weights="balanced"),
        TreeClassifier(decision={"class": "yes", "cutoff": 0.3}),
        TreeClassifier(algorithm="compact", max_leaves=4, min_rows=2),
        AutoTreeClassifier(folds=2),
        TreeRegressor(max_leaves=4, min_rows=2),
        TreeRegressor(task="poisson", max_leaves=4, min_rows=2),
    ):
        is_regressor = isinstance(estimator, TreeRegressor)
        estimator.fit(frame, (classes == "yes") * 3.0 if is_regressor else classes)
        yield {
            "estimator": estimator,
            "rows": rows,
            "classes": estimator.predict(head).tolist(),
            "probabilities": None if is_regressor else estimator.predict_proba(head).tolist(),
            "document": estimator.to_document(),
        }


def record():
    (release := FOLDER / version("graftwood")).mkdir()
    pickled = pickle.dumps(list(fitted_estimators()))
    (FOLDER / "estimators" / f"{release.name}.pickle").write_bytes(pickled)
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), webhooks_allow_private=True) as deployment,
    ):
        serve, client, home = deployment.serve(), deployment.client, Path(folder, "home")
        key = client.call("POST", "/keys", {"name": "kept", "role": "admin"})["key"]
        answers = [(path, body, answer(client, path, body)) for path, body in fill(client)]
        # The key opens this store and nothing else.
        expected = json.dumps({"key": key, "answers": answers}).encode()
        (release / "answers.json.gz").write_bytes(gzip.compress(expected))
        bundles = [client.call("GET", f"/models/{each}/export?format=bundle") for each in BUNDLED]
        (release / "bundles.json.gz").write_bytes(gzip.compress(json.dumps(bundles).encode()))
        promised = json.dumps(surface(client, deployment.url), sort_keys=True)
        (release / "surface.json").write_text(promised + "\n")
        serve.stop()
        with contextlib.closing(sqlite3.connect(home / "graftwood.db")) as database:
            database.executescript(
                "UPDATE jobs SET worker = 'host:1'; DELETE FROM sign_ins; VACUUM"
            )
        assert deployment.run("backup", str(release / "backup.zip")).returncode == 0
        for broker in home.glob("broker.db*"):
            broker.unlink()
        shutil.make_archive(str(release / "home"), "zip", home)


if __name__ == "__main__":
    record()
