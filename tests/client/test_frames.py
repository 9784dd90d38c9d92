"""What goes in as a frame or a path, and what comes back."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from graftwood.client import GraftwoodError
from graftwood.estimator import TreeClassifier

STEPS = np.arange(40)
DAYS = pd.date_range("2024-01-01", periods=40)
HALVES = np.repeat([0, 1], 20)
# In each column, the first 20 cells differ from the last 20. Each has the type that it must get.
COLUMNS = {
    "codes": (pd.Categorical(HALVES * 10), "categorical"),
    "grades": (pd.Categorical.from_codes(STEPS // 10, list("zayb"), ordered=True), "categorical"),
    "bins": (pd.cut(STEPS, 4), "categorical"),
    "text": (pd.array(np.array(["a", "b"])[HALVES], "string"), "categorical"),
    "mixed": ([1] * 20 + ["a"] * 20, "categorical"),
    "flags": (pd.array(HALVES == 1, "boolean"), "categorical"),
    "moments": (DAYS, "date"),
    "zoned": (DAYS.tz_localize("Asia/Tokyo"), "date"),
    "dates": ([date(2024, 1, 1) + timedelta(n) for n in range(40)], "date"),
    "times": ([time(9, n) for n in range(40)], "time"),
    "lengths": (pd.to_timedelta(STEPS - 5, "h"), "duration"),
    "nullable": (pd.array(STEPS, "Int64"), "numeric"),
    "arrow": (pd.array(STEPS, "int64[pyarrow]"), "numeric"),
    "narrow": ((STEPS / 10).astype("float32"), "numeric"),
    "decimals": ([Decimal(n) / 10 for n in range(40)], "numeric"),
    2024: (STEPS, "numeric"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_pandas_column_means_the_same_in_training_predicting_and_scoring(server, model, name):
    cells, kind = COLUMNS[name]
    frame = pd.DataFrame({name: cells, "half": np.array(["early", "late"])[HALVES]})
    version = server.train(model, frame)
    assert [each["type"] for each in version.tree["features"]] == [kind]
    with_gap = frame.convert_dtypes() if name == 2024 else frame
    with_gap = with_gap.reindex([*range(40), 99])
    assert server.predict(model, with_gap).missing.tolist() == [[]] * 40 + [[str(name)]]
    for answer in (server.predict, server.score):
        assert answer(model, with_gap)["class"][:40].tolist() == frame.half.tolist()


def test_an_ordered_category_keeps_its_order(server, model):
    frame = pd.DataFrame({"grade": COLUMNS["grades"][0], "half": HALVES})
    [feature] = server.train(model, frame).tree["features"]
    assert (feature["ordered"], feature["values"]) == (True, list("zayb"))


def test_durations_that_an_upload_read_as_seconds_can_be_predicted(server, model, tmp_path):
    frame = pd.DataFrame({"wait": COLUMNS["lengths"][0], "half": HALVES})
    frame.to_parquet(path := tmp_path / "waits.parquet")
    assert server.train(model, path).tree["features"][0]["type"] == "numeric"
    assert server.predict(model, frame)["class"].tolist() == HALVES.tolist()


@pytest.fixture
def published(server, model, loans):
    return server.publish(model, TreeClassifier().fit(loans[["score", "home"]], loans.bad))


def test_answers_keep_any_index(server, published, loans):
    repeated = loans.set_axis([7] * len(loans))
    for frame in (loans, repeated, loans.set_index("bad", append=True, drop=False)):
        for answers in (server.predict(published, frame), server.score(published, frame)):
            pd.testing.assert_series_equal(answers["class"], frame.bad, check_names=False)


def test_an_empty_frame_gets_the_usual_columns(server, published, loans):
    empty, usual = server.predict(published, loans[:0]), server.predict(published, loans)
    pd.testing.assert_frame_equal(empty, usual[:0])
    polars = pl.from_pandas(loans)
    assert server.predict(published, polars[:0]).schema == server.predict(published, polars).schema
    with pytest.raises(GraftwoodError, match="no rows"):
        server.upload(loans[:0])


def test_polars_frames_and_paths_are_answered_in_polars(server, model, loans, tmp_path):
    frame = pl.from_pandas(loans).with_columns(pl.col("home").cast(pl.Categorical))
    frame.write_csv(path := tmp_path / "loans.csv")
    for table in (frame, frame.lazy(), path, str(path)):
        version = server.train(model, table)
        assert server.predict(version, table)["class"].to_list() == loans.bad.tolist()
        scores = server.score(version, table)
        assert scores.columns[:4] == ["score", "home", "bad", "class"]
        assert scores["class"].equals(frame["bad"])


@pytest.mark.parametrize("labels", [[False, True], [-1, 1], ["007", "7"], ["1.10", "2"]], ids=str)
def test_classes_come_back_as_they_were_given(server, model, loans, labels):
    given = np.array(labels)[loans.bad]
    server.publish(model, TreeClassifier().fit(loans[["score", "home"]], given))
    answers = server.predict(model, loans)["class"]
    assert list(map(repr, answers.tolist())) == list(map(repr, given.tolist()))
    assert server.predict(model, loans, typed_classes=False)["class"].dtype == "str"


def test_scoring_leaves_the_frame_as_it_is_and_its_other_columns_at_home(
    server, published, loans, warned
):
    frame = loans.assign(Class="mine", seen=DAYS[0].tz_localize("CET"), tags=[["a"]] * len(loans))
    frame = frame.astype({"home": "category"})
    scores = server.score(published, frame, reasons=1)
    pd.testing.assert_frame_equal(scores[frame.columns], frame)
    assert scores.predicted_class.tolist() == loans.bad.tolist()
    assert "predicted_reason_1" in scores
    [sent] = [d for d in server.items("/datasets") if d["name"] == f"{published.model} to score"]
    assert [each["name"] for each in sent["columns"]] == ["score", "home"]
    assert not warned


def test_a_feature_may_be_named_like_an_answer(server, model, loans):
    frame = loans.rename(columns={"home": "class", "score": "value"})
    scores = server.score(server.train(model, frame), frame)
    assert list(scores)[:4] == ["value", "class", "bad", "predicted_class"]
    assert scores.predicted_class.tolist() == loans.bad.tolist()


def test_a_file_of_scores_has_the_named_index(server, published, loans, tmp_path, wire):
    with pytest.raises(FileNotFoundError):
        server.score(published, loans, tmp_path / "absent/scores.csv")
    assert not wire.posts("/score")
    assert server.score(published, loans, tmp_path / "scores.csv")["rows"] == len(loans)
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="loan")
    pd.testing.assert_series_equal(scores["class"], loans.bad, check_names=False)


def test_an_index_is_sent_for_training_only_if_an_option_names_it(server, model, loans):
    dated = loans.set_axis(pd.date_range("2024-01-01", periods=len(loans), name="opened"))
    assert [f["name"] for f in server.train(model, dated).tree["features"]] == ["score", "home"]
    version = server.train(model, dated, holdout={"column": "opened", "last": 0.2})
    assert version.held_out["rows"] == 60


def test_what_is_no_table_is_refused_plainly(server, published, loans):
    with pytest.raises(TypeError, match="not ndarray"):
        server.predict(published, loans.to_numpy())
    with pytest.raises(GraftwoodError, match="2 columns named 'score'"):
        server.predict(published, loans[["score", "score", "home"]])
