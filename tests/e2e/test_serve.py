"""`graftwood serve` as a process: starting, stopping, crashing and starting again."""

import json
import os
import re
import signal
import socket
import subprocess
import time

from graftwood.cli.processes.http_server import STOP_SECONDS
from graftwood.priority import NICENESS
from tests.support.client import Client
from tests.support.conformance import FOLDER
from tests.support.deployment import Deployment
from tests.support.machine import program, wait_for_exit, wait_until

TABLE = FOLDER / "synthetic/mixed.csv"


def paste_curl_line(serve):
    program("curl")
    line = re.search(r"^ *(curl .*)$", serve.output, re.MULTILINE)[1]
    return json.loads(subprocess.check_output(["sh", "-c", line]))


def test_the_demo_works_as_pasted_and_a_restart_keeps_everything(tmp_path):
    with Deployment(tmp_path, admin_key=None) as deployment:
        first = deployment.serve("--demo")
        first.wait_to_say("Ctrl-C")
        answer = paste_curl_line(first)
        assert answer["predictions"][0]["class"] == "defaulted"
        assert answer["warnings"] == []
        key = re.search(r"GRAFTWOOD_KEY=(\S+)", first.output)[1]

        children = first.descendants()
        os.killpg(first.popen.pid, signal.SIGINT)  # as Ctrl-C does
        assert first.popen.wait(30) == 0
        wait_for_exit(children)
        assert "Traceback" not in first.output

        second = deployment.serve("--demo")
        second.wait_to_say("Ctrl-C")
        assert paste_curl_line(second) == paste_curl_line(first) == answer
        assert key not in second.output
        with Client(deployment.url, key) as client:
            [demo] = [k for k in client.call("GET", "/keys")["items"] if k["name"] == "demo"]
            assert demo["models"] == [answer["model"]]
            model = f"/models/{answer['model']}"
            assert len(client.call("GET", f"{model}/versions")["items"]) == 1
            nodes = client.call("GET", f"{model}/versions/1/tree")["nodes"]
        assert any(node.get("grafted") for node in nodes)
        assert {"threshold", "value"} <= {node.get("test") for node in nodes}

        children = second.descendants()
        second.popen.terminate()
        assert second.popen.wait(30) == 0
        wait_for_exit(children)


def test_a_dead_worker_is_replaced_and_no_child_survives_sigkill(tmp_path):
    with Deployment(tmp_path) as deployment:
        serve, client = deployment.serve(), deployment.client
        dataset = client.upload(file=TABLE)
        client.train("before", dataset)
        tether = next(p for p in serve.descendants() if "graftwood_worker" in p.cmdline())
        worker = tether.children(recursive=True)

        api = next(p for p in serve.descendants() if "graftwood.web.wsgi:app" in p.cmdline())
        assert worker[0].nice() == min(api.nice() + NICENESS, 19)
        assert os.getsid(worker[0].pid) == os.getsid(api.pid)  # or priority counts for nothing

        worker[0].kill()

        wait_for_exit(worker)
        client.train("after", dataset)
        assert "The worker stopped" in serve.output

        children = serve.descendants()
        serve.popen.kill()
        serve.popen.wait()
        wait_for_exit(children)


def test_a_cold_start_serves_says_that_it_compiles_and_stops_when_asked(tmp_path):
    with Deployment(tmp_path) as deployment:
        deployment.environment["NUMBA_CACHE_DIR"] = str(tmp_path / "kernels")
        serve, client = deployment.serve(), deployment.client
        serve.wait_to_say("Compiling the learner")
        serve.wait_for(
            lambda: client.get(f"{deployment.url}/readyz").json() == {"status": "compiling"},
            "/readyz to say so",
        )
        dataset = client.upload(file=TABLE)
        job = client.call("POST", "/models/early/train", {"dataset": dataset["id"]})
        assert job["state"] == "queued"

        children = serve.descendants()
        assert serve.stop() == 0
        wait_for_exit(children)
        assert "Traceback" not in serve.output


def test_it_stops_at_once_while_the_api_is_loading(tmp_path):
    with Deployment(tmp_path) as deployment:
        serve = deployment.start("serve", "--port", str(deployment.port))

        def is_loading():  # in granian's child, which is below granian and its tether
            return any(p.children() for t in serve.family()[0].children() for p in t.children())

        serve.wait_for(is_loading, "the API began to load")
        time.sleep(0.3)
        children, began = serve.descendants(), time.monotonic()
        serve.stop()
        wait_for_exit(children)
        assert time.monotonic() - began < STOP_SECONDS - 5


def test_it_listens_on_loopback_alone(embedded):
    addresses = {
        connection.laddr.ip
        for process in embedded.processes[0].descendants()
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert addresses == {"127.0.0.1"}


def test_a_port_in_use_is_refused_before_anything_is_made(tmp_path):
    # The HTTP server shares ports in this way, so it would not notice a second Graftwood.
    with (
        Deployment(tmp_path) as deployment,
        socket.create_server(("127.0.0.1", deployment.port), reuse_port=True),
    ):
        result = deployment.run("serve", "--port", str(deployment.port))
    assert result.returncode == 1
    assert f"Port {deployment.port} is already in use" in result.stderr
    assert not list(tmp_path.rglob("*.db"))


def test_keys_made_and_revoked_by_command_reach_the_running_service(embedded):
    key = embedded.invoke("keys", "create", "reporting", "--role", "edit").stdout.strip()
    with Client(embedded.url, key) as client:
        assert client.get("/models").status_code == 200
        listing = embedded.invoke("keys", "list").stdout
        assert key not in listing
        key_id, role, *_ = next(row for row in listing.splitlines() if "reporting" in row).split()
        assert role == "edit"

        assert embedded.invoke("keys", "revoke", key_id).returncode == 0

        wait_until(lambda: client.get("/models").status_code == 401, "the key to be refused")
