"""Servers shared by the whole run, and the rule that CI may not skip tests."""

import pytest

from tests.support.machine import NO_SHARED
from tests.support.servers import Postgres, Redis


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail if a test is skipped for any reason but the absence of ../shared",
    )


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
        return f"sqlite:///{tmp_path / 'graftwood.db'}"
    return request.getfixturevalue("postgres_server").new_database()
