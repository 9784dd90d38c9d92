"""The numeric targets: their sums and stats, their documents, and editing their trees."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import mean_poisson_deviance

from graftwood.errors import InputError
from graftwood.trees.counting import count_rows, feature_importance
from graftwood.trees.document.format import (
    read_pieces,
    signature_of,
    target_of,
    to_document,
    write_pieces,
)
from graftwood.trees.document.validate import import_warnings, read_untrusted
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.numbers.target import Number, Rate, deviances
from graftwood.trees.wording import amount

X = np.arange(100.0)
PRICES = np.where(X < 40, 100.0, 300.0) + np.random.default_rng(0).normal(0, 10, 100)
CLAIMS = np.column_stack([(X >= 40) * (X % 3), np.linspace(0.1, 2, 100)])
TEST = {"feature": "x", "test": "threshold", "threshold": 39.0, "children": [1, 2]}


def stump(task="regression", **node):
    node = {"value": 1, "cases": 1, **node}
    head = {"format": 3, "target": "y", "task": task, "missing": "stop"}
    features = [{"name": "x", "type": "numeric"}]
    return head | {"features": features, "nodes": [node | TEST, dict(node), dict(node)]}


def table_of(y, weights=None):
    target = Number("y") if y.ndim == 1 else Rate("y", "years")
    return Table((Feature("x", "numeric"),), X[None], target, y, weights)


def counted(y, weights=None):
    table = table_of(y, weights)
    shape = replace(read_untrusted(stump()), target=table.target.fitted_to(y, weights))
    return count_rows(shape, table)


def test_a_node_has_the_mean_and_range_of_its_rows_as_often_as_they_weigh():
    weights = 1 + X % 3
    tree, left = counted(PRICES, weights), np.repeat(PRICES[:40], weights[:40].astype(int))
    assert tree.values[1] == pytest.approx([left.mean(), *np.percentile(left, [10, 90])])
    assert (tree.weight[1], tree.loss[1]) == pytest.approx((len(left), left.var() * len(left)))
    answers = Predictor(tree).predict_each(np.array([[0.0, np.nan]]))
    np.testing.assert_array_equal(answers.values, tree.values[[1, 0]])


def test_a_large_mean_loses_nothing():
    near, far = counted(PRICES), counted(PRICES + 1e12)
    for tree in (far, read_untrusted(to_document(far))):
        assert tree.loss == pytest.approx(near.loss, rel=1e-4)
        assert tree.values - 1e12 == pytest.approx(near.values, abs=1e-3)
        assert feature_importance(tree)[0]["importance"] == 1
    assert far.title(1) == f"1,000,000,000,{near.values[1, 0]:03.0f}"
    assert near.title(2) == f"{near.values[2, 0]:.1f}"


def test_a_tiny_target_has_importances():
    assert feature_importance(counted(PRICES * 1e-12))[0]["importance"] == 1


def test_a_rate_is_events_over_exposure_and_never_zero():
    tree, (events, years) = counted(CLAIMS), CLAIMS.T
    base, right = events.sum() / years.sum(), events[40:].sum() / years[40:].sum()
    assert tree.values[:, 0] == pytest.approx([base, 0.5 / (years[:40].sum() + 0.5 / base), right])
    assert tree.caption(1) == ["40 cases", "0 events, exposure 18.97"]
    expected = 100 * mean_poisson_deviance(events, base * years)
    assert (tree.loss[0], deviances(CLAIMS, base).sum()) == pytest.approx((expected, expected))


@pytest.mark.parametrize("y", [PRICES, PRICES + 1e12, np.full(100, 0.1), CLAIMS])
def test_a_document_holds_the_tree_exactly(y):
    document = to_document(tree := counted(y))
    assert (document["format"], "classes" in document) == (3, False)
    assert target_of(signature_of(tree)) == tree.target
    text = b"".join(write_pieces(tree))
    for again in (
        read_untrusted(document),
        read_pieces(text[at : at + 9] for at in range(0, len(text), 9)),
    ):
        assert to_document(again) == document
        np.testing.assert_array_equal(again.values, tree.values)
        assert again.loss == pytest.approx(tree.loss, rel=1e-6)


def test_an_imported_rate_that_its_figures_do_not_give_is_kept_as_set_by_hand():
    document = to_document(counted(CLAIMS))
    document["nodes"][2]["value"] = 5
    tree = read_untrusted(document)
    assert (tree.answer_set, count_rows(tree, table_of(CLAIMS)).values[2, 0]) == ({2}, 5)
    assert "does not follow from their figures: 2." in import_warnings(document, tree)[0]


@pytest.mark.parametrize(
    ("document", "place"),
    [
        (stump(value="1"), "nodes[0].value"),
        (stump(cases=0), "nodes[0].cases"),
        (stump(sd=-1), "nodes[0].sd"),
        (stump(range=[2, 1]), "nodes[0].range"),
        (stump(range=None), "nodes[0].range"),
        (stump() | {"format": 2}, "format"),
        (stump() | {"decision": {"class": "a", "cutoff": 0.5}}, "decision"),
        (stump("poisson", events=1), "nodes[0].exposure"),
        (stump("poisson", events=0, exposure=1, value=0), "nodes[0].value"),
        (stump("poisson", events=1, exposure=1) | {"exposure": "x"}, "exposure"),
        (stump("ranking"), "classes"),
    ],
)
def test_a_faulty_document_is_refused_by_place(document, place):
    with pytest.raises(InputError) as refusal:
        read_untrusted(document)
    assert (refusal.value.code, refusal.value.detail.split()[0]) == ("invalid_tree", place)


def test_numbers_are_shown_as_people_write_them():
    numbers = [181_234.5, 0.021_304, -0.0, 12.0, 2e20]
    assert list(map(amount, numbers)) == ["181,200", "0.0213", "0", "12", "2e+20"]
