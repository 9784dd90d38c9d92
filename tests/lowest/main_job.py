"""The main job, on the lowest versions that pyproject.toml allows. `make lowest` runs this file.

The tests run in the usual environment, and Graftwood in one that holds only its own dependencies.
"""

import io
import os
import subprocess
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest

from tests.support.conformance import FOLDER, check_case
from tests.support.deployment import Deployment

BIN = Path(os.environ["LOWEST_ENVIRONMENT"]).absolute() / "bin"
MARKUP = "<r>x</r>"
TABLE = "note,weight,status\n" + "".join(
    f"{MARKUP},{weight},{'late' if weight > 10 else 'on time'}\n" for weight in range(20)
)
ESTIMATOR = """
import pickle
import polars
import s3fs
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from graftwood.estimator import TreeClassifier

rows, labels = load_iris(return_X_y=True)
assert cross_val_score(TreeClassifier(), rows, labels, cv=3).mean() > 0.9
assert pickle.loads(pickle.dumps(TreeClassifier().fit(rows, labels))).score(rows, labels) > 0.9
frame = polars.DataFrame(rows, list("abcd"))
assert list(TreeClassifier().fit(frame, labels).feature_names_in_) == frame.columns
"""


@pytest.fixture(scope="module")
def lowest(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("lowest"), BIN / "graftwood") as deployment:
        deployment.serve()
        yield deployment


@pytest.mark.parametrize("command", [[], ["train"], ["keys", "create"]], ids=str)
def test_help(command):
    assert b"Usage:" in subprocess.check_output([BIN / "graftwood", *command, "--help"])


def test_upload_train_and_predict(lowest):
    check_case(lowest.client, FOLDER / "cases/synthetic-mixed-default.json")
    for page in ("/models", "/docs", "/openapi.json", "/metrics"):
        assert lowest.client.get(lowest.url + page).is_success, page


def test_markup_stays_text_in_a_workbook_that_is_written_and_read_again(lowest):
    client = lowest.client
    dataset = client.upload(file=("parcels.csv", TABLE.encode()))
    client.train("parcels", dataset)
    body = {"dataset": dataset["id"], "format": "xlsx"}
    job = client.wait(client.call("POST", "/models/parcels/score", body))
    workbook = client.get(f"/jobs/{job['id']}/download").raise_for_status().content
    with ZipFile(io.BytesIO(workbook)) as parts:
        assert not any(MARKUP.encode() in parts.read(name) for name in parts.namelist())
    assert pl.read_excel(workbook)["note"].to_list() == [MARKUP] * 20
    assert client.upload(file=("scores.xlsx", workbook))["rows"] == 20


def test_a_worker_on_postgresql_and_redis(tmp_path, postgres_server, redis_server):
    urls = {
        "database_url": postgres_server.new_database(),
        "broker_url": redis_server.new_database(),
    }
    with Deployment(tmp_path, BIN / "graftwood", **urls) as deployment:
        migration = deployment.run("migrate")
        assert migration.returncode == 0, migration.stderr
        deployment.start("worker", "--concurrency", "1")
        deployment.serve()
        check_case(deployment.client, FOLDER / "cases/synthetic-missing-default.json")


def test_the_extras():
    subprocess.run([BIN / "python", "-c", ESTIMATOR], check=True)
