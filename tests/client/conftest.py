import itertools

import httpx
import numpy as np
import pandas as pd
import pytest

from graftwood.client import Client

NUMBERS = itertools.count()


class Wire(httpx.HTTPTransport):
    """The way to a real server. It keeps each request, and lets `meddle` stand in for a proxy."""

    def __init__(self):
        super().__init__(verify=False)  # plain HTTP on loopback; loading certificates is slow
        self.requests = []

    def meddle(self, request, send):
        return send(request)

    def handle_request(self, request):
        request.read()
        self.requests.append(request)
        return self.meddle(request, super().handle_request)

    def posts(self, ending):
        return [r for r in self.requests if r.method == "POST" and r.url.path.endswith(ending)]


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture
def warned():
    return []


@pytest.fixture
def connect(wire, warned):
    def connect(deployment, key=None, **options):
        options = {"transport": wire, "trust_env": False, "warn": warned.append} | options
        return Client(deployment.url, key or deployment.key, **options)

    with wire:
        yield connect


@pytest.fixture
def server(embedded, connect):
    return connect(embedded)


@pytest.fixture
def model():
    """A name that no other test uses."""
    return f"client-{next(NUMBERS)}"


@pytest.fixture
def loans():
    """Loans by their id, which are bad if the score is low and the home is rented."""
    chance = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"score": chance.integers(0, 20, 300) * 10, "home": chance.choice(["own", "rent"], 300)},
        pd.Index([f"L{n}" for n in chance.permutation(300)], name="loan"),
    )
    return frame.assign(bad=((frame.score < 100) & (frame.home == "rent")).astype(int))
