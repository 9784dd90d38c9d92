"""A replay that 0.2.0 stored compared with the logged answers, and its pages say so."""

import gzip
import json
from zipfile import ZipFile

from tests.releases.record import FOLDER
from tests.support.client import Client
from tests.support.deployment import Deployment


def test_it_opens_and_is_not_taken_for_a_verdict_against_production(tmp_path):
    with ZipFile(FOLDER / "0.2.0/home.zip") as archive:
        archive.extractall(tmp_path / "home")
    key = json.loads(gzip.decompress((FOLDER / "0.2.0/answers.json.gz").read_bytes()))["key"]
    with Deployment(tmp_path) as deployment:
        deployment.serve()
        with Client(deployment.url, key) as client:
            [job] = [j for j in client.call("GET", "/jobs")["items"] if j["kind"] == "replay"]
            own, challenger = (
                client.get(deployment.url + path).raise_for_status().text
                for path in (f"/jobs/{job['id']}", "/models/screening/challenger")
            )
    assert "the logged answers" in own
    assert "did not compare it with version 1" in challenger
