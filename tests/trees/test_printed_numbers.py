"""Typing in a printed cutoff or threshold parts the same rows."""

import re
from dataclasses import replace

import numpy as np
import pytest

from graftwood.trees.conditions import condition_of
from graftwood.trees.editing.steering import steer
from graftwood.trees.evaluation.proof import evaluate
from graftwood.trees.inspection.splits import bands
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import DAY
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from graftwood.trees.wording import percent_beside
from graftwood.web.dashboard.wording import value
from tests.trees.tables import random_table


@pytest.mark.parametrize("seed", range(12))
def test_a_listed_cutoff_is_the_shortest_that_parts_its_rows_and_is_printed_whole(seed):
    table = random_table(seed, rows=500, missing=seed % 2 / 5, weighted=False)
    tree = train(table, parse_recipe({})).pruned
    scores = Predictor(tree).predict(table.cells).values[:, 0]
    for row in evaluate(tree, table)["per_class"][0]["cutoffs"]:
        saved = tree.deciding_by(
            {"class": tree.target.classes[0], "cutoff": float(value(row["cutoff"]))}
        )
        answered = Predictor(saved).predict(table.cells).labels == 0
        assert answered.mean() == pytest.approx(row["volume"])
        [percent] = re.findall(r"([\d.]+)%", saved.target.rule_caption())
        assert float(f"{percent}e-2") == row["cutoff"]
        if places := len(f"{row['cutoff']:.15f}".rstrip("0")) - 2:
            shorter = np.floor(scores[answered].min() * 10 ** (places - 1)) / 10 ** (places - 1)
            assert shorter <= scores[~answered].max(initial=0) + 1e-9


@pytest.mark.parametrize(
    ("probability", "cutoff", "shown"),
    [(0.25, 0.1, "25%"), (31 / 49, 0.6327, "63.265%"), (0.63274, 0.63272, "63.274%")],
)
def test_a_probability_is_not_rounded_across_its_cutoff(probability, cutoff, shown):
    assert percent_beside(probability, cutoff, 2) == shown


def amounts(rng):
    return rng.normal(size=60) * 10.0 ** rng.integers(-7, 13, 60)


def cents(rng):
    return (rng.normal(size=60) * 10.0 ** rng.integers(0, 7, 60)).round(2)


def milliseconds(least, most):
    def draw(rng):
        unit = rng.choice([1, 1000, 60_000], 60)
        return rng.integers(least, most, 60) // unit * unit * 1.0

    return draw


def months(rng):
    return rng.integers(-400, 800, 60).astype("M8[M]").astype("M8[ms]").astype(float)


@pytest.mark.parametrize("growth", [{}, {"thresholds": "midpoint"}, {"algorithm": "compact"}])
@pytest.mark.parametrize(
    ("kind", "reading", "draw"),
    [
        ("numeric", Reading(), amounts),
        ("numeric", Reading(decimal=","), cents),
        ("numeric", Reading(decimal=".", unit="$", styles=("brackets", "scaled")), amounts),
        ("numeric", Reading(decimal=",", unit="€", styles=("scaled",)), cents),
        ("numeric", Reading(decimal=".", unit="%", styles=("brackets",)), cents),
        ("numeric", Reading(decimal=".", unit="%", styles=("brackets", "fractions")), cents),
        ("date", Reading(date_order="day_first"), milliseconds(-9000 * DAY, 20_000 * DAY)),
        ("date", Reading(styles=("months",)), months),
        ("time", Reading(), milliseconds(0, DAY)),
        ("time", Reading(styles=("am_pm",)), milliseconds(0, DAY)),
        ("duration", Reading(), milliseconds(-9 * DAY, 9 * DAY)),
        ("duration", Reading(styles=("minutes",)), milliseconds(-DAY, DAY)),
    ],
)
def test_a_printed_threshold_can_be_typed_into_an_edit(kind, reading, draw, growth):
    cells = np.sort(draw(np.random.default_rng(0)))
    labels = (np.arange(60) // 12 % 2).astype(np.int32)
    table = Table(
        (Feature("x", kind, reading=reading),), cells[None], Classes("y", ("a", "b")), labels
    )
    recipe = parse_recipe({"growth": growth})
    tree = train(table, recipe).pruned
    shown = [condition_of(tree, node + 1) for node in np.flatnonzero(~tree.is_leaf)]
    assert shown
    shown += [band.condition for band in bands(table, 0, table.target) if band.condition]
    for condition in (each for each in shown if "<=" in dict(each.bounds())):
        typed = replace(condition, above=None).label().removeprefix("x ≤ ")
        split = {"op": "split", "node": 0, "feature": "x", "threshold": typed}
        assert steer(tree, [split], table, recipe).tree.threshold[0] == condition.up_to, typed
