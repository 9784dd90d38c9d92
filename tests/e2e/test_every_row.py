"""A body, a score job and the command answer every row of a file, or say which they cannot."""

import io
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli import main
from tests.e2e.test_one_reading import CSV, posted, upload

FAULTS = Path(__file__).parents[1] / "faults"
TWO_TABLES = b"order_id,amount\nA0,20\nA1,99\nA2,38\n\nSecond batch\norder,value\nB0,15\n"


def train(client, name):
    model = f"every-row-{Path(name).stem}"
    client.train(model, upload(client, (FAULTS / name).read_bytes()), promote="production")
    return model


def score(client, model, content, **options):
    dataset = upload(client, content, **options)
    return client.wait(client.call("POST", f"/models/{model}/score", {"dataset": dataset["id"]}))


def classes(client, job):
    assert job["state"] == "succeeded", job
    return pl.read_csv(client.get(f"/jobs/{job['id']}/download").content)["class"].to_list()


@pytest.fixture(scope="module")
def orders(embedded):
    return train(embedded.client, "orders.csv")


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("body-spanning-question.csv", "A", "B"),
        ("body-response-row.csv", "A", "B"),
        ("body-repeated-name.csv", "no", "yes"),
    ],
)
def test_a_body_is_answered_as_its_file_is_scored(embedded, name, first, second):
    client, content = embedded.client, (FAULTS / name).read_bytes()
    model, due = train(client, name), [first] * 8 + [second] * 8
    assert posted(client, model, content)[0] == due
    assert classes(client, score(client, model, content)) == due


@pytest.mark.parametrize(
    ("name", "rows", "late"),
    [("orders-two-sections.csv", 26, 12), ("orders-sparse-ends.csv", 22, 12)],
)
def test_every_row_is_answered(embedded, orders, tmp_path, name, rows, late):
    client, content = embedded.client, (FAULTS / name).read_bytes()
    answers = classes(client, score(client, orders, content))
    assert (len(answers), answers.count("yes")) == (rows, late)
    assert posted(client, orders, content)[0] == answers
    tree = str(tmp_path / "tree.json")
    CliRunner().invoke(main, ["train", str(FAULTS / "orders.csv"), "-o", tree])
    printed = CliRunner().invoke(main, ["predict", tree, str(FAULTS / name)]).stdout
    assert pl.read_csv(io.StringIO(printed))["class"].to_list() == answers


def test_rows_without_a_place_fail_each_door(embedded, orders):
    client = embedded.client
    assert "lines 6, 7, 8" in score(client, orders, TWO_TABLES)["error"]["detail"]
    refusal = client.post(f"/models/{orders}/predict", content=TWO_TABLES, headers=CSV)
    assert (refusal.status_code, refusal.json()["code"]) == (422, "unplaced_rows")


def test_one_of_two_sheets_must_be_chosen(embedded, orders):
    client, content = embedded.client, (FAULTS / "orders-two-sheets.xlsx").read_bytes()
    detail = score(client, orders, content)["error"]["detail"]
    assert all(word in detail for word in ("'Jan'", "'Feb'", "`sheet`"))
    assert len(classes(client, score(client, orders, content, sheet="Jan"))) == 12
