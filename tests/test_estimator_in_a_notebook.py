"""An estimator's picture, and the nodes at which its rows end."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from graftwood import notebook
from graftwood.estimator import TreeClassifier, TreeRegressor

X = np.random.default_rng(0).normal(size=(600, 3))
NOISE = np.random.default_rng(1).integers(0, 2, 600)


def texts(picture):
    return [each.text for each in ElementTree.fromstring(picture).findall(".//{*}text")]


def shown(estimator):
    [picture] = re.findall(r'base64,([^"]+)', estimator._repr_html_())
    return texts(base64.b64decode(picture))


def drawn_leaves(estimator, lines):
    nodes = estimator.to_document()["nodes"]
    drawn = [int(line.split()[1]) for line in lines if line.startswith("node ")]
    return [node for node in drawn if "children" not in nodes[node]]


def folded_leaves(lines):
    return [int(n) for n in re.findall(r"\+ (\d+) lea\w+ not drawn", "\n".join(lines))]


@pytest.mark.parametrize("estimator", [TreeClassifier(), TreeRegressor(guided=False)], ids=str)
def test_a_fitted_estimator_draws_its_tree_and_names_stay_text(estimator):
    name = "</svg><script>$a$ & b"
    frame = pd.DataFrame({name: ["<b>", '"c"'] * 30})
    assert type(estimator).__name__ in estimator._repr_html_()  # scikit-learn's own diagram
    estimator.fit(frame, pd.Series([0, 1] * 30, name="</title><script>"))
    assert name in shown(estimator)
    assert estimator._repr_mimebundle_()["text/html"] == estimator._repr_html_()
    assert not folded_leaves(shown(estimator))


def test_a_large_tree_is_folded_and_every_leaf_is_accounted_for():
    tree = TreeClassifier(algorithm="cart", method="none").fit(X, NOISE)
    assert tree.get_n_leaves() > 2 * notebook.LEAVES
    lines = shown(tree)
    drawn, folded = drawn_leaves(tree, lines), folded_leaves(lines)
    assert len(drawn) + len(folded) == notebook.LEAVES
    assert len(drawn) + sum(folded) == tree.get_n_leaves()
    assert len(drawn_leaves(tree, texts(tree.to_svg()))) == tree.get_n_leaves()
    assert folded_leaves(texts(tree.to_svg(leaves=1))) == [tree.get_n_leaves()]


def test_a_test_with_many_branches_shows_its_heaviest():
    shops = [f"shop {n}" for n in range(60) for _ in range(50 if n == 47 else 5)]
    tree = TreeClassifier().fit(pd.DataFrame({"shop": shops}), [s[-2:] for s in shops])
    lines = shown(tree)
    assert "shop = shop 47" in lines
    assert folded_leaves(lines) == [60 - len(drawn_leaves(tree, lines))]
    assert "and 36 more" in lines


@pytest.mark.parametrize("estimator", [TreeClassifier(), TreeRegressor(guided=False)], ids=str)
def test_apply_gives_the_leaf_that_answers(estimator):
    with pytest.raises(NotFittedError):
        estimator.apply(X)
    estimator.fit(X, (X[:, 0] > 0) + 2 * (X[:, 1] > 0))
    ends, nodes = estimator.apply(X), estimator.to_document()["nodes"]
    assert set(ends) == {at for at, node in enumerate(nodes) if "children" not in node}
    assert len(set(zip(ends, estimator.predict(X), strict=True))) == len(set(ends))
    is_blended = isinstance(estimator, TreeClassifier)
    assert (estimator.apply([[np.nan] * 3])[0] == -1) == is_blended


def test_columns_that_are_not_named_by_text_keep_their_labels():
    tree = TreeClassifier().fit(pd.DataFrame(X, columns=[2024, 2025, 2026]), NOISE)
    assert [each["name"] for each in tree.to_document()["features"]] == ["2024", "2025", "2026"]
