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
