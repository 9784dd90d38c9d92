"""Servers shared by the whole run, and the rule that CI may not skip tests."""

import gc
import os
import sys

import pytest

from tests.support.deployment import Deployment
from tests.support.machine import NO_SHARED
from tests.support.servers import Postgres, Redis

# The fixtures that are slow to start. `service` is that of tests/web.
SHARED = ("full", "browser", "embedded", "service")
STARTED = []


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail if a test is skipped for any reason but the absence of ../shared",
    )
    parser.addoption("--thorough", action="store_true", help="run the drills at their full size")


def pytest_configure():
    # Container images often forbid bytecode, and each process would then compile all of Graftwood.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # Tests run side by side, and the idle threads of these libraries spin.
    for library in ("OPENBLAS", "OMP"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")


def pytest_collection(session):
    if not session.config.pluginmanager.has_plugin("dsession"):  # xdist's leader collects nothing
        gc.disable()


def pytest_collection_finish():
    """What is loaded by now stays to the end, so the garbage collector need not walk it."""
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session")
def size(request):
    """Chooses between a drill's quick size and its thorough one."""
    return lambda quick, thorough: thorough if request.config.getoption("--thorough") else quick


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--thorough"):
        terminalreporter.section("figures")
        for report in terminalreporter.stats.get("passed", []):
            for name, value in report.user_properties:
                terminalreporter.write_line(f"{name}: {value}")


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, which works while another waits for a lease or a server."""
    return (yield) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Send the tests that share a service, or else a file, to the same xdist process."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(_group(item)))
    if hasattr(config, "workerinput"):  # the long groups start first, so that none ends alone
        items.sort(key=lambda item: item.get_closest_marker("xdist_group").args[0] not in SHARED)


def _group(item):
    return next((name for name in SHARED if name in item.fixturenames), item.path.stem)


def pytest_runtest_teardown(item, nextitem):
    """The groups that share a service come first. Past them, it would only use the processor."""
    if hasattr(item.config, "workerinput") and nextitem and _group(nextitem) not in SHARED:
        while STARTED:
            STARTED.pop().kill()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and session.config.getoption("--no-skips"):
        for report in reporter.stats.get("skipped", []):
            if NO_SHARED not in str(report.longrepr):
                reporter.write_line(f"\n--no-skips: {report.nodeid} was skipped", red=True)
                session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def redis_url(redis_server):
    return redis_server.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty, unmigrated database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'graftwood.db'}"
        return
    server = request.getfixturevalue("postgres_server")
    url = server.new_database()
    yield url
    server.drop_database(url)


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    """`graftwood serve` with no settings. It is shared, so give models names of your own."""
    with Deployment(tmp_path_factory.mktemp("embedded")) as deployment:
        STARTED.append(deployment.serve())
        yield deployment


@pytest.fixture(scope="session")
def full(tmp_path_factory, postgres_server, redis_server):
    """Two server processes and two workers on PostgreSQL and Redis, shared likewise."""
    urls = {
        "database_url": postgres_server.new_database(),
        "broker_url": redis_server.new_database(),
    }
    with Deployment(tmp_path_factory.mktemp("full"), **urls) as deployment:
        migration = deployment.invoke("migrate")
        assert migration.returncode == 0, migration.stderr
        for _ in range(2):
            deployment.start("worker", "--concurrency", "1")
        deployment.serve("--workers", "2")
        STARTED.extend(deployment.processes)
        yield deployment


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("embedded", "full")
    ]
)
def service(request):
    """Each of the two shared deployments in turn."""
    return request.getfixturevalue(request.param)
