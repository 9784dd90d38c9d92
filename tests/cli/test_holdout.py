"""train --holdout and --group."""

import json

import pytest

from graftwood.cli.work.demo_table import demo_csv
from tests.cli.test_trees import run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loans.csv").write_bytes(demo_csv())
    (tmp_path / "new.csv").write_bytes(demo_csv(1))


@pytest.mark.parametrize("rows", ["--holdout 0.25", "--holdout last:0.25", "--test new.csv"])
def test_rows_are_held_out_and_grouped(rows):
    line = f"train loans.csv {rows} --ignore employment --group employment --json"
    metrics = json.loads(run(line).stdout)["metrics"]
    assert (metrics["cross_validation"], metrics["test"]["held_out"]) == (None, True)
    assert "permanent" in str(metrics["test"]["groups"])


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--holdout 30", 2, "between 0 and 1"),
        ("--holdout 0.3 --test new.csv", 2, "not both"),
        ("--holdout employment>=3", 1, "not a date or a number"),
        ("--group nowhere", 1, "no column"),
    ],
)
def test_a_mistake_is_named(flags, code, words):
    assert words in run(f"train loans.csv {flags}", code).output
