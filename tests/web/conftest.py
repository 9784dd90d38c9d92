"""One real service with a worker, shared by the tests of the API."""

import contextlib
import itertools

import pytest

from tests.support.client import Client
from tests.support.deployment import Deployment

# Parcels are late in storms, and in clear weather when they weigh over 40.
PARCELS = "weather,weight,status\n" + "".join(
    f"{weather},{weight},{'late' if weather == 'storm' or weight > 40 else 'on time'}\n"
    for weather in ("clear", "storm")
    for weight in (10, 15, 20, 25, 30, 35, 40, 50, 60, 70)
)
NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("api")) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture(scope="session")
def admin(service):
    return service.client


@pytest.fixture(scope="session")
def callers(service, admin):
    """A client for each role."""
    with contextlib.ExitStack() as stack:
        clients = {"admin": admin}
        for role in ("predict", "edit"):
            made = admin.call("POST", "/keys", {"name": role, "role": role})
            clients[role] = stack.enter_context(Client(service.url, made["key"]))
        yield clients


@pytest.fixture(scope="session")
def parcels(admin):
    return admin.upload(file=("parcels.csv", PARCELS.encode()))


@pytest.fixture(scope="session")
def model(admin, parcels):
    """The path of a model with one version, which no test may change."""
    admin.train("parcels", parcels)
    return "/models/parcels"


@pytest.fixture
def new_name():
    return f"model-{next(NUMBERS)}"


@pytest.fixture(scope="session")
def refused():
    """Check that a response is a problem document that holds some words; return its code."""

    def check(response, status, *words):
        assert response.status_code == status, response.text
        assert response.headers["Content-Type"] == "application/problem+json"
        problem = response.json()
        assert problem["status"] == status
        assert all(word in problem["detail"] for word in words), problem
        return problem["code"]

    return check


@pytest.fixture
def unlogged(admin, model, new_name):
    """The name of a test's own model, with the tree of the shared one."""
    tree = admin.call("GET", f"{model}/versions/1/tree")
    admin.call("POST", f"/models/{new_name}/versions", tree, params={"promote": "production"})
    return new_name


@pytest.fixture
def logged(admin, unlogged):
    """The same with its log on, and ids in the column `parcel`."""
    admin.call("PUT", f"/models/{unlogged}/log", {"id_column": "parcel"})
    return unlogged
