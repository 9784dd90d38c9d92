import json

import pytest
from scipy.stats import sem

from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.search.ranking import rank

RECIPES = [parse_recipe({"growth": {"min_cases": n}}, None) for n in (1, 2, 3)]


def folds_of(scores, leaves):
    """`scores` has a row for each candidate and a column for each fold."""
    return [
        {
            "fold": fold,
            "cases": 10.0,
            "results": [
                {"score": score, "error_rate": 1 / size, "leaves": size}
                for score, size in zip(column, leaves, strict=True)
            ],
        }
        for fold, column in enumerate(zip(*scores, strict=True))
    ]


def test_the_smaller_of_two_near_equals_wins_but_not_a_worse_stump():
    scores = [[0.1, 0.2, 0.3], [0.1, 0.2, 0.301], [0.4, 0.5, 0.6]]
    folds = folds_of(scores, [50, 9, 2])
    ranking = rank(RECIPES, folds, "error")
    report = ranking.as_dict()
    rows = report["ranking"]
    assert ranking.winner == RECIPES[1]
    assert [(r["candidate"], r["near_best"]) for r in rows] == [(1, True), (0, True), (2, False)]
    assert (rows[1]["score"], rows[1]["standard_error"]) == pytest.approx((0.2, sem(scores[0])))
    assert "optimistic" in report["note"]
    assert rank(RECIPES, folds[::-1], "error").as_dict() == report


def test_a_higher_auc_is_better_and_a_fold_without_one_is_skipped():
    scores = [[0.6, None, 0.6], [0.9, None, 0.8], [0.7, None, 0.7]]
    report = rank(RECIPES, folds_of(scores, [2, 9, 5]), "auc").as_dict()
    assert [row["score"] for row in report["ranking"]] == pytest.approx([0.85, 0.7, 0.6])


def test_without_any_auc_the_ranking_is_by_error_and_says_so():
    report = rank(RECIPES, folds_of([[None, None]] * 3, [2, 9, 5]), "auc").as_dict()
    assert (report["metric"], report["ranking"][0]["candidate"]) == ("error", 1)
    assert "not by auc" in report["warnings"][0]
    json.dumps(report, allow_nan=False)


@pytest.mark.parametrize(("large", "winner"), [(0.901, 1), (0.99, 0)])
def test_by_auc_a_thousand_leaves_must_gain_more_than_a_sure_thousandth(large, winner):
    folds = folds_of([[large] * 3, [0.9] * 3, [0.7] * 3], [1000, 12, 2])
    assert rank(RECIPES, folds, "auc").winner == RECIPES[winner]


@pytest.mark.parametrize(
    ("metric", "leaves", "best"),
    [("error", [9, 5, 2], [2, 0]), ("auc", [9, 5, 2], [2, 1]), ("error", [5, 5, 5], [0])],
)
def test_by_size_has_the_candidates_that_beat_every_smaller_one(metric, leaves, best):
    report = rank(RECIPES, folds_of([[0.1] * 2, [0.3] * 2, [0.2] * 2], leaves), metric).as_dict()
    assert [row["candidate"] for row in report["by_size"]] == best


def test_ranking_weighted_candidates_by_error_is_warned_of():
    recipes, folds = [parse_recipe({"class_weights": "balanced"})], folds_of([[0.1, 0.2]], [4])
    assert "compare by auc" in rank(recipes, folds, "error").warnings[0]
    assert not rank(recipes, folds, "auc").warnings
