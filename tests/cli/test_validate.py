"""`graftwood validate`, against a real server."""

import json

import pytest
from click.testing import CliRunner

from graftwood.cli import main
from graftwood.cli.work.demo_table import demo_csv


@pytest.fixture(scope="module")
def validate(embedded):
    dataset = embedded.client.upload(file=("loans.csv", demo_csv()))
    embedded.client.train("validated", dataset, holdout={"fraction": 0.3}, max_leaves=4)
    server = {"GRAFTWOOD_URL": embedded.url, "GRAFTWOOD_KEY": embedded.key}
    return lambda *words: CliRunner().invoke(main, ["validate", *map(str, words)], env=server)


def test_it_prints_what_the_version_keeps(embedded, validate):
    done = validate("validated")
    assert done.exit_code == 0, done.output
    kept = embedded.client.call("GET", "/models/validated/versions/1/validation")
    assert done.stdout.startswith("validated@1, on 180 held-out rows of loans.csv:")
    auc = next(line for line in done.stdout.splitlines() if line.startswith("AUC"))
    for figures in kept["yardsticks"].values():
        assert f"{figures['auc']:.3f}" in auc
    for end in kept["yardsticks"]["boosting"]["differences"]["auc"]["interval"]:
        assert f"{abs(end):.3f}" in auc
    assert f"answers {kept['bootstrap']['changed']:.1%} of the rows" in done.stdout
    assert "credit_score" in done.stdout.partition("THRESHOLD")[2]


def test_it_measures_on_a_file(validate, tmp_path):
    (file := tmp_path / "later.csv").write_bytes(demo_csv(seed=1))
    result = json.loads(validate("validated@1", file, "--json").stdout)
    assert (result["version"], result["dataset_name"], result["rows"]) == (1, "later.csv", 600)


def test_mistakes_are_named(validate):
    assert validate("validated", __file__, "--dataset", "ds_1").exit_code == 2
    assert validate("validated", "--read", "sheet=1").exit_code == 2
    assert "has no version 9" in validate("validated@9").stderr
