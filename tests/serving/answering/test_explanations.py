import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from graftwood.errors import LimitError
from graftwood.ingest.requests.batches import ListColumns
from graftwood.output.answers import write_arrow
from graftwood.output.scores import ExtraColumns, score_columns
from graftwood.serving.answerer import Answerer
from tests.serving.answering.test_batches import whole
from tests.trees.tables import table_from
from tests.trees.test_training import learn

# Only a > 0 and b > 0 together are "yes". The root tests a, node 2 tests b, and node 4 is "yes".
A, B = [0, 0, 0, 1, 1] * 6, [0, 1, 1, 0, 1] * 6
TABLE = table_from(
    {"a": A, "b": B}, ["yes" if a and b else "no" for a, b in zip(A, B, strict=True)]
)
COLUMNS = {"a": [0, 1, 1, 1, None], "b": [0, 0, 1, None, 1]}
ROWS = [{"a": a, "b": b} for a, b in zip(*COLUMNS.values(), strict=True)]
SEGMENTS = [None, "outer", "inner", "outer", None]


@pytest.fixture(scope="module")
def tree():
    return replace(learn(TABLE).pruned, names={2: "outer", 4: "inner"})


def test_a_segment_is_the_nearest_name_in_every_form(tree):
    answerer = Answerer(tree)
    for times in (1, 4):
        answers, _ = Answerer(tree).answer(ROWS * times)
        assert [each.get("segment") for each in answers] == SEGMENTS * times
        assert "segment" not in answers[0]
    results = answerer.answer_batch(ListColumns(COLUMNS))
    assert results.by_column()["segment"] == SEGMENTS
    assert (
        pl.read_ipc(io.BytesIO(write_arrow(whole(results), True)))["segment"].to_list() == SEGMENTS
    )
    cells = np.array(list(COLUMNS.values()), float)
    scores = score_columns(tree, cells, None, ExtraColumns(node=True, segment=True))
    assert scores["segment"].to_list() == SEGMENTS
    assert scores["node"].to_list() == [1, 3, 4, None, None]


def test_reasons_do_not_stay_in_shared_answers(tree):
    answerer = Answerer(tree)
    assert answerer.answer(ROWS, reasons=1, explain=True)[0][0]["reasons"]
    assert not {"reasons", "explain"} & answerer.answer(ROWS)[0][0].keys()
    assert answerer.answer([], reasons=1, explain=True)[0] == []


def test_too_large_an_answer_is_refused_with_its_remedy(tree):
    answerer, rows = Answerer(tree), [{"a": None, "b": None}] * 100
    with pytest.raises(LimitError, match="explain_limit"):
        answerer.answer(rows, explain=True, most_bytes=50_000)
    assert len(answerer.answer(rows, explain_limit=1, most_bytes=50_000)[0]) == 100
    with pytest.raises(LimitError, match="fewer `reasons`"):
        answerer.answer(rows, reasons=2, most_bytes=5_000)
