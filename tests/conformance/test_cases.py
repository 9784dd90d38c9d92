"""The service builds the trees that C4.5 builds, in both ways of running it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.conformance import CASES, check_case
from tests.support.machine import shared


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_synthetic_case(embedded, case):
    check_case(embedded.client, case)


def test_every_case_with_the_public_data(service):
    def check(cases):
        run = subprocess.run(
            [sys.executable, shared("conformance/check.py"), service.url, *cases],
            env={**os.environ, "GRAFTWOOD_KEY": service.key},
            capture_output=True,
            text=True,
        )
        assert run.stdout == f"{len(cases)} passed, 0 failed\n", run.stdout + run.stderr

    cases = sorted(shared("conformance/cases").glob("*.json"))
    assert len(cases) == 117
    with ThreadPoolExecutor() as pool:  # One half uploads while the other waits for its job.
        list(pool.map(check, (cases[::2], cases[1::2])))


def test_errors_on_the_census_data(service):
    data = shared("conformance/data")
    dataset = service.client.upload(file=data / "adult.data", names=data / "adult.names")
    service.client.train("census", dataset)

    *features, _ = [column["name"] for column in dataset["columns"]]
    lines = (data / "adult.test").read_text().splitlines()
    people = [line.rstrip(".").split(", ") for line in lines if ", " in line]
    rows = [
        {name: None if cell == "?" else cell for name, cell in zip(features, cells, strict=True)}
        for *cells, _ in people
    ]
    predictions = service.client.predict("census", rows)

    assert len(people) == 16_281
    assert (
        sum(p["class"] != cells[-1] for p, cells in zip(predictions, people, strict=True)) == 2284
    )
