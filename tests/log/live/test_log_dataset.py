"""A log and its outcomes as a dataset."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from graftwood.datasets import stored
from graftwood.datasets.stored import columns_of, load_dataset
from graftwood.datasets.upload import reread_dataset
from graftwood.errors import GraftwoodError
from graftwood.jobs.kinds import log_dataset
from graftwood.log.store import entries
from graftwood.registry import aliases, datasets, deletion, versions
from graftwood.serving.answerer import Answerer
from graftwood.trees.monitor import Monitor
from graftwood.versions.stored_cases import training_cases
from tests.log.logged import DAY, START, Logged, as_csv

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
FEATURES = ("amount", "zone", "opened", "time", "took", "^a.*$")
ROWS = [
    {
        "customer": f"{at:03}",
        "amount": f"${1000 + at * 37 % 900:,}.50" if at % 11 else None,
        "zone": ("007", "7", "north")[at % 3],
        "opened": f"{at % 28 + 1:02}/03/2024",
        "time": f"{at % 24:02}:{at % 60:02}",
        "took": f"{30 + at % 40}:10:05",
        "^a.*$": at % 5 / 10,
        "bad": int(at * 37 % 900 > 400),
    }
    for at in range(120)
]


def outcomes(rows):
    return {row["customer"]: str(row["bad"]) for row in rows}


def cells_of(backend, result):
    return load_dataset(backend, stored.find(backend, result["dataset"])).frame


@pytest.fixture
def loans(backend):
    loans = Logged(backend)
    loans.train(as_csv(ROWS, *FEATURES, "bad"))
    return loans


def test_it_trains_the_same_tree_as_the_file_of_the_same_rows(loans, backend, do, monkeypatch):
    monkeypatch.setattr(entries, "ENTRIES_AT_ONCE", 50)
    answers = loans.answer(1, ROWS[:90]) + loans.answer(1, ROWS[90:], day=1)
    loans.answer(1, [ROWS[0] | {"customer": "no outcome"}])
    loans.outcomes(outcomes(ROWS))
    result = loans.run("log_dataset")
    named = [result[each] for each in ("rows", "target", "id_column", "time_column", "warnings")]
    assert named == [120, "bad", "customer", "log_time", []]
    frame = cells_of(backend, result)
    assert frame.columns == ["customer", "log_time", "version", "answer", *FEATURES, "bad"]
    assert frame["customer"].to_list() == [row["customer"] for row in ROWS]
    assert frame["answer"].to_list() == answers

    made = result["dataset"]
    old, new = loans.tree(1), loans.tree(loans.run("train", dataset=made)["version"])
    kinds = ["numeric", "categorical", "date", "time", "duration", "numeric"]
    assert [feature.type for feature in new.features] == kinds
    assert (new.features, new.target.classes) == (old.features, old.target.classes)
    first = do(versions.get_version, "loans", 1)
    tables = [training_cases(backend, each, first.options).table for each in (first.dataset, made)]
    np.testing.assert_array_equal(tables[0].cells, tables[1].cells)
    assert Answerer(new).answer(ROWS)[0] == Answerer(old).answer(ROWS)[0]
    assert loans.run("replay", version=2)["training_rows"] == 120

    start = datetime.fromtimestamp(START + DAY, UTC).date().isoformat()
    number = loans.run("train", dataset=made, holdout={"column": "log_time", "from": start})
    assert do(versions.get_version, "loans", number["version"]).metrics["test"]["rows"] == 30
    assert loans.run("replay", version=number["version"], since=start)["training_rows"] == 0
    assert loans.run("log_dataset", since=start, name="Late")["rows"] == 30

    assert loans.run("evaluate", version=1, dataset=made)["evaluation"]
    again = reread_dataset(backend, stored.find(backend, made), {}, None)
    assert load_dataset(backend, again).frame.equals(frame)


@on_sqlite
def test_values_and_classes_keep_their_declared_order(backend):
    loans = Logged(backend)
    head = "@relation r\n@attribute size {small,Small,large}\n@attribute ok {yes,no}\n@data\n"
    loans.train(head + "small,yes\nSmall,no\nlarge,no\n" * 3)
    loans.answer(1, [{"customer": size, "size": size} for size in ("large", "Small", "small")])
    loans.outcomes({"large": "no", "Small": "no", "small": "yes"})
    result = loans.run("log_dataset")
    assert cells_of(backend, result)["size"].to_list() == ["large", "Small", "small"]
    new = loans.tree(loans.run("train", dataset=result["dataset"])["version"])
    assert (new.features[0].values, new.target.classes) == (
        ("small", "Small", "large"),
        ("yes", "no"),
    )


@on_sqlite
def test_columns_that_are_empty_keep_their_types(loans, backend):
    loans.answer(1, [{"customer": "a", "amount": None}])
    loans.outcomes({"a": "1"})
    columns = columns_of(stored.find(backend, loans.run("log_dataset")["dataset"]))
    assert [each.type for each in columns[4:-1]] == [each.type for each in loans.tree(1).features]


@on_sqlite
def test_versions_with_different_features(loans, backend, do):
    later = [row | {"ZONE": at % 4, "age": 20 + at % 9} for at, row in enumerate(ROWS)]
    loans.train(as_csv(later, "ZONE", "age", "amount", "bad"))
    loans.answer(1, ROWS[:30])
    loans.answer(2, later[30:50], day=1)
    loans.outcomes(outcomes(ROWS))
    result = loans.run("log_dataset")
    frame = cells_of(backend, result)
    assert frame.columns[4:] == ["ZONE", "age", "amount", *FEATURES[2:], "bad"]
    assert frame["ZONE"].to_list()[:3] == [7, 7, None]
    assert frame["age"].to_list() == [None] * 30 + [row["age"] for row in later[30:50]]
    assert "Column 'age': missing in 30 rows of versions that lack it." in result["warnings"]
    assert "Column 'ZONE': 10 cells of another type read as missing." in result["warnings"]

    do(aliases.set_alias, "loans", "production", 2)
    do(deletion.delete_version, "loans", 1, force=True)
    result = loans.run("log_dataset")
    assert cells_of(backend, result).columns[4:] == ["ZONE", "age", "amount", "bad"]
    assert any("Left out the logged feature 'opened'" in each for each in result["warnings"])


@on_sqlite
def test_nothing_is_stored_unless_it_succeeds(loans, backend, do):
    loans.answer(1, ROWS)
    with pytest.raises(GraftwoodError, match="no entry with an outcome"):
        loans.attempt("log_dataset")
    loans.outcomes(outcomes(ROWS))
    with pytest.raises(GraftwoodError, match="name needs"):
        loans.attempt("log_dataset", name="two\nlines")

    settings = backend.settings
    backend.settings = replace(settings, max_rows=100)
    failed = loans.attempt("log_dataset")
    assert failed.error["code"] == "limit_exceeded"
    assert "`since`" in failed.error["detail"]
    backend.settings = settings

    before = {file.name for file in backend.storage.files()}
    store = log_dataset.work(backend, failed, log_dataset.LogDatasetRequest(), Monitor())
    backend.storage.remove_named(min({file.name for file in backend.storage.files()} - before))
    with pytest.raises(GraftwoodError, match="file was removed"):
        do(store)
    assert len(do(datasets.list_datasets).items) == 1
