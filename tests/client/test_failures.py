"""The client against a server that is full, limited or behind a failing proxy, and Ctrl-C."""

import signal
import subprocess
import sys
from email.utils import formatdate
from functools import partial
from time import time

import httpx
import pytest

from graftwood.client import Client, GraftwoodError, predicting, transport
from graftwood.errors import LimitError, UnavailableError
from graftwood.estimator import TreeClassifier
from tests.support.deployment import Deployment
from tests.support.machine import wait_until

MOST_BYTES = 4096


@pytest.fixture(scope="module")
def cramped(tmp_path_factory, postgres_server, redis_server):
    """A server with low limits and no worker, so that a job stays in its queue of one."""
    with Deployment(
        tmp_path_factory.mktemp("cramped"),
        database_url=postgres_server.new_database(),
        broker_url=redis_server.new_database(),
        max_predict_bytes=MOST_BYTES,
        max_queued_jobs=1,
    ) as deployment:
        assert deployment.invoke("migrate").returncode == 0
        deployment.serve("--workers", "1")
        yield deployment


@pytest.fixture
def server(cramped, connect, model, loans):
    """A client of it, with a model whose log is on."""
    server = connect(cramped)
    server.publish(model, TreeClassifier().fit(loans[["score", "home"]], loans.bad))
    server.call("PUT", f"/models/{model}/log", json={"id_column": "loan"})
    yield server
    for job in cramped.client.call("GET", "/jobs")["items"]:
        cramped.client.post(f"/jobs/{job['id']}/cancel")


class Clock:
    """In place of the module `time`, so that waits are noted and take none."""

    time = staticmethod(time)

    def __init__(self):
        self.waits, self.meanwhile = [], lambda: None

    def monotonic(self):
        return 1 + sum(self.waits)

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.meanwhile()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(transport, "time", clock := Clock())
    return clock


def refusal(status, code, wait):
    problem = {"code": code, "detail": "Not now."}
    return httpx.Response(status, json=problem, headers={"Retry-After": wait})


def logged_ids(server, model):
    """Those in the log, once a last row has been shipped after them."""
    server.call("POST", f"/models/{model}/predict", json={"rows": [{"loan": "last", "score": 1}]})

    def shipped():
        ids = [each["id"] for each in server.items(f"/models/{model}/log/entries")]
        return ids if "last" in ids else None

    return sorted(each for each in wait_until(shipped, "the last entry", 120) if each != "last")


def test_a_large_frame_goes_as_arrow_within_the_limit_and_is_logged_once(
    server, model, loans, wire
):
    assert server.predict(model, loans)["class"].equals(loans.bad)
    requests = wire.posts("/predict")
    assert len(requests) > 2
    assert {each.headers["Content-Type"] for each in requests} == set(predicting.ARROW.values())
    assert max(len(each.content) for each in requests) <= MOST_BYTES
    assert logged_ids(server, model) == sorted(loans.index)


def test_batches_shrink_when_the_answer_is_what_passes_the_limit(server, model, loans):
    assert server.predict(model, loans, explain=True)["class"].equals(loans.bad)
    assert logged_ids(server, model) == sorted(loans.index)
    with pytest.raises(LimitError):
        server.predict(model, loans[:1].assign(home="x" * MOST_BYTES))


def test_a_bad_row_is_named_by_its_place_in_the_frame(server, model, loans):
    frame = loans.astype({"score": object})
    frame.iloc[289, 0] = "high"
    with pytest.raises(GraftwoodError, match=r"^Row 290\b"):
        server.predict(model, frame)
    answers = server.predict(model, frame, on_error="row")
    assert answers.error_detail.dropna().str[:7].to_dict() == {loans.index[289]: "Row 290"}
    assert answers["class"].dropna().eq(loans.bad.drop(loans.index[289])).all()


def test_a_promotion_does_not_change_the_tree_halfway(server, cramped, model, loans, wire):
    opposite = server.publish(model, TreeClassifier().fit(loans[["score", "home"]], 1 - loans.bad))

    def promote_after(request, send):
        response = send(request)
        cramped.client.call(
            "PUT", f"/models/{model}/aliases/production", {"version": opposite.version}
        )
        return response

    wire.meddle = promote_after
    assert server.predict(model, loans)["class"].equals(loans.bad)
    assert server.predict(model, loans)["class"].equals(1 - loans.bad)


def test_refused_predictions_wait_as_told_and_are_logged_once(server, model, loans, wire, clock):
    later = formatdate(time() + 3600, usegmt=True)
    turns = [None, (429, "server_busy", "7"), (503, "spool_full", "9"), None, (503, "x", later)]

    def refuse(request, send):
        turn = turns.pop(0) if turns and request.method == "POST" else None
        return refusal(*turn) if turn else send(request)

    wire.meddle, server.retry_seconds = refuse, 4000
    assert server.predict(model, loans)["class"].equals(loans.bad)
    assert clock.waits == [7, 9, pytest.approx(3600, abs=300)]
    assert logged_ids(server, model) == sorted(loans.index)


def lose_reply(failure, ending, request, send, times):
    """Let the server do the work, and then fail as a proxy or a network may."""
    response = send(request)
    if not (request.url.path.endswith(ending) and times):
        return response
    times.pop()
    response.read()
    if failure is None:
        raise httpx.ReadError("The connection was reset.")
    return httpx.Response(failure, text="<h1>Bad gateway</h1>")


@pytest.mark.parametrize("failure", [None, 502, 503, 504])
def test_a_prediction_whose_reply_is_lost_is_not_sent_again(server, model, loans, wire, failure):
    wire.meddle = partial(lose_reply, failure, "/predict", times=[1])
    with pytest.raises(UnavailableError):
        server.predict(model, loans[:5])
    assert logged_ids(server, model) == sorted(loans.index[:5])


def jobs_of(cramped, model):
    return [job for job in cramped.client.call("GET", "/jobs")["items"] if job["model"] == model]


def cancel_when_polled(cramped, meddle):
    def meddled(request, send):
        if "/jobs/" in request.url.path:
            cramped.client.post(f"{request.url}/cancel")
        return meddle(request, send)

    return meddled


@pytest.mark.parametrize("failure", [None, 504])
def test_a_job_whose_reply_is_lost_is_asked_for_again_and_made_once(
    server, cramped, model, loans, wire, clock, failure
):
    wire.meddle = cancel_when_polled(cramped, partial(lose_reply, failure, "/score", times=[1, 2]))
    with pytest.raises(GraftwoodError) as ended:
        server.score(model, loans)
    assert ended.value.code == "job_cancelled"
    assert (len(wire.posts("/score")), len(jobs_of(cramped, model))) == (3, 1)


def test_a_full_queue_is_waited_for_but_not_for_ever(server, cramped, model, loans, wire, clock):
    dataset = server.upload(loans)
    other = server.call("POST", f"/models/{model}/train", json={"dataset": dataset["id"]})
    server.retry_seconds = 12
    with pytest.raises(UnavailableError) as ended:
        server.train(model, dataset)
    assert (ended.value.code, clock.waits) == ("queue_full", [5, 5])

    clock.meanwhile = lambda: cramped.client.post(f"/jobs/{other['id']}/cancel")
    wire.meddle = cancel_when_polled(cramped, wire.meddle)
    with pytest.raises(GraftwoodError, match="cancelled"):
        server.train(model, dataset)
    assert (clock.waits, len(jobs_of(cramped, model))) == ([5, 5, 5], 2)


def test_an_upload_that_is_turned_away_is_sent_again_whole(server, loans, wire, clock):
    turns = [refusal(429, "server_busy", "1")]
    wire.meddle = lambda request, send: turns.pop() if turns else send(request)
    assert server.upload(loans)["rows"] == len(loans)


def test_a_wait_shows_a_bar_and_ctrl_c_cancels_the_job(server, cramped, model, loans, tmp_path):
    program = f"""if True:
        import signal
        from graftwood.client import Client
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background run ignores it
        server = Client(progress=True, trust_env=False)
        server.train({model!r}, {server.upload(loans)["id"]!r})
    """
    environment = cramped.environment | {"GRAFTWOOD_URL": cramped.url, "GRAFTWOOD_KEY": cramped.key}
    with (
        (said := tmp_path / "said").open("w") as stderr,
        subprocess.Popen([sys.executable, "-c", program], env=environment, stderr=stderr) as run,
    ):
        try:
            wait_until(lambda: b"queued" in said.read_bytes(), "the bar", 120)
        finally:
            run.send_signal(signal.SIGINT)
    [job] = jobs_of(cramped, model)
    assert (job["state"], run.returncode) == ("cancelled", -signal.SIGINT)
    assert "Training:   0%" in said.read_text()
    assert f"Cancelled the job {job['id']}." in said.read_text()


def test_a_missing_address_or_key_is_named(cramped, monkeypatch):
    monkeypatch.delenv("GRAFTWOOD_URL", raising=False)
    monkeypatch.delenv("GRAFTWOOD_KEY", raising=False)
    for server, words in [(Client(), "GRAFTWOOD_URL"), (Client(cramped.url), "GRAFTWOOD_KEY")]:
        with pytest.raises(GraftwoodError, match=words):
            server.models()
