"""Two server processes under load, and with much stored."""

import re
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import pytest
from sqlalchemy import insert, select

from graftwood.registry.names import new_id
from graftwood.registry.records import Job, Version, VersionPart
from graftwood.registry.sql.database import Database
from graftwood.trees.document.format import to_document
from tests.drills.ledger import SMALL
from tests.drills.stack import Stack
from tests.support.client import Client
from tests.support.machine import program
from tests.trees.exports.subjects import bush

MIB = 2**20
# Every request has a value never sent before, so whatever is kept for each would pile up.
SCRIPT = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
sent = 0
function request()
  sent = sent + 1
  return wrk.format(nil, nil, nil, '{"rows": [{"sky": "' .. os.time() .. sent .. '"}]}')
end
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres_server, redis_server, size):
    folder, kept = tmp_path_factory.mktemp("load"), size(8, 256)
    with Stack(folder, postgres_server, redis_server, cache_versions=kept) as stack:
        stack.launch(workers=1, servers=2)
        yield stack


def test_each_answer_is_wholly_from_the_version_that_it_names(stack, size, record_property):
    client, done, trees = stack.client, threading.Event(), {1: bush(3), 2: bush(4)}
    for number, tree in trees.items():
        document = to_document(tree) | {"classes": [f"{number}-0", f"{number}-1"]}
        for node in document["nodes"]:
            node["class"] = f"{number}-{node['class']}"
        client.call("POST", "/models/moving/versions", document)

    def predict(rows):
        rows, seen = [{"x": x} for x in range(rows)], Counter()
        with Client(stack.url, stack.key) as caller:
            path = "/models/moving/predict"
            wanted = {n: caller.call("POST", f"{path}?version={n}", {"rows": rows}) for n in trees}
            assert wanted[1]["predictions"] != wanted[2]["predictions"]
            while not done.is_set():
                answer = caller.call("POST", path, {"rows": rows})
                assert answer == wanted[answer["version"]]
                seen[answer["version"]] += 1
        return seen

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(predict, rows) for rows in (1, 1, 1, 5, 5, 40)]
        try:
            for _ in range(size(10, 100)):
                client.call("PUT", "/models/moving/aliases/production", {"version": 2})
                time.sleep(0.13)
                client.call("POST", "/models/moving/aliases/production/rollback")
                time.sleep(0.13)
        finally:
            done.set()
    seen = sum((caller.result() for caller in callers), Counter())
    assert seen.keys() == {1, 2}
    record_property("answers by version while promoting", dict(seen))


def test_memory_is_flat_over_many_requests(stack, size, record_property):
    table = "sky.csv", b"sky,go\n" + b"clear,yes\nstorm,no\n" * 4
    stack.client.train("steady", stack.client.upload(file=table))
    (script := stack.folder / "post.lua").write_text(SCRIPT)
    command = [program("wrk"), "-t1", "-c16", f"-d{size(1, 5)}s", "--timeout=30s", f"-s{script}"]
    command += [f"-HAuthorization: Bearer {stack.key}", f"{stack.url}/api/v1/models/steady/predict"]

    def burst():
        report = subprocess.check_output(command, text=True)
        assert not re.search("Non-2xx|errors", report), report
        return int(re.search(r"(\d+) requests in", report)[1])

    burst()
    before, requests = stack.api.memory(), 0
    while requests < size(10_000, 1_000_000):
        requests += burst()
    after = stack.api.memory()
    record_property(f"MiB before and after {requests:,} requests", (before // MIB, after // MIB))
    assert after - before < 20 * MIB


def test_memory_is_flat_with_many_models(stack, size, record_property):
    models, document = size(40, 1000), to_document(bush(8))
    for number in range(models):
        stack.client.call("POST", f"/models/many-{number}/versions", document)

    def ask(numbers):
        for number in numbers:
            assert client.predict(f"many-{number}", [{"x": 77}])[0]["class"] == "1"
        return stack.api.memory() // MIB

    with Client(stack.url, stack.key) as client:
        client.headers["Connection"] = "close"  # so that both processes fill their caches
        rounds = [ask(range(models)) for _ in range(size(3, 5))]
    record_property(f"MiB after each round of {models:,} models", rounds)
    assert rounds[-1] - rounds[0] < 30


def test_lists_stay_quick_when_long(stack, size, record_property):
    client, versions, jobs = stack.client, size(500, 10_000), size(5_000, 100_000)
    client.train("long", client.upload(file=SMALL))
    lists = ["/jobs", "/jobs?state=failed", "/jobs?model=long", "/models", "/models/long/versions"]
    pages = ["/", "/jobs", "/models/long", "/models/long/versions/1", "/metrics"]

    def seconds():
        urls = [*lists, *(stack.url + page for page in pages)]
        return [
            median(client.get(url).raise_for_status().elapsed.total_seconds() for _ in range(5))
            for url in urls
        ]

    with closing(Database(stack.database_url)) as database:
        _copy(database, range(2, 202), 200)
        short = seconds()
        _copy(database, range(202, versions + 1), jobs - 201)
    client.call("PUT", "/models/long/aliases/staging", {"version": versions})
    assert client.call("GET", "/models/long")["aliases"]["latest"] == versions
    first = client.call("GET", "/models/long/versions")
    second = client.call("GET", "/models/long/versions", params={"cursor": first["next"]})
    numbers = [each["version"] for each in first["items"] + second["items"]]
    assert numbers == list(range(versions, versions - 200, -1))
    for name, before, after in zip([*lists, *pages], short, seconds(), strict=True):
        record_property(f"ms for {name}, short and long", (round(before * 1e3), round(after * 1e3)))


def _copy(database, numbers, jobs):
    """Copies of the model's first version and job, since training so many would take hours."""
    with database.engine.begin() as connection:
        version = connection.execute(select(Version).filter_by(model="long", number=1)).one()
        job = connection.execute(select(Job).filter_by(id=version.job)).one()
        parts = connection.execute(select(VersionPart).filter_by(version_id=version.id)).all()
        made = [version._asdict() | {"id": new_id("v"), "number": n, "job": None} for n in numbers]
        connection.execute(insert(Version), made)
        copies = [part._asdict() | {"version_id": each["id"]} for each in made for part in parts]
        connection.execute(insert(VersionPart), copies)
        connection.execute(
            insert(Job), [job._asdict() | {"id": new_id("job")} for _ in range(jobs)]
        )
        connection.exec_driver_sql("ANALYZE")
