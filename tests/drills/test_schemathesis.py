"""Requests made up from the OpenAPI document meet no 5xx, and no answer that it does not allow."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drills.ledger import SMALL
from tests.support.deployment import Deployment

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


@pytest.mark.timeout(1800)
def test_no_fault_and_no_mismatch(tmp_path, size, record_property):
    with Deployment(tmp_path, log_level="warning") as deployment:
        deployment.serve()
        client = deployment.client
        dataset = client.upload(file=SMALL)
        job = client.call("GET", client.train("real", dataset))["job"]
        # Made-up names alone would seldom get past a 404.
        real = {"name": "real", "number": 1, "version": "1", "alias": "production", "node": 0}
        real |= {"dataset_id": dataset["id"], "job_id": job}
        lines = [f'"path.{name}" = {value!r}' for name, value in real.items()]
        lines.append(f'"body.dataset" = "{dataset["id"]}"')
        (tmp_path / "real.toml").write_text("\n".join(["[parameters]", *lines]))
        (tmp_path / "none.toml").touch()

        def run(config, *options):
            command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config]
            command += ["run", f"{deployment.url}/openapi.json", "--seed=1", "--no-shrink"]
            command += [f"--checks={','.join(CHECKS)}", "--suppress-health-check=all"]
            command += ["--request-timeout=60"]  # the first preview loads the kernels
            # A made-up URL may be somebody's, and the server would look it up and post to it.
            command += [
                "--exclude-operation-id=create_webhook",
                "--exclude-operation-id=edit_webhook",
            ]
            command += [f"--header=Authorization: Bearer {deployment.key}", *options]
            environment = deployment.environment | {"no_proxy": "127.0.0.1"}
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            record_property(
                f"Schemathesis, {config}", re.search(r"\d+ generated.*", done.stdout)[0]
            )

        phases = size("--phases=fuzzing", "--phases=examples,coverage,fuzzing")
        run("real.toml", phases, f"--max-examples={size(3, 100)}", "--exclude-method=DELETE")
        if size(False, True):
            run("none.toml", phases, "--max-examples=50")
        assert "Traceback" not in deployment.processes[0].output
