"""Installed outside the checkout, Graftwood does the same job."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from numba.core.caching import UserProvidedCacheLocator

from graftwood.trees.kernels.compiler import cache_folder
from tests.support.conformance import FOLDER, check_case
from tests.support.deployment import Deployment
from tests.support.machine import REPO, program


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--no-cache", *arguments], check=True)


def from_wheel(folder):
    build = ["build", "--wheel", "--no-build-isolation", "--python", sys.executable]
    uv(*build, "--out-dir", folder, REPO)
    return next(folder.glob("*.whl"))


def from_git(_):
    program("git")
    if not (REPO / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{REPO.as_uri()}"


def lend_kernels(installed, cache):
    """Numba files kernels by their source's path, so a copy would compile them all again.

    It still checks the source's content, and compiles whatever differs from the checkout.
    """
    filed_under = UserProvidedCacheLocator.get_suitable_cache_subpath
    checkout = REPO / "service/graftwood"
    for package in (checkout / "trees/kernels").rglob("__init__.py"):
        folder = cache_folder(checkout / "trees/kernels", package.parent)
        compiled = folder / filed_under(package)
        if compiled.exists():
            twin = installed / package.relative_to(checkout)
            shutil.copytree(compiled, cache / folder.name / filed_under(twin))
    return cache


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment that borrows this one's libraries, but not its Graftwood.

    Python does not follow the .pth files of a borrowed folder, and the checkout is behind one.
    """
    folder = tmp_path_factory.mktemp("installed")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_installed_copy_trains_and_predicts(source, environment, tmp_path):
    python = environment / "bin/python"
    install = ["pip", "install", "--python", python, "--no-deps", "--no-build-isolation"]
    uv(*install, "--reinstall", source(tmp_path))
    where = [python, "-P", "-c", "import graftwood; print(graftwood.__file__)"]
    installed = Path(subprocess.check_output(where, text=True).strip()).parent
    assert installed.is_relative_to(environment)

    with Deployment(tmp_path, environment / "bin/graftwood") as deployment:
        deployment.environment["NUMBA_CACHE_DIR"] = str(lend_kernels(installed, tmp_path / "cache"))
        deployment.serve()
        check_case(deployment.client, FOLDER / "cases/synthetic-mixed-default.json")
        assert deployment.client.get(f"{deployment.url}/docs", follow_redirects=True).is_success
