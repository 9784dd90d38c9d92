"""A category that is declared `ordered`, from the file to the tree."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from graftwood.client import Client
from graftwood.estimator import TreeClassifier
from graftwood.ingest.labelled import training_table
from graftwood.ingest.types.order import natural_order
from graftwood.trees.conditions import condition_of
from graftwood.trees.document.format import to_document
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.inspection.splits import explain_split
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.training import train

GRADES = [f"{letter}{step}" for letter in "ABC" for step in (1, 2, 10)]
LOANS = "grade,size,bad\n" + "".join(
    f"{GRADES[n % 9]},{n % 7},{'yes' if n % 9 > 4 else 'no'}\n" for n in range(270)
)
RISKS = ["low", "guarded", "high", "severe"]


def column(values):
    return "x,y\n" + "".join(f'"{value}",a\n' for value in values)


@pytest.mark.parametrize(
    "values",
    [
        "A1|A2|A10|B1",
        "A|B|C|G",
        "AAA|AA+|AA|A-|BBB|B|D",
        "-2|-1|0.5|2|10",
        "< 1 year|1 year|2 years|10+ years",
        "under 18|18-24|25-34|65|over 65",
        "<$10k|$10k-$50k|$50k-$1M|$1M+",
        "$500|$1,000|$20,000",
        "(-5, 0]|(0, 10]|(10, 20]",
        "Low|Medium|High|very_high",
        "Stage I|Stage II|Stage IV|Stage IX",
        "tier_1|tier_2|tier_10",
        "10|11|100",
        "Jan|Feb|Dec",
    ],
)
def test_values_are_put_in_their_natural_order(values):
    values = values.split("|")
    assert natural_order(values[::-1], "x") == natural_order(sorted(values), "x") == values


@pytest.mark.parametrize("values", [RISKS, ["6 months", "1 year", "2 years"], ["1", "2", "many"]])
def test_an_order_that_cannot_be_told_is_asked_for(refusal, read, values):
    assert "List its values in `types`" in refusal(column(values), types={"x": "ordered"})
    assert read(column(values), types={"x": values}).columns[0].values == tuple(values)


def test_a_list_holds_every_value_in_any_spelling(read, refusal):
    content, types = column(["HIGH", "low", "?", "odd"]), {"x": RISKS}
    assert "Row 4 (line 5), column 'x': 'odd' is not in its order" in refusal(content, types=types)
    data = read(content, types=types, unreadable="missing")
    assert data.frame["x"].to_list() == ["high", "low", None, None]
    assert "each value once" in refusal(content, types={"x": ["low", "low"]})


def test_a_declared_order_is_used_only_when_asked_for(read):
    arff = "@relation r\n@attribute x {low,guarded,high}\n@attribute y {a}\n@data\nhigh,a\n"
    pl.DataFrame({"x": pl.Series(["high"], dtype=pl.Enum(RISKS[:3]))}).write_parquet(
        enum := io.BytesIO()
    )
    for content in (arff, enum.getvalue()):
        assert not read(content).columns[0].ordered
        found = read(content, types={"x": "ordered"}).columns[0]
        assert (found.ordered, found.values) == (True, tuple(RISKS[:3]))


@pytest.mark.parametrize("compression", [None, "snappy", "zstd"])
def test_an_ordered_factor_in_parquet_keeps_its_order(read, compression):
    cells = ["severe", None, "low", "high"]
    frame = pd.DataFrame(
        {"x": pd.Categorical(cells, RISKS, ordered=True), "y": pd.Categorical(cells, RISKS)}
    )
    content = frame.to_parquet(compression=compression, row_group_size=2)
    data = read(content)
    assert [each.ordered for each in data.columns] == [True, False]
    assert (data.columns[0].values, data.frame["x"].to_list()) == (tuple(RISKS), cells)
    assert not read(content, types={"x": "categorical"}).columns[0].ordered


@pytest.mark.parametrize("algorithm", ["c45", "id3", "cart", "compact"])
def test_every_learner_cuts_in_the_order(read, algorithm):
    table = training_table(read(LOANS, types={"grade": "ordered"})).table
    recipe = parse_recipe({"growth": {"algorithm": algorithm}})
    document = to_document(train(table, recipe).pruned)
    tree = read_untrusted(document)
    labels = [condition_of(tree, child).without_missing().label() for child in (1, 2)]
    assert (len(tree), labels) == (3, ["grade is A1 to B2", "grade is B10 to C10"])
    assert document["format"] == 1
    best = explain_split(tree, 0, table, recipe)["features"][0]
    assert (best.groups, best.threshold) == ([GRADES[:5], GRADES[5:]], None)


def test_a_monotonic_rule_follows_the_order(read):
    table = training_table(read(LOANS, types={"grade": "ordered"})).table
    up, down = (
        parse_recipe(
            {"growth": {"algorithm": "compact", "monotonic": {"class": "yes", way: ["grade"]}}}
        )
        for way in ("increasing", "decreasing")
    )
    tree = train(table, up).pruned
    assert (len(tree), len(train(table, down).pruned)) == (3, 1)
    assert breach_of(tree, up.growth.monotonic) is None
    assert "may not rise as 'grade' rises" in breach_of(tree, down.growth.monotonic)
    document = to_document(tree)
    document["nodes"][0]["groups"] = [GRADES[::2], GRADES[1::2]]
    assert "in its order" in breach_of(read_untrusted(document), up.growth.monotonic)


def test_the_estimator_answers_a_value_that_it_has_not_met_by_its_place():
    frame = pd.read_csv(io.StringIO(LOANS))
    frame["grade"] = pd.Categorical(frame["grade"], GRADES, ordered=True)
    known = frame[frame["grade"] != "C2"]
    model = TreeClassifier().fit(known[["grade"]], known["bad"])
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(frame[["grade"]]), frame["bad"])


def test_retraining_reads_the_new_file_in_the_same_order(monkeypatch):
    features = [
        {"name": "grade", "type": "categorical", "ordered": True, "values": GRADES},
        {"name": "risk", "type": "categorical", "ordered": True, "values": RISKS},
        {"name": "size", "type": "numeric"},
    ]
    version = {"model": "m", "version": 1, "dataset": "d", "options": {"target": "bad"}}
    dataset = {"reading": {"types": {"grade": "ordered"}}, "origin": {"file_name": "a.csv"}}
    answers = {
        "/models/m/features": {"features": features},
        "/models/m/versions/1": version,
        "/datasets/d": dataset,
    }
    monkeypatch.setattr(Client, "call", lambda _self, _method, path, **_: answers[path])
    found = Client()._reading_like("m@1", ".csv", {})["types"]
    assert found == {"grade": "ordered", "risk": RISKS, "size": "numeric"}
