"""The servers that `serving.py` measures, each as one process on one core."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import psutil
from flask import Flask, Response, jsonify, request

from graftwood.cli.processes.listener import Listener
from graftwood.client import Client

BENCHMARKS = Path(__file__).resolve().parent
MLSERVER = BENCHMARKS.parent / ".venv-mlserver" / "bin"
SERVER_CORE, CLIENT_CORE = (str(pick(os.sched_getaffinity(0))) for pick in (min, max))
PATIENCE_SECONDS = 300
# Run by MLServer's own Python, since a pickle suits only the scikit-learn that made it.
FIT = """
import sys, joblib, numpy, sklearn.tree
table = numpy.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1)
tree = sklearn.tree.DecisionTreeClassifier(
    criterion="entropy", min_samples_leaf=2, max_leaf_nodes=int(sys.argv[2]), random_state=0
)
labels = numpy.unique(table[:, -1], return_inverse=True)[1]
joblib.dump(tree.fit(table[:, :-1].astype(float), labels), "model.joblib")
"""

bare = Flask(__name__)


@bare.post("/predict")
def count_rows() -> Response:
    return jsonify(rows=len(request.get_json()["rows"]))


def wait_until(check: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if check():
                return
        time.sleep(0.1)
    raise SystemExit(f"Gave up waiting for {what}.")


def wait_for_quiet() -> None:
    servers = psutil.Process().children(recursive=True)

    def is_quiet() -> bool:
        before = sum(server.cpu_times().user for server in servers)
        time.sleep(0.5)
        return bool(sum(server.cpu_times().user for server in servers) - before < 0.05)

    wait_until(is_quiet, "the servers to be idle")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], folder: Path, ready: str, **variables: str) -> Iterator[None]:
    """A server on its core, once the URL `ready` answers."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GRAFTWOOD_")}
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed below
    process = subprocess.Popen(
        ["taskset", "-c", SERVER_CORE, *command],
        cwd=folder,
        env=environment | variables,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )

    def answers() -> bool:
        if process.poll() is not None:
            log.seek(0)
            raise SystemExit(f"{command[0]} ended:\n{log.read()}")
        return httpx.get(ready, trust_env=False).status_code in (200, 405)

    try:
        wait_until(answers, ready)
        yield
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        log.close()


@contextlib.contextmanager
def graftwood(folder: Path, key: str, database_url: str = "") -> Iterator[Client]:
    """A server on its core, and a client of it."""
    port = free_port()
    url, program = f"http://127.0.0.1:{port}", str(Path(sys.executable).with_name("graftwood"))
    command = [program, "serve", "--port", str(port), "--workers", "1"]
    settings = {"GRAFTWOOD_HOME": str(folder / "home"), "GRAFTWOOD_ADMIN_KEY": key}
    settings["GRAFTWOOD_DATABASE_URL"] = database_url  # empty counts as unset
    with (
        running(command, folder, f"{url}/readyz", **settings),
        Client(url, key, progress=False, warn=lambda _: None, trust_env=False) as server,
    ):
        yield server


@contextlib.contextmanager
def bare_flask() -> Iterator[str]:
    """Flask with no model and no key, on granian with Graftwood's own flags."""
    listener = Listener("127.0.0.1", free_port())
    command = [
        "serving_peers:bare" if part == "graftwood.web.wsgi:app" else part
        for part in listener.server_command(1)
    ]
    with running(command, BENCHMARKS, f"{listener.url}/predict", PYTHONPATH=str(BENCHMARKS)):
        yield f"{listener.url}/predict"


@contextlib.contextmanager
def mlserver(folder: Path, table: Path, leaves: int) -> Iterator[str]:
    """MLServer at its fastest: no worker pool, access log, metrics or compression."""
    python = str(MLSERVER / "python")
    if not (MLSERVER / "mlserver").exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, MLSERVER.parent], check=True)
        packages = ["mlserver==1.7.1", "mlserver-sklearn==1.7.1"]
        subprocess.run([*uv, "pip", "install", "-p", python, *packages], check=True)
    folder.mkdir()
    subprocess.run([python, "-c", FIT, table, str(leaves)], cwd=folder, check=True)
    port = free_port()
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    spared = {
        "parallel_workers": 0,
        "debug": False,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    model = {
        "name": "tree",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    (folder / "settings.json").write_text(json.dumps(server | spared))
    (folder / "model-settings.json").write_text(json.dumps(model))
    url = f"http://127.0.0.1:{port}/v2/models/tree"
    with running([str(MLSERVER / "mlserver"), "start", "."], folder, f"{url}/ready"):
        yield f"{url}/infer"
