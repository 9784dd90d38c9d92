"""Servers shared by the whole run, and the rule that CI may not skip tests."""

import pytest

from tests.support.deployment import Deployment
from tests.support.machine import NO_SHARED
from tests.support.servers import Postgres, Redis


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail if a test is skipped for any reason but the absence of ../shared",
    )
    parser.addoption("--thorough", action="store_true", help="run the drills at their full size")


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that share a service, or else a file, to the same xdist process."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            services = [name for name in ("full", "embedded") if name in item.fixturenames]
            item.add_marker(pytest.mark.xdist_group(services[0] if services else item.path.stem))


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
        deployment.serve()
        yield deployment


@pytest.fixture(scope="session")
def full(tmp_path_factory, postgres_server, redis_server):
    """Two server processes and two workers on PostgreSQL and Redis, shared likewise."""
    urls = {
        "database_url": postgres_server.new_database(),
        "broker_url": redis_server.new_database(),
    }
    with Deployment(tmp_path_factory.mktemp("full"), **urls) as deployment:
        migration = deployment.run("migrate")
        assert migration.returncode == 0, migration.stderr
        for _ in range(2):
            deployment.start("worker", "--concurrency", "1")
        deployment.serve("--workers", "2")
        yield deployment


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("embedded", "full")
    ]
)
def service(request):
    """Each of the two shared deployments in turn."""
    return request.getfixturevalue(request.param)
