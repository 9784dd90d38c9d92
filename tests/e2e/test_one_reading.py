"""A version gives one answer through every door, with or without its dataset."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli import main
from graftwood.serving.answerer import Answerer
from graftwood.trees.document.format import from_document
from tests.e2e.messy import messy_table

FAULTS = Path(__file__).parents[1] / "faults"
CSV, ARROW = {"Content-Type": "text/csv"}, {"Content-Type": "application/vnd.apache.arrow.stream"}


def upload(client, content, **options):
    form = {name: v if isinstance(v, str) else json.dumps(v) for name, v in options.items()}
    return client.call("POST", "/datasets", files={"file": ("table.csv", content)}, data=form)


def scored(client, model, content, separator=","):
    """The classes and the warnings of a score job, on a file uploaded as the dashboard does."""
    dataset = upload(client, content, unreadable="ignore")
    job = client.wait(client.call("POST", f"/models/{model}/score", {"dataset": dataset["id"]}))
    assert job["state"] == "succeeded", job
    file = client.get(f"/jobs/{job['id']}/download").content
    classes = pl.read_csv(file, separator=separator, infer_schema=False)["class"].to_list()
    return classes, job["result"]["warnings"]


def posted(client, model, content, headers=CSV):
    response = client.post(f"/models/{model}/predict", content=content, headers=headers)
    assert response.is_success, response.text
    table = (pl.read_csv if headers is CSV else pl.read_ipc_stream)(response.content)
    return table["class"].to_list(), json.loads(response.headers["Graftwood-Warnings"])


def as_json(table):
    """The text as written, but for numbers that a file reads otherwise than JSON text is."""
    return [
        {
            name: meant[name] if re.fullmatch(r"\d\.\d{3}", text) else text
            for name, text in written.items()
        }
        for written, meant in zip(table.written, table.meant, strict=True)
    ]


def through_each_door(service, model, table, folder):
    client, rows = service.client, as_json(table)
    path, columns = f"/models/{model}", {name: [row[name] for row in rows] for name in rows[0]}
    yield "rows", [each["class"] for each in client.predict(model, rows)]
    yield "explained", [each["class"] for each in client.predict(model, rows, explain=True)]
    answer = client.call("POST", f"{path}/predict", {"columns": columns})
    yield "columns", answer["columns"]["class"]
    yield "csv", posted(client, model, table.file())[0]
    text = pl.DataFrame({name: list(map(str, cells)) for name, cells in columns.items()})
    yield "arrow", posted(client, model, text.write_ipc_stream(None).getvalue(), ARROW)[0]
    answer = client.call("POST", f"{path}/invocations", {"dataframe_records": rows})
    yield "mlflow", answer["predictions"]
    inputs = [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": cells}
        for name, cells in columns.items()
    ]
    answer = client.call("POST", f"{service.url}/v2{path}/infer", {"inputs": inputs})
    yield "open inference", answer["outputs"][0]["data"]
    yield "score", scored(client, model, table.file(), table.separator)[0]
    exec(client.get(f"{path}/versions/1/export?format=python").text, module := {})
    yield "python", list(map(module["predict"], rows))
    saved, file = folder / "tree.json", folder / "rows.csv"
    saved.write_bytes(client.get(f"{path}/versions/1/export?format=json").content)
    file.write_bytes(table.file())
    for door, tree in ("saved", [str(saved)]), ("remote", [model, "--url", service.url]):
        arguments = ["predict", *tree, str(file), "--json"]
        result = CliRunner().invoke(main, arguments, env={"GRAFTWOOD_KEY": service.key})
        assert result.exit_code == 0, result.output
        yield door, [each["class"] for each in json.loads(result.stdout)]
    client.call("POST", f"{path}-copy/versions", json.loads(saved.read_bytes()))
    yield "imported", posted(client, f"{model}-copy", table.file())[0]


@pytest.mark.parametrize("seed", range(6))
def test_every_door_gives_one_answer(embedded, tmp_path, seed):
    client, model, table = embedded.client, f"messy-{seed}", messy_table(seed, seed % 2)
    dataset = upload(client, table.file(target=True), missing=table.missing)
    version = client.train(model, dataset, pruning={"method": "none"})
    # The answers are due from the values that were meant, with no reading to get wrong.
    plain = from_document(client.call("GET", f"{version}/tree") | {"reading": None})
    due = [each["class"] for each in Answerer(plain).answer(table.meant)[0]]
    assert len(plain.tested_features) > 3
    assert sum(a == b for a, b in zip(due, table.classes, strict=True)) > 0.85 * len(due)
    for is_deleted in (False, True):
        for door, classes in through_each_door(embedded, model, table, tmp_path):
            assert classes == due, (door, is_deleted)
        # A row alone has no neighbours to show how it is written.
        for at in range(8):
            assert posted(client, model, table.file(slice(at, at + 1)))[0] == [due[at]]
            page = f"{embedded.url}/models/{model}/versions/1/try"
            trial = client.post(page, json={"row": as_json(table)[at]})
            assert f"The answer is {due[at]}" in trial.text
        client.delete(f"/datasets/{dataset['id']}?force=true")


def train_on(client, name, **options):
    client.train(name, upload(client, (FAULTS / f"{name}.csv").read_bytes(), **options))


def test_a_missing_token_is_missing_as_a_number_and_as_text(service):
    client, ask = service.client, (FAULTS / "missing-token-ask.csv").read_bytes()
    train_on(client, "missing-token", missing=["-999"])
    for value in (-999, -999.0, "-999", " -999.0"):
        [answer] = client.predict("missing-token", [{"reading": value}])
        assert (answer["class"], answer["missing"]) == ("high", ["reading"])
        assert answer["probabilities"]["high"] == pytest.approx(0.67, abs=0.005)
    numbers = pl.DataFrame({"reading": [-999]}).write_ipc_stream(None).getvalue()
    assert posted(client, "missing-token", numbers, ARROW)[0] == ["high"]
    assert posted(client, "missing-token", ask)[0] == ["high"]
    assert scored(client, "missing-token", ask) == (["high"], [])


def test_a_file_is_read_as_training_was_and_json_text_keeps_its_value(service):
    client, ask = service.client, (FAULTS / "decimal-comma-ask.csv").read_bytes()
    train_on(client, "decimal-comma")
    assert posted(client, "decimal-comma", ask)[0] == ["big"]
    assert scored(client, "decimal-comma", ask, ";") == (["big"], [])
    doubt = "Column 'amount': '1.200' is read as 1.2, but in the training file it would be 1200."
    for body in ({"rows": [{"amount": "1.200"}]}, {"columns": {"amount": ["1.200"]}}):
        assert client.call("POST", "/models/decimal-comma/predict", body)["warnings"] == [doubt]
    rows = [{"amount": value} for value in ("1.200", 1.2, "900,5", "1.200,0")]
    classes = [each["class"] for each in client.predict("decimal-comma", rows)]
    assert classes == ["small", "small", "big", "big"]
    classes, warnings = posted(client, "decimal-comma", b"amount,site\n1.200,a\n")
    assert (classes, warnings[-1]) == (["small"], doubt)


def test_a_model_answers_its_own_training_rows(service):
    train_on(service.client, "percent-money-date")
    content = (FAULTS / "percent-money-date.csv").read_bytes()
    classes = pl.read_csv(content)["outcome"].to_list()
    assert posted(service.client, "percent-money-date", content)[0] == classes
    answers = service.client.predict("percent-money-date", pl.read_csv(content).to_dicts())
    assert [each["class"] for each in answers] == classes


def test_a_score_job_needs_only_what_the_tree_tests(embedded):
    client = embedded.client
    rows = "".join(f"{n},{n % 2},{'big' if n > 9 else 'small'}\n" for n in range(2, 20))
    client.train("untested", upload(client, f"size,noise,y\n{rows}".encode(), missing=["gone"]))
    rows = "".join(f"{n},{n if n else 'oops'},01/02/2024\n" for n in range(12))
    classes, _ = scored(client, "untested", f"size,noise,seen\n{rows}gone,1,\n".encode())
    assert classes[:12] == ["small"] * 10 + ["big"] * 2
    assert scored(client, "untested", b"size,other\n3,x\n15,y\n")[0] == ["small", "big"]
