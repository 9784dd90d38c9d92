import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from graftwood.cli.work.demo_table import demo_csv
from graftwood.jobs.compile_lock import cache_folder, compile_lock, is_compiling
from graftwood.jobs.compiling import NOTICE, warm_up
from graftwood.trees.kernels.ebp.prune import prune_subtree
from graftwood.trees.kernels.growing.grow import grow_slice
from graftwood.trees.kernels.pruners import raise_highest
from tests.support.conformance import FOLDER
from tests.support.deployment import Deployment
from tests.support.machine import wait_until


def test_one_compiles_at_a_time_and_others_can_tell(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "new"))
    order = []

    def second():
        with compile_lock():
            order.append("second")

    assert not is_compiling()
    with compile_lock():
        thread = threading.Thread(target=second)
        thread.start()
        thread.join(0.1)
        assert is_compiling()
        order.append("first")
    thread.join()
    assert order == ["first", "second"]
    assert not is_compiling()


CVP = {"method": "cvp", "critical_value": 0.1}


@pytest.fixture
def kernels(tmp_path):
    """A copy of the cache that lacks one small kernel, which the default recipe never calls."""
    warm_up()
    for kernel in (raise_highest, grow_slice, prune_subtree):
        folder = Path(kernel.stats.cache_path)
        shutil.copytree(folder, tmp_path / "kernels" / folder.relative_to(cache_folder()))
    for index in list(tmp_path.rglob("*raise_highest*.nbi")):
        index.rename(index.with_suffix(".lock"))
    for file in list(tmp_path.rglob("*raise_highest*.nbc")):
        file.unlink()
    return tmp_path / "kernels"


def train(kernels, *flags):
    """What `graftwood train` says, followed by the packages that it imported."""
    (table := kernels.with_name("loans.csv")).write_bytes(demo_csv())
    code = (
        "import sys; from graftwood.cli import main; main(standalone_mode=False); "
        "print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", code, "train", table, "--folds", "2", *flags]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(kernels)}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr


def test_train_compiles_and_imports_only_what_it_needs(kernels):
    before = set(kernels.rglob("*.nbc"))
    said = train(kernels)
    assert NOTICE not in said
    assert not {"sqlalchemy", "celery", "scipy.linalg"} & set(said.split())
    assert set(kernels.rglob("*.nbc")) == before

    assert NOTICE in train(kernels, "--prune", "cvp", "--set", "pruning.critical_value=0.1")
    (added,) = set(kernels.rglob("*.nbc")) - before
    assert "raise_highest" in added.name


def test_a_job_that_waits_for_a_kernel_keeps_its_lease_and_can_be_cancelled(kernels, tmp_path):
    with ExitStack() as locks, Deployment(tmp_path) as deployment:
        for path in kernels.rglob("*raise_highest*.lock"):  # as if another process compiled it
            fcntl.flock(locks.enter_context(path.open("ab")), fcntl.LOCK_EX)
        deployment.environment["NUMBA_CACHE_DIR"] = str(kernels)
        deployment.serve()
        client = deployment.client
        dataset = client.upload(file=FOLDER / "synthetic/mixed.csv")
        client.train("usual", dataset)

        body = {"dataset": dataset["id"], "pruning": CVP}
        kept, dropped = (client.call("POST", f"/models/{name}/train", body) for name in "ab")
        for job in (kept, dropped):
            assert client.wait(job, past=("queued",))["state"] == "running"
        with closing(sqlite3.connect(next(tmp_path.glob("home/*.db")), timeout=60)) as database:
            query = "SELECT lease_expires_at FROM jobs WHERE id = ?", [kept["id"]]
            leases = set()
            wait_until(
                lambda: leases.update(database.execute(*query)) or len(leases) > 4, "renewals"
            )
        client.call("POST", f"/jobs/{dropped['id']}/cancel")
        assert client.wait(dropped)["state"] == "cancelled"
        assert client.call("GET", f"/jobs/{kept['id']}")["state"] == "running"

        locks.close()
        assert client.wait(kept)["state"] == "succeeded"
