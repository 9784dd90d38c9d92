"""`graftwood edit`, on files and on a server."""

import json

from tests.cli.test_trees import run
from tests.web.conftest import PARCELS

SPLIT = '{"op":"split","node":0,"feature":"weight","threshold":30}'


def test_a_saved_tree_and_a_version_are_edited_alike(embedded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAFTWOOD_KEY", embedded.key)
    (tmp_path / "parcels.csv").write_text(PARCELS)
    (tmp_path / "edits.json").write_text(f"[{SPLIT}]")
    run(f"train parcels.csv --folds 0 -o tree.json --url {embedded.url} --model cli-edit")
    edits = '--edits edits.json --edit {"op":"grow","node":0} --json'
    here = json.loads(run(f"edit tree.json parcels.csv {edits} -o edited.json").stdout)
    there = json.loads(run(f"edit cli-edit@1 {edits} --url {embedded.url} --note Policy").stdout)
    assert all(here[field] == there[field] for field in ("tree", "metrics", "size"))
    assert (here["tree"]["nodes"][0]["threshold"], there["note"]) == (30, "Policy")

    assert "Leaves" in run('edit edited.json --decision {"class":"late","cutoff":0.2}').stdout
    assert "not held out" in run("edit edited.json parcels.csv --test parcels.csv").stdout
    assert "Give FILE" in run(f"edit tree.json --edit {SPLIT}", 2).stderr
    assert "must be JSON" in run("edit tree.json parcels.csv --edit prune", 2).stderr
    empty = SPLIT.replace("30", "99")
    assert "edits[0]" in run(f"edit tree.json parcels.csv --edit {empty}", 1).stderr
