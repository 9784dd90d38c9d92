"""Outcomes as JSON, as a dataset and from the command line, and the performance that follows."""

import io
import json

import polars as pl
import pytest
from click.testing import CliRunner

from graftwood.cli import main

STORM, LIGHT = {"weather": "storm", "weight": 10}, {"weather": "clear", "weight": 10}


def ask(client, logged, *ids, row=STORM):
    client.predict(logged, [{"parcel": each, **row} for each in ids])


def tell(client, logged, *pairs):
    outcomes = [{"id": row_id, "class": name} for row_id, name in pairs]
    return client.call("POST", f"/models/{logged}/outcomes", {"outcomes": outcomes})


def outcomes_of(client, logged, row_id):
    page = client.call("GET", f"/models/{logged}/log/entries", params={"id": row_id})
    return [entry["outcome"] for entry in page["items"]]


def send_file(client, logged, name, content, **options):
    dataset = client.upload(file=(name, content))
    return client.post(f"/models/{logged}/outcomes", json={"dataset": dataset["id"], **options})


def test_outcomes_come_in_any_order_and_a_second_corrects_the_first(admin, callers, logged):
    ask(admin, logged, 7, "007")
    told = tell(callers["edit"], logged, (7.0, "late"), ("007", " LATE"), ("early", "on time"))
    assert told == {"matched": 2, "unmatched": 1, "warnings": []}
    assert admin.call("GET", f"/models/{logged}/log")["waiting_outcomes"] == 1
    ask(admin, logged, "early", row=LIGHT)
    tell(admin, logged, ("7", "on time"))
    found = [outcomes_of(admin, logged, each) for each in ("7", "007", "early")]
    assert found == [["on time"], ["late"], ["on time"]]

    report = admin.call("GET", f"/models/{logged}/performance", params={"period": "day"})
    [version] = report["versions"]
    for figures in (report, version):
        assert (figures["rows_with_outcome"], figures["correct"], figures["auc"]) == (3, 2, 0.75)
    leaves = {leaf["class"]: (leaf["promised"], leaf["rate"]) for leaf in version["leaves"]}
    assert leaves == {"late": (1, 0.5), "on time": (1, 1)}
    assert sum(each["rows"] for each in report["periods"]) == 3
    later = admin.call("GET", f"/models/{logged}/performance", params={"since": "2999-01-01"})
    assert (later["rows"], later["versions"], later["since"]) == (0, [], "2999-01-01")


def test_an_outcome_belongs_to_the_last_answer_before_it(admin, logged):
    ask(admin, logged, "a")
    ask(admin, logged, "a")
    tell(admin, logged, ("a", "late"))
    ask(admin, logged, "a")
    assert outcomes_of(admin, logged, "a") == [None, "late", None]
    told = tell(admin, logged, ("a", "late"), ("a", "on time"))
    assert told["warnings"] == [
        "1 id, such as 'a', came with more than one class. The last counts."
    ]
    assert outcomes_of(admin, logged, "a") == ["on time", None, None]


def test_a_bad_outcome_is_refused_by_its_place_and_none_is_stored(admin, logged, refused):
    path, good = f"/models/{logged}/outcomes", {"id": "a", "class": "late"}
    for bad, words in [
        ({"id": "b", "class": "lost"}, ["'b'", "'lost'", "'late', 'on time'"]),
        ({"id": "b", "class": "\0"}, ["'b'", "not a class"]),
        ({"id": "b", "class": ""}, ["'b'", "not a class"]),
        ({"id": "b", "class": None}, ["outcomes[1]", "class"]),
        ({"id": None, "class": "late"}, ["outcomes[1]", "empty"]),
        ({"id": ["b"], "class": "late"}, ["outcomes[1]", "text or a number"]),
        ({"id": 1e17, "class": "late"}, ["outcomes[1]", "as text"]),
        ({"id": "b", "outcome": "late"}, ["outcomes[1]", "`class`"]),
        ("b", ["outcomes[1]", "object"]),
    ]:
        refused(admin.post(path, json={"outcomes": [good, bad]}), 422, *words)
    for body in (
        {},
        {"outcomes": {}},
        {"outcomes": [], "dataset": "x"},
        {"outcomes": [], "target": "x"},
    ):
        refused(admin.post(path, json=body), 422)
    refused(admin.post(path, json={"dataset": "ds_0"}), 404)
    assert admin.call("GET", f"/models/{logged}/log")["waiting_outcomes"] == 0


def test_a_class_of_any_version_is_taken_however_it_is_typed(admin, logged):
    table = b"weight,lost\n" + b"10,0\n50,1\n" * 3
    admin.train(logged, admin.upload(file=("lost.csv", table)))
    ask(admin, logged, "a", "b", "c")
    tell(admin, logged, ("a", 1), ("b", 0.0), ("c", "late"))
    assert [outcomes_of(admin, logged, each) for each in "abc"] == [["1"], ["0"], ["late"]]


def test_outcomes_need_a_log_but_not_one_that_is_on(admin, model, logged, refused):
    assert refused(admin.post(f"{model}/outcomes", json={"outcomes": []}), 409) == "log_off"
    ask(admin, logged, "a")
    admin.delete(f"/models/{logged}/log")
    table = b"parcel,status\na,late\n"
    refused(send_file(admin, logged, "a.csv", table), 422, "`id_column`")
    assert send_file(admin, logged, "a.csv", table, id_column="parcel").json()["matched"] == 1


@pytest.mark.parametrize(
    "ids",
    [["1.1", "1.10"], ["ab", "AB"], ["+447", "1e3"], ["9007199254740993", "9007199254740992"]],
)
def test_a_dataset_gives_its_ids_as_they_were_written(admin, logged, ids):
    ask(admin, logged, *ids)
    table = f"Parcel,status\n{ids[0]},late\n{ids[1]},on time\n".encode()
    assert send_file(admin, logged, "ids.csv", table).json()["matched"] == 2
    assert [outcomes_of(admin, logged, each) for each in ids] == [["late"], ["on time"]]


def test_a_parquet_file_gives_its_whole_numbers_exactly(admin, logged):
    ids, file = [7, 2**60 + 1], io.BytesIO()
    pl.DataFrame({"number": ids, "end": ["late", "on time"]}).write_parquet(file)
    ask(admin, logged, *ids)
    sent = send_file(admin, logged, "a.parquet", file.getvalue(), id_column="number", target="end")
    assert sent.json() == {"matched": 2, "unmatched": 0, "warnings": []}


def test_a_dataset_says_what_it_left_out_and_where_it_is_wrong(admin, logged, refused):
    sent = send_file(admin, logged, "a.csv", b"parcel,status\na,late\nb,\nc,?\n,late\n").json()
    assert sent["unmatched"] == 1
    assert sent["warnings"] == [
        "Left out 2 rows with no value for 'status'.",
        "Left out 1 row with no value for 'parcel'.",
    ]
    for table, words in [
        (b"parcel,status\na,late\nb,\nc,lost\n", ["Row 3", "'status'", "'lost'"]),
        (b"parcel,state\na,late\n", ["`target`", "Did you mean 'state'?"]),
        (b"code,status\na,late\n", ["`id_column`", "'parcel'"]),
        (b"parcel,status,weight\na,,1\nb,,2\n", ["No row"]),
    ]:
        refused(send_file(admin, logged, "a.csv", table), 422, *words)


def test_a_large_dataset_is_stored_whole(admin, logged):
    ask(admin, logged, 0, "4999.0")
    table = "parcel,note,status\n" + "".join(f"{n}.0,{'x' * 120},late\n" for n in range(5000))
    sent = send_file(admin, logged, "large.csv", table.encode()).json()
    assert (sent["matched"], sent["unmatched"]) == (2, 4998)


def test_the_commands_follow_an_id_from_its_answer_to_its_erasure(
    service, admin, unlogged, tmp_path
):
    def log(command, *arguments, code=0):
        environment = {"GRAFTWOOD_URL": service.url, "GRAFTWOOD_KEY": service.key}
        arguments = ["log", command, unlogged, *map(str, arguments)]
        result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return " ".join(result.output.split())

    assert "is off" in log("status")
    assert "keeps each for 30 days" in log("on", "--id-column", "parcel", "--days", 30)
    assert "has no entries" in log("performance")
    ask(admin, unlogged, "007")
    ask(admin, unlogged, "gap", row={"weight": 10})

    file = tmp_path / "outcomes.csv"
    many = "parcel,status\n007,late\ngap,\n" + "".join(f"p{n},late\n" for n in range(2500))
    file.write_text(f"{many}last,lost\n")
    assert "'lost' is not a class" in log("outcomes", file, code=1)
    assert json.loads(log("status", "--json"))["waiting_outcomes"] == 0
    file.write_text(many)
    said = log("outcomes", file)
    assert "Of 2,501 outcomes, 1 found an entry and 2,500 did not." in said
    assert "Left out 1 row" in said

    shown = log("show", "007")
    assert all(words in shown for words in ("late (100.0%)", "outcome late", "weather = storm"))
    assert "blend 50.0% from node" in log("show", "gap")
    assert "all 2 1 100.0% 20.7% to 100.0% -" in log("performance", "--leaves", "--period", "day")
    assert log("erase", "007") == "Erased 1 entry of 007."
    assert log("erase", "007").startswith("Nothing was erased")
    assert "no entry for '007'" in log("show", "007", code=1)
    assert log("show", "007", "--json") == "[]"
    assert "is off. It holds 1 entry" in log("off")
