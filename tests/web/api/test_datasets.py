"""Looking at a dataset, reading it again, scoring it and deleting it."""

import csv
import gzip
import io
import zipfile

import polars as pl
import pytest

from tests.web.conftest import PARCELS

MESSY = "Parcels, week 9\r\n\r\nzip;kg;sent\r\n1010;1,5;13.02.2024\r\n1020;NA;01.03.2024\r\n"
NEW = 'ref,WEIGHT,weather,class\n007,55,clear,=1+1\n008,-1,fog,"a,\nb"\n009,,storm,@x\n'


def stored_files(service):
    return {path for path in (service.folder / "home").rglob("*") if len(path.name) == 64}


def test_profile_rows_download_and_reading_again(admin):
    dataset = admin.upload(file=("woche ü.csv", MESSY.encode("cp1252")))
    path, reading = f"/datasets/{dataset['id']}", dataset["reading"]
    settled = [reading[key] for key in ("separator", "decimal", "header", "date_order")]
    assert settled == [";", ",", 3, "day_first"]
    _, kg, sent = admin.call("GET", f"{path}/profile")["columns"]
    assert (kg["missing"], kg["max"], sent["min"], sent["distinct"]) == (1, 1.5, "2024-02-13", 2)
    first = admin.call("GET", f"{path}/rows?limit=1")
    second = admin.call("GET", f"{path}/rows?limit=1&cursor={first['next']}")
    assert first["items"] + second["items"] == [
        [1010, 1.5, "2024-02-13"],
        [1020, None, "2024-03-01"],
    ]
    assert second["next"] is None
    download = admin.get(f"{path}/download")
    assert download.content == MESSY.encode()
    assert "woche%20%C3%BC.csv" in download.headers["Content-Disposition"]

    again = admin.call("POST", f"{path}/reread", {"types": {"zip": "categorical"}})
    assert again["id"] != dataset["id"]
    [code, *_] = admin.call("GET", f"/datasets/{again['id']}/profile")["columns"]
    assert code["commonest"] == [{"value": "1010", "count": 1}, {"value": "1020", "count": 1}]


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\r\n\x1a\n" + bytes(range(256)), gzip.compress(PARCELS.encode())[:-9], b"PAR1\0\0"],
)
def test_a_refused_upload_leaves_nothing(service, admin, refused, content):
    before = stored_files(service)
    refused(admin.post("/datasets", files={"file": ("table.csv", content)}), 422)
    assert stored_files(service) <= before


def test_deleting_needs_a_flag_and_spares_shared_files(service, admin, refused, new_name):
    before, content = stored_files(service), (PARCELS + "fog,33,late\n").encode()
    dataset, twin = (admin.upload(file=("own.csv", content)) for _ in range(2))
    version, path = admin.train(new_name, dataset), f"/datasets/{dataset['id']}"
    refused(admin.delete(path), 409, f"{new_name} version 1", "force")
    assert admin.delete(f"{path}?force=true").status_code == 204
    assert admin.predict(new_name, [{"weather": "storm"}])[0]["class"] == "late"
    assert refused(admin.post(f"{version}/prune", json={"pruning": {}}), 409) == "dataset_gone"
    assert admin.get(f"/datasets/{twin['id']}/download").content == content
    admin.delete(f"/datasets/{twin['id']}")
    assert stored_files(service) == before


def scored(admin, model, text, **options):
    dataset = admin.upload(file=("new.csv", text.encode()))
    job = admin.wait(admin.call("POST", f"{model}/score", {"dataset": dataset["id"], **options}))
    return job, admin.get(f"/jobs/{job['id']}/download")


def test_scores_keep_the_users_rows_and_make_no_formula(admin, model):
    job, download = scored(admin, model, NEW)
    rows = list(csv.DictReader(io.StringIO(download.content.decode("utf-8-sig"))))
    assert [list(row.values())[:4] for row in rows] == [
        ["007", "55", "clear", "'=1+1"],
        ["008", "-1", "fog", "a,\nb"],
        ["009", "", "storm", "'@x"],
    ]
    answers = admin.predict("parcels", list(csv.DictReader(io.StringIO(NEW))))
    for row, answer in zip(rows, answers, strict=True):
        assert row["predicted_class"] == answer["class"]
        assert float(row["predicted_probability_late"]) == answer["probabilities"]["late"]
    assert [row["predicted_fallback_reason"] for row in rows] == ["", "unseen_value", ""]
    assert (job["result"]["rows"], job["result"]["fallbacks"]) == (3, 1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("form", "read"), [("xlsx", pl.read_excel), ("parquet", pl.read_parquet)])
def test_scores_as_a_workbook_or_parquet(admin, model, form, read):
    content = scored(admin, model, NEW, format=form)[1].content
    frame = read(io.BytesIO(content))
    assert frame.row(0)[:5] == ("007", 55, "clear", "=1+1", "late")
    if form == "xlsx":
        assert b"<f>" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


def test_what_cannot_be_scored_is_named(admin, model, refused):
    job, download = scored(admin, model, "weather,weight\nclear,3\nclear,heavy\nfog,light\n")
    assert "Row 2 (line 3), column 'weight'" in job["error"]["detail"]
    refused(download, 409, "failed")
    lacking = admin.upload(file=("new.csv", b"weather,kg\nclear,3\n"))
    refused(admin.post(f"{model}/score", json={"dataset": lacking["id"]}), 422, "'weight'")
