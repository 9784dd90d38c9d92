"""What an earlier release stored still opens, and what was written against it still works."""

import copy
import gzip
import json
import pickle
import shutil
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from sklearn.base import clone

from graftwood.versions.bundle import read_bundle
from graftwood_migrations import pickles
from tests.releases.record import FOLDER, answer, estimator_rows
from tests.support.client import Client
from tests.support.deployment import Deployment

RELEASES = pytest.mark.parametrize(
    "release", [path.parent for path in FOLDER.glob("*/surface.json")], ids=lambda path: path.name
)
# A field that answers have lost, as the changelog says, and one that asking for them changes.
UNCOMPARED = ("/reading/edition", "/last_used_at")
# Upgrading adds the first, and asking for the answers adds the second.
LATER_EVENTS = ("answers_changed", "log_read")


def changes(old, new, place=""):
    """Where an answer has lost or changed something. It may gain fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if not f"{place}/{key}".endswith(UNCOMPARED):
                yield from changes(old[key], new.get(key, ...), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{place}/{index}")
    elif new != (pytest.approx(old) if isinstance(old, float) else old):
        yield place


def load_plainly(path, _folder):
    return pickle.loads(path.read_bytes())


def load_converted(path, folder):
    moved = shutil.copy(path, folder)
    assert CliRunner().invoke(pickles.main, [str(moved)]).exit_code == 0
    converted = (folder / path.name).read_bytes()
    assert b"graftwood.trees" not in converted
    assert b"graftwood_migrations" not in converted
    return pickle.loads(converted)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("load", [load_plainly, load_converted])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("estimators/*.pickle")), ids=lambda p: p.stem)
def test_its_pickled_estimators_predict_the_same(path, load, tmp_path):
    recorded = load(path, tmp_path)
    assert recorded
    for was in recorded:
        estimator, rows = was["estimator"], estimator_rows(was["rows"])
        assert estimator.predict(rows).tolist() == was["classes"]
        if was["probabilities"]:
            assert not list(changes(was["probabilities"], estimator.predict_proba(rows).tolist()))
        assert not list(changes(was["document"], estimator.to_document()))
        assert clone(estimator).fit(rows, was["classes"]).get_params() == estimator.get_params()


def check_it_moves_whole(client, version):
    """The records that check a bundle neither refuse nor drop what a release stored."""
    bundle = client.call("GET", f"{version}/export?format=bundle")
    bundle["metrics"].pop("stopping", None)  # nothing reads it
    read = read_bundle(copy.deepcopy(bundle)).bundle
    assert not list(changes(bundle | {"evaluations": []}, read | {"evaluations": []}))


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/bundles.json.gz")), ids=lambda p: p.parent.name
)
def test_its_bundles_are_read_whole(path):
    for bundle in json.loads(gzip.decompress(path.read_bytes())):
        read = read_bundle(copy.deepcopy(bundle)).bundle
        assert not list(changes(bundle | {"evaluations": []}, read | {"evaluations": []}))


def check_store(deployment, release, is_restored=False):
    expected = json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))
    with Client(deployment.url, expected["key"]) as client:
        traffic = client.call("GET", "/models/loans/versions/3/traffic?hours=100000")
        assert traffic["rows"] == 3
        for path, body, was in expected["answers"]:
            now = answer(client, path, body)
            for side in (was, now) if path.startswith("/history") else ():
                side["items"] = [e for e in side["items"] if e["action"] not in LATER_EVENTS]
            if is_restored and path == "/webhooks":  # restoring pauses them
                for old, new in zip(was["items"], now["items"], strict=True):
                    old |= {"state": "paused", "paused": True, "paused_at": new["paused_at"]}
            assert not list(changes(was, now, path))
        for model in client.call("GET", "/models")["items"]:
            for version in client.call("GET", f"/models/{model['name']}/versions")["items"]:
                check_it_moves_whole(
                    client, f"/models/{model['name']}/versions/{version['version']}"
                )
        job = client.call("POST", "/models/loans/versions/1/prune", {"pruning": {}})
        assert client.wait(job)["result"] == {"model": "loans", "version": 4}
        trees = [client.call("GET", f"/models/loans/versions/{n}/tree") for n in (1, 4)]
        assert trees[0] == trees[1]
        assert client.call("POST", "/models/loans/aliases/production/rollback")["version"] == 1


@RELEASES
def test_its_data_folder_opens(release, tmp_path):
    with ZipFile(release / "home.zip") as archive:
        archive.extractall(tmp_path / "home")
    with Deployment(tmp_path, traffic_days=100_000) as deployment:
        deployment.serve()
        check_store(deployment, release)


@RELEASES
def test_its_embedded_backup_restores_into_postgresql(release, tmp_path, postgres_server):
    url = postgres_server.new_database()
    with Deployment(tmp_path, database_url=url, traffic_days=100_000) as deployment:
        restored = deployment.run("restore", str(release / "backup.zip"))
        assert restored.returncode == 0, restored.stderr
        deployment.serve()
        check_store(deployment, release, is_restored=True)
