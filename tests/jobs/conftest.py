from functools import partial

import pytest

from graftwood.jobs.submit import submit
from tests.jobs.helpers import open_backend, upload
from tests.registry.helpers import run


@pytest.fixture
def backend(tmp_path, database_url):
    with open_backend(home=tmp_path, database_url=database_url) as backend:
        yield backend


@pytest.fixture
def do(backend):
    return partial(run, backend.database)


@pytest.fixture
def dataset(backend):
    return upload(backend)


@pytest.fixture
def queue(backend, dataset):
    """Submit a training job."""
    return lambda **request: submit(backend, "train", "sizes", {"dataset": dataset.id, **request})
