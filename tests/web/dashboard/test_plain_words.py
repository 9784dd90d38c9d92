"""Pages say what is so, in the words of the person who reads them."""

import html
import json
import re

import pytest

from graftwood.cli.work.demo_table import demo_csv
from tests.web.dashboard.test_short_rules import section


@pytest.fixture(scope="module")
def client(embedded):
    return embedded.client


@pytest.fixture(scope="module")
def dataset(client):
    return client.upload(file=("plain.csv", demo_csv()))


def page(client, path):
    return client.get(client.base_url.copy_with(path=path)).raise_for_status()


def edited(client, version, *edits):
    made = client.wait(client.call("POST", f"{version}/edit", {"edits": edits}))["result"]
    return f"/models/{made['model']}/versions/{made['version']}"


SPLIT = {"op": "split", "node": 0, "feature": "income", "threshold": 40000}
GROW = {"op": "grow", "node": 1, "max_leaves": 4}


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ({}, ()),
        ({"max_leaves": 4}, ()),
        ({"pruning": {"method": "pep"}}, ()),
        ({"pruning": {"method": "ccp"}}, ()),
        ({}, (SPLIT, GROW)),
        ({"growth": {"algorithm": "compact", "guided": False}}, (SPLIT, GROW)),
    ],
)
def test_the_slider_opens_on_the_version_and_has_other_sizes(client, dataset, options, edits):
    version = client.train("plain-slider", dataset, **options)
    version = edited(client, version, *edits) if edits else version
    found = re.search(r"value=\"(\d+)\" data-stops='(.*?)'", page(client, f"{version}/slider").text)
    views = [stop["view"] for stop in json.loads(html.unescape(found[2]))]

    def branches(view):
        address = client.base_url.copy_with(path=f"{version}/nodes")
        nodes = client.get(address, params={**view, "budget": 2000}).json()["nodes"]
        return [node["branch"] for node in nodes]

    assert branches(views[int(found[1])]) == branches({})
    assert len(branches(views[0])) != len(branches(views[-1]))


def test_a_report_lists_only_the_options_that_played_a_part(client, dataset):
    compact = client.train(
        "plain-report", dataset, growth={"algorithm": "compact", "guided": False}
    )
    listed = section(page(client, f"{compact}/print"), "options")
    assert "growth.min_rows" in listed
    assert not re.search("min_cases|criterion|subsets|seed|weights", listed)

    folded = client.train("plain-report", dataset, folds=2)
    child = client.call("POST", f"{folded}/edit", {"edits": [SPLIT], "note": "For policy"})
    assert "seed" in section(page(client, f"{folded}/print"), "options")
    number = client.wait(child)["result"]["version"]
    assert "no note" not in page(client, f"/models/plain-report/versions/{number}/print").text
