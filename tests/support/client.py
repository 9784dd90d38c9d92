"""A small client for a running service."""

from pathlib import Path

import httpx

from tests.support.machine import wait_until

# Long enough for a worker to compile the kernels on a busy machine.
PATIENCE_SECONDS = 240


class Client(httpx.Client):
    """Paths are relative to /api/v1. `get`, `post` and the rest return httpx responses."""

    def __init__(self, url, key):
        super().__init__(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {key}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            verify=False,  # plain HTTP on loopback; loading certificates is slow
        )

    def call(self, method, path, body=None, **options):
        """The JSON answer to a request that must succeed."""
        response = self.request(method, path, json=body, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def upload(self, **files):
        """Each file is a path or a (name, bytes) pair."""
        files = {
            field: (file.name, file.read_bytes()) if isinstance(file, Path) else file
            for field, file in files.items()
        }
        return self.call("POST", "/datasets", files=files)

    def wait(self, job, past=("queued", "running")):
        """The job, once its state is none of `past`."""

        def moved_on():
            now = self.call("GET", f"/jobs/{job['id']}")
            return now if now["state"] not in past else None

        return wait_until(moved_on, f"job {job['id']}", PATIENCE_SECONDS)

    def train(self, model, dataset, **options):
        """Train to the end, and return the new version's path."""
        body = {"dataset": dataset["id"], **options}
        job = self.wait(self.call("POST", f"/models/{model}/train", body))
        assert job["state"] == "succeeded", job
        return f"/models/{model}/versions/{job['result']['version']}"

    def predict(self, model, rows, **options):
        return self.call("POST", f"/models/{model}/predict", {"rows": rows, **options})[
            "predictions"
        ]
