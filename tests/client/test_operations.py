"""A model's life through the client, for classes, amounts and rates."""

import base64
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from graftwood.client import GraftwoodError, GraftwoodWarning
from graftwood.errors import InputError, NotFoundError
from graftwood.estimator import TreeClassifier, TreeRegressor
from tests.e2e.test_manual import run_blocks, run_examples
from tests.support.machine import REPO, wait_until


def turn_log_on(server, model):
    server.call("PUT", f"/models/{model}/log", json={"id_column": "loan"})


def wait_for_entries(server, model, count):
    status = f"/models/{model}/log"
    wait_until(lambda: server.call("GET", status)["entries"] == count, "the entries", 120)


@pytest.mark.parametrize("task", ["classification", "regression", "poisson"])
def test_from_a_frame_to_its_outcomes(server, model, loans, task, tmp_path):
    options, answer = {"target": "bad", "task": task}, "value"
    if task == "classification":
        answer = "class"
    elif task == "poisson":
        loans, options["exposure"] = loans.assign(years=0.5), "years"
    old, new = loans[:200], loans[200:]

    def is_right(answers):
        return answers["expected" if task == "poisson" else answer].round().eq(loans.bad).all()

    dataset = server.upload(old, "old loans")
    assert (dataset["name"], dataset["rows"]) == ("old loans", 200)
    first = server.train(model, dataset, test=new, **options)
    assert (first.version, first.dataset, first.held_out["rows"]) == (1, dataset["id"], 100)
    assert is_right(server.predict(model, loans))
    assert is_right(server.score(model, loans))
    assert "On 100 held-out rows: " in first._repr_html_()

    candidates = [{"growth": {"algorithm": "compact"}, "max_leaves": n} for n in (2, 4)]
    compared = server.compare(model, old, folds=2, candidates=candidates, **options)
    assert [each["max_leaves"] for each in compared["ranking"]] == [4, 2]
    assert "The best of 2 candidates is version 2." in compared._repr_html_()
    assert server.version(compared).size["pruned"]["leaves"] > 2

    edited = server.edit(first, [{"op": "name", "node": 0, "text": "All"}], note="Named")
    assert (edited.parent, edited.note) == (1, "Named")
    assert server.promote(edited) == {"model": model, "alias": "production", "version": 3}
    assert set(server.predict(model, loans).segment) == {"All"}
    assert "segment" not in server.predict(f"{model}@1", loans)

    verdict = server.retrain(model, old, test=new)
    assert (verdict["promoted"], verdict["version"], verdict["rows"]) == (True, 4, 100)
    assert "now points at version 4" in verdict._repr_html_()
    assert json.loads(json.dumps(verdict)) == verdict
    assert sorted(each.version for each in server.versions(model)) == [1, 2, 3, 4]
    assert {m["name"]: m["aliases"] for m in server.models()}[model]["production"] == 4

    sql = server.export(model, "sql", tmp_path / "tree.sql", table="loans", outputs=["node"])
    assert 'FROM "loans"' in sql
    assert (tmp_path / "tree.sql").read_text() == sql
    assert onnx.load_from_string(server.export(model, "onnx")).graph.node

    turn_log_on(server, model)
    server.predict(model, new)  # the ids are in the index
    wait_for_entries(server, model, 100)
    assert server.outcomes(model, loans) == {"matched": 100, "unmatched": 200, "warnings": []}


@pytest.mark.parametrize("task", ["classification", "poisson"])
def test_validating(server, model, loans, task):
    version = server.train(
        model, loans[:60], task=task, growth={"algorithm": "compact", "guided": False}, max_leaves=3
    )
    result = server.validate(version, loans[60:])
    assert (result["rows"], result["held_out"]) == (240, True)
    assert re.findall(r"<tr><td>(\w+)", result._repr_html_()) == ["tree", "additive", "boosting"]


def test_a_table_is_stored_once_however_often_it_is_trained_on(server, model, loans, wire):
    with pytest.raises(InputError, match="Did you mean 'bad'"):
        server.train(model, loans, target="baad")
    first, second = server.train(model, loans, holdout=0.25), server.train(model, loans.copy())
    assert first.held_out["rows"] == 75
    assert (first.dataset, len(wire.posts("/datasets"))) == (second.dataset, 1)

    changed = loans.copy()
    changed.iloc[-1, 0] += 1
    assert server.train(model, changed).dataset != first.dataset
    reading = {"types": {"score": "categorical"}}
    assert server.train(model, loans, reading=reading).dataset != first.dataset
    server.ask("DELETE", f"/datasets/{first.dataset}", params={"force": True})
    assert server.train(model, loans).dataset != first.dataset


def test_a_published_estimator_answers_as_it_does_at_home(server, model, loans):
    X = loans[["score", "home"]].assign(score=loans.score.where(np.arange(300) % 9 > 0))
    search = GridSearchCV(TreeClassifier(), {"min_cases": [2, 5]}, cv=2).fit(X, loans.bad)
    version = server.publish(model, search, promote="staging")
    assert "staging" in version.aliases
    answers = server.predict(f"{model}@staging", X)
    assert answers["class"].tolist() == search.predict(X).tolist()
    assert answers.probability_1.tolist() == pytest.approx(search.predict_proba(X)[:, 1])
    assert answers.node.fillna(-1).tolist() == search.best_estimator_.apply(X).tolist()
    assert "score" in server.export(version, "rules", class_=1)

    for task in ("regression", "poisson"):
        fitted = TreeRegressor(task=task, guided=False).fit(X, loans.bad)
        answers = server.predict(server.publish(f"{model}-{task}", fitted), X)
        assert answers.value.tolist() == pytest.approx(fitted.predict(X))
    with pytest.raises(TypeError, match="not a DecisionTreeClassifier"):
        server.publish(model, DecisionTreeClassifier())


def test_a_version_draws_its_tree_and_names_stay_text(server, model, loans):
    version = server.train(model, loans.rename(columns={"home": "<b>home"}))
    html = version._repr_html_()
    assert f"{model}, version 1. Leaves: 3." in html
    assert b"&lt;b&gt;home" in base64.b64decode(re.findall(r'base64,([^"]+)', html)[0])
    assert "<b>" not in html


def test_a_canary_answers_its_share_and_may_read_other_columns(server, model, loans):
    server.train(model, loans[["home", "bad"]], growth={"algorithm": "cart"})
    server.train(model, loans)
    server.promote(model, 1, canary={"version": 2, "share": 0.5})
    turn_log_on(server, model)
    for answers in (server.predict(model, loans), server.score(model, loans)):
        assert set(answers.version) == {1, 2}
        assert answers["class"].eq(loans.bad)[answers.version == 2].all()


def test_refusals_have_the_servers_code_and_detail(server, embedded, connect, model, loans):
    with pytest.raises(NotFoundError) as refusal:
        server.predict(model, loans)
    problem = embedded.client.get(f"/models/{model}/features").json()
    assert (refusal.value.code, refusal.value.detail) == (problem["code"], problem["detail"])
    assert str(refusal.value) == problem["detail"]

    version = server.train(model, loans)
    with pytest.raises(GraftwoodError) as refusal:  # by the job, and not by its route
        server.edit(version, [{"op": "split", "node": 0, "feature": "score", "threshold": 999}])
    assert refusal.value.code == "empty_branch"

    key = server.call("POST", "/keys", json={"name": model, "role": "predict"})["key"]
    caller = connect(embedded, key)
    assert len(caller.predict(model, loans)) == len(loans)
    assert key not in repr(caller)
    with pytest.raises(GraftwoodError) as refusal:
        caller.train(model, loans)
    assert refusal.value.code == "forbidden"


def test_a_warning_points_at_the_callers_line(embedded, connect, model, loans):
    server = connect(embedded, warn=None)
    server.train(model, loans)
    with pytest.warns(GraftwoodWarning) as caught:
        server.predict(model, loans[["score", "home"]].rename(columns={"home": "hom"}))
    assert "Did you mean 'home'?" in str(caught[0].message)
    assert caught[0].filename == __file__


def test_using_the_client_loads_nothing_of_the_server(server, embedded, model, loans):
    server.train(model, loans)
    program = f"""if True:
        import sys
        from graftwood.client import Client
        heavy = {{"flask", "celery", "numba", "sklearn", "sqlalchemy"}}
        assert not (heavy | {{"polars", "numpy", "pandas"}}) & set(sys.modules)
        import polars as pl
        server = Client({embedded.url!r}, {embedded.key!r}, trust_env=False)
        row = pl.DataFrame({{"score": [0], "home": ["rent"]}})
        assert server.predict({model!r}, row)["class"].item() == 1
        server.version({model!r})._repr_html_()
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_manuals_examples_run(embedded, tmp_path):
    run_examples("notebooks#The client..The estimators", embedded, tmp_path)


def test_the_example_notebook_runs_and_draws_its_trees(embedded, tmp_path):
    program = f"""if True:
        import nbclient, nbformat
        notebook = nbformat.read({str(REPO / "docs/example.ipynb")!r}, 4)
        print(nbformat.writes(nbclient.execute(notebook, startup_timeout=240)))
    """
    cells = json.loads(run_blocks([("python", program)], embedded, tmp_path))["cells"]
    outputs = [each for cell in cells for each in cell.get("outputs", ())]
    shown = ["".join(each.get("data", {}).get("text/html", "")) for each in outputs]
    assert sum('alt="A decision tree"' in html for html in shown) == 2
    assert any("probability_defaulted" in html for html in shown)
    assert "Warning" not in "".join("".join(each.get("text", "")) for each in outputs)
