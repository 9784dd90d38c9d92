"""What a drill has been promised, and the audit that holds the service to it."""

import itertools
import uuid
from collections import Counter
from functools import cache

import httpx
import numpy as np
import polars as pl

from tests.support.machine import wait_until

SMALL = "small.csv", b"x,y\n" + b"1,low\n9,high\n" * 4
UNFINISHED = "queued", "running"
MODELS = (f"drill-{number}" for number in itertools.count())


@cache
def noise():
    cells = np.random.default_rng(0).integers(0, 500, (8, 12_000))
    frame = pl.DataFrame({f"x{index}": column for index, column in enumerate(cells)})
    return "noise.csv", frame.with_columns(x7=cells[7] % 3).write_csv().encode()


class Ledger:
    """Submits jobs to a model of its own, and remembers those that were accepted."""

    def __init__(self, client):
        self.client, self.model, self.jobs = client, next(MODELS), []
        self.small, self.noise = (client.upload(file=file)["id"] for file in (SMALL, noise()))

    def insist(self, method, path, **options):
        """Retry through an outage, as a careful caller would."""

        def answered():
            try:
                response = self.client.request(method, path, **options)
            except httpx.TransportError:
                return None
            assert response.is_success or response.status_code in (409, 503), response.text
            return response if response.status_code != 503 else None

        return wait_until(answered, f"{method} {path}")

    def submit(self, folds=None, kind="train", **options):
        """With `folds` it takes a while: about a second for every 25."""
        body = {"dataset": self.noise if folds else self.small, "folds": folds, **options}
        if folds and kind == "train":  # unlike C4.5, CART grows a large tree from noise
            body = {"growth": {"algorithm": "cart"}, "pruning": {"method": "none"}} | body
        once = {"Idempotency-Key": uuid.uuid4().hex}
        job = self.insist("POST", f"/models/{self.model}/{kind}", json=body, headers=once).json()
        self.jobs.append(job["id"])
        return job

    def under_way(self, folds=30):
        job = self.client.wait(self.submit(folds), past=("queued",))
        assert job["state"] == "running"
        return job

    def look(self, job):
        return self.insist("GET", f"/jobs/{job['id']}").json()

    def audit(self):
        """Wait for the end. Each job has exactly one version or a reason; count them by outcome."""

        def ended():
            if any(self._list("/jobs", model=self.model, state=each) for each in UNFINISHED):
                return None
            jobs = self._list("/jobs", model=self.model)
            return all(job["finished_at"] for job in jobs) and jobs

        jobs = wait_until(ended, "every job to end", 200)
        assert sorted(job["id"] for job in jobs) == sorted(self.jobs)
        versions = self._list(f"/models/{self.model}/versions")
        made = {job["id"]: job["result"]["version"] for job in jobs if job["state"] == "succeeded"}
        assert sorted((each["job"], each["version"]) for each in versions) == sorted(made.items())
        assert sorted(made.values()) == list(range(1, len(made) + 1))
        return Counter(job["error"]["code"] if job["error"] else job["state"] for job in jobs)

    def _list(self, path, **query):
        items, query = [], query | {"limit": 1000}
        while True:
            page = self.insist("GET", path, params=query).json()
            items += page["items"]
            if not page["next"]:
                return items
            query["cursor"] = page["next"]
