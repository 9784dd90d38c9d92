"""train, predict and export, on files and on a server."""

import csv
import io
import json
import os
import pty
import re
import subprocess

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli import main
from graftwood.cli.work.demo_table import demo_csv
from graftwood.cli.work.sources import load_tree
from graftwood.trees.exports import formats
from tests.support.deployment import GRAFTWOOD
from tests.support.gaps import telling_gaps_csv
from tests.support.machine import free_port


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loans.csv").write_bytes(demo_csv())
    (tmp_path / "new.csv").write_bytes(demo_csv(1).replace(b"permanent", b"=astronaut", 30))
    return tmp_path


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_a_tree_is_trained_saved_applied_and_exported(folder):
    printed = run("train loans.csv -o tree.json").stdout
    assert printed.startswith(run("export tree.json").stdout)
    assert "Errors in 10 folds" in printed
    assert "actual \\ answered" in printed

    rows = list(csv.DictReader(io.StringIO(run("predict tree.json new.csv").stdout)))
    answers = json.loads(run("predict tree.json new.csv --json").stdout)
    assert [row["class"] for row in rows] == [answer["class"] for answer in answers]
    fallen = [row for row in rows if row["fallback_reason"] == "unseen_value"]
    assert {row["employment"] for row in fallen} == {"'=astronaut"}
    run("predict tree.json new.csv -o scores.parquet")
    assert pl.read_parquet("scores.parquet")["class"].to_list() == [row["class"] for row in rows]


def test_a_saved_tree_exports_with_its_own_rule_unless_another_is_asked_for(folder):
    run("train loans.csv --folds 0 -o tree.json")
    usual = run("export tree.json --format sql --outputs probabilities --prefix new_")
    assert usual.stderr == ""
    assert "blends the branches" in usual.stdout
    assert 'AS "new_probability_' in usual.stdout
    assert "THEN blended" in run("export tree.json --format rules").stdout
    assert "THEN blended" not in run("export tree.json --format rules --missing stop").stdout


def test_one_class_has_short_rules(folder):
    run("train loans.csv --folds 0 -o tree.json")
    tree = load_tree(folder / "tree.json")
    wanted = formats.export(tree, "rules", **{"class": "defaulted"})
    assert run("export tree.json --format rules --class defaulted").stdout_bytes == wanted


def test_a_server_gives_the_same_results(embedded, monkeypatch):
    monkeypatch.setenv("GRAFTWOOD_KEY", embedded.key)
    monkeypatch.setenv("GRAFTWOOD_URL", embedded.url)
    url = f"--url {embedded.url}"
    train = "train loans.csv --test new.csv --min-cases 5 --set pruning.grafting=false --json"
    train += ' --read missing=["-1"] --read keep_spellings=true'
    here = json.loads(run(f"{train} -o tree.json").stdout)
    there = json.loads(run(f"{train} {url} --model cli").stdout)
    assert (there["options"]["growth"]["min_cases"], there["version"]) == (5, 1)
    there["metrics"]["test"]["dataset"] = "new.csv"
    assert all(here[field] == there[field] for field in ("tree", "metrics", "size", "warnings"))
    for command in ("predict {} new.csv --missing stop", "export {} --format sql --table t"):
        assert run(command.format("tree.json")).stdout == run(command.format(f"cli@1 {url}")).stdout

    assert run("import tree.json cli").stdout == "Imported as cli@2.\n"
    assert run("promote cli 2").stdout == "cli@production is now version 2.\n"
    assert "production=2" in next(x for x in run("models").stdout.splitlines() if "cli " in x)
    assert json.loads(run("rollback cli --json").stdout)["version"] == 1
    assert [line.split()[0] for line in run("models cli").stdout.splitlines()[1:]] == ["2", "1"]
    assert "has no version 9" in run("promote cli 9", 1).stderr


def test_advice_is_printed_as_flags_that_work_here_and_on_a_server(folder, embedded, monkeypatch):
    monkeypatch.setenv("GRAFTWOOD_KEY", embedded.key)
    (folder / "gaps.csv").write_bytes(telling_gaps_csv())
    rule = '{"class":"1","increasing":["debt"]}'
    more = f"--objective error --min-rows 30 --round --monotonic {rule} --json"
    trees = []
    for where in ("", f"--url {embedded.url} --model cli-advice"):
        told = run(f"train gaps.csv --folds 0 {where}").stderr
        assert "Warning: Missing values in 'debt'" in told
        [flags] = re.findall("these flags: (.*)", told)
        assert flags == "--algorithm compact --max-leaves 12"
        small = json.loads(run(f"train gaps.csv --folds 0 {flags} {more} {where}").stdout)
        growth = small["options"]["growth"]
        assert (growth["objective"], growth["min_rows"], growth["round"]) == ("error", 30, True)
        assert (growth["monotonic"]["increasing"], small["advice"]) == (["debt"], [])
        trees.append(small["tree"])
    assert trees[0] == trees[1]


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("train loans.csv --target outcom", 1, "no column 'outcom'"),
        ("train loans.csv --set growth.min_case=3", 1, "Did you mean 'min_cases'?"),
        ("train loans.csv --read seperator=;", 1, "Did you mean 'separator'?"),
        ("train loans.csv --max-leaves 0", 1, "max_leaves must be"),
        ("train loans.csv --min-rows 5", 1, "min_rows goes with compact"),
        ("train loans.csv --algorithm compact --monotonic up", 2, "--monotonic"),
        ("train loans.csv --folds 1", 1, "--folds must be"),
        ("train loans.csv -o loans.csv", 2, "would overwrite"),
        ("train loans.csv -o nowhere/tree.json", 2, "no folder"),
        ("train loans.csv --model m", 2, "--url and --model"),
        ("train absent.csv", 2, "does not exist"),
        ("predict loans.csv new.csv", 1, "not a saved tree"),
        ("export loans", 1, "give --url"),
        ("models --url http://127.0.0.1:{port}", 3, "No answer"),
    ],
)
def test_a_refusal_has_its_exit_code(monkeypatch, line, code, words):
    monkeypatch.setenv("GRAFTWOOD_KEY", "any")
    assert words in run(line.format(port=free_port()), code).stderr


def test_a_bar_shows_on_a_terminal_and_nowhere_else():
    assert "Training" not in run("train loans.csv --json").stderr
    ours, theirs = pty.openpty()
    output = subprocess.check_output([GRAFTWOOD, "train", "loans.csv", "--json"], stderr=theirs)
    shown = os.read(ours, 10_000)
    os.close(ours), os.close(theirs)
    assert b"100%" in shown
    assert json.loads(output)["metrics"]["cross_validation"]["folds"] == 10


@pytest.mark.parametrize(("given", "merges"), [("no", True), ("False", True), ("yes", False)])
def test_keep_spellings_is_yes_or_no(folder, given, merges):
    (folder / "mixed.csv").write_bytes(demo_csv().replace(b"permanent", b"Permanent", 3))
    result = run(f"train mixed.csv --folds 0 --read keep_spellings={given}")
    assert ("merged 1 spelling" in result.stderr) == merges
