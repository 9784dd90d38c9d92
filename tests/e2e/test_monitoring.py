"""Two server processes and a worker, watched through the API, /metrics and their logs."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Client
from tests.support.deployment import Deployment
from tests.support.machine import wait_until

TABLE = "sky,wind,go\n" + "".join(
    f"{sky},{wind},{'yes' if sky == 'clear' and wind < 30 else 'no'}\n"
    for sky in ("clear", "storm", "storm")
    for wind in range(40)
)
ROUTE = "POST /api/v1/models/<name>/predict"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("watched"), log_format="json") as deployment:
        deployment.serve("--workers", "2")
        dataset = deployment.client.upload(file=("sails.csv", TABLE.encode()))
        deployment.client.headers["X-Request-Id"] = "trace-me"
        deployment.client.train("sails", dataset)
        del deployment.client.headers["X-Request-Id"]
        for _ in range(40):  # a connection each, so that both processes get some
            with Client(deployment.url, deployment.key) as client:
                client.predict("sails", [{"sky": "clear", "wind": 3}, {"sky": "secret fog"}])
        columns = {"sky": ["clear"] * 200, "wind": [None] * 200}
        deployment.client.call("POST", "/models/sails/predict", {"columns": columns})
        deployment.client.post("/models/sails/predict", json={"rows": [{"wind": "secret gale"}]})
        yield deployment


def traffic(deployment):
    return deployment.client.call("GET", "/models/sails/versions/1/traffic")


def samples(deployment):
    """Each value, by the metric's name and then its labels' values in the order of their names."""
    text = deployment.client.get(f"{deployment.url}/metrics").text
    return {
        (
            sample.name.removeprefix("graftwood_"),
            *map(sample.labels.get, sorted(sample.labels)),
        ): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_traffic_says_where_it_left_the_training_data(watched):
    wait_until(lambda: traffic(watched)["requests"] == 41, "both processes' counts")
    report = traffic(watched)
    assert (report["rows"], report["fallbacks"]) == (280, 40)
    assert report["classes"] == {"yes": 240, "no": 40}
    assert report["missing"] == {"wind": 200}
    assert [(each["node"], each["rows"]) for each in report["nodes"]] == [
        (0, 280),
        (1, 240),
        (2, 40),
    ]
    unseen = {"node": 0, "feature": "sky", "reason": "unseen_value", "rows": 40}
    assert report["values"] == [unseen | {"value": "secret fog"}]
    shares = {each["path"][-1]: each["share"] for each in report["departures"]}
    assert (shares["sky = clear"], shares["sky = storm"]) == (240 / 280, 0)
    assert report["fallbacks_by_node"] == [unseen | {"path": []}]
    assert sum(hour["rows"] for hour in report["series"]) == 280


def test_metrics_add_up_over_the_processes(watched):
    wait_until(lambda: samples(watched).get(("http_requests_total", ROUTE, "422")), "the refusal")
    wait_until(lambda: samples(watched)["http_requests_total", ROUTE, "200"] == 41, "the counts")
    found = samples(watched)
    assert found["http_request_duration_seconds_bucket", "+Inf", ROUTE] == 42
    assert found["http_request_duration_seconds_bucket", "60", ROUTE] == 42
    assert found["job_duration_seconds_bucket", "train", "3600", "succeeded"] == 1
    assert found["predicted_rows_total", "sails"] == 280
    assert found["fallbacks_total", "sails", "unseen_value"] == 40
    assert found["job_duration_seconds_count", "train", "succeeded"] == 1
    assert found["jobs_queued",] == 0


def test_a_request_id_follows_its_job_and_no_secret_is_logged(watched):
    output = watched.processes[0].output
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    traced = [line for line in lines if line.get("request_id") == "trace-me"]
    assert {"graftwood.web.observing", "graftwood.jobs.runner"} <= {t["logger"] for t in traced}
    assert any(line.get("status") == 422 for line in lines)
    assert "secret" not in output
    assert watched.key not in output


def test_the_last_counts_are_written_at_shutdown(watched):
    watched.client.train("last", watched.client.upload(file=("sails.csv", TABLE.encode())))
    watched.client.predict("last", [{"sky": "clear"}])
    watched.processes[0].stop()
    watched.serve()
    assert watched.client.call("GET", "/models/last/versions/1/traffic")["rows"] == 1
