"""Telling the user when another request would give a better tree, and which."""

import math
from typing import Any, NamedTuple

import numpy as np

from graftwood.registry.contents import Advice, VersionOptions
from graftwood.trees.options.budget import COMPACT_LEAVES, MOST_COMPACT_LEAVES
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Table
from graftwood.trees.tree import Tree

READABLE_LEAVES = 50
FALSE_ALARMS = 0.001
"""At most this share of tables whose gaps fall at random are said to have a signal in them."""
LEAST_LOSS = 0.01
"""A signal is worth a word if missing it costs this share of a class's entropy."""
MOST_ROWS, MOST_CELLS = 100_000, 10_000_000
MOST_NAMED = 3
KEPT = (
    "target",
    "ignore",
    "weight",
    "class_weights",
    "decision",
    "seed",
    "folds",
    "test_dataset",
    "holdout",
    "groups",
)


class Signal(NamedTuple):
    """A class's rate among the rows that lack a feature, among the rest, and as a tree has it."""

    loss: float
    feature: str
    class_name: str
    missing: float
    known: float
    predicted: float


def advise(tree: Tree, table: Table, options: VersionOptions) -> list[Advice]:
    """What would help a tree that was just learned from `table`."""
    if options["growth"]["algorithm"] == "compact":
        return []
    asked, leaves = options.get("max_leaves"), int(tree.is_leaf.sum())
    budget = min(asked or max(COMPACT_LEAVES, 2 * len(tree.classes)), MOST_COMPACT_LEAVES)
    remedy = f'train with the algorithm "compact" and max_leaves {budget}'
    details = {}
    if asked is None and leaves > max(READABLE_LEAVES, budget):
        details["tree_too_large"] = (
            f"This tree has {leaves:,} leaves, too many to read. For a small one, {remedy}."
        )
    if budget > 1 and (signals := unused_signals(tree, table)):
        details["missing_values_unused"] = f"{_in_words(signals)} To use them, {remedy}."
    request = _compact_request(options, budget)
    return [{"code": code, "detail": text, "request": request} for code, text in details.items()]


def _compact_request(options: VersionOptions, budget: int) -> dict[str, Any]:
    """The same training, by the compact learner."""
    growth = {"algorithm": "compact"}
    if (depth := options["growth"]["max_depth"]) is not None:
        growth["max_depth"] = depth
    kept = {name: value for name, value in options.items() if name in KEPT and value is not None}
    return kept | {"growth": growth, "max_leaves": budget}


def _in_words(signals: list[Signal]) -> str:
    first, *others = signals
    text = (
        f"Missing values in {first.feature!r} carry a signal that this tree cannot use: "
        f"{first.missing:.1%} of those rows have the class {first.class_name!r}, against "
        f"{first.known:.1%} of the rest, but the tree gives them {first.predicted:.1%}."
    )
    if not others:
        return text
    named = ", ".join(repr(each.feature) for each in others[:MOST_NAMED])
    more = f" and {len(others) - MOST_NAMED:,} more" if len(others) > MOST_NAMED else ""
    return f"{text} So do those in {named}{more}."


def unused_signals(tree: Tree, table: Table) -> list[Signal]:
    """The features whose gaps tell of a class more than the tree knows, the costliest first."""
    table = _sample(table)
    gaps = np.isnan(table.cells)
    gappy = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist()
    # Chernoff's bound, over two tails of two groups of rows for each feature and class.
    doubt = math.log(4 * max(len(gappy), 1) * len(table.classes) / FALSE_ALARMS)
    telling = {at: _beyond_chance(table, gaps[at], doubt) for at in gappy}
    telling = {at: classes for at, classes in telling.items() if classes.any()}
    if not telling:
        return []
    predicted = Predictor(tree).predict(table.cells).probabilities
    signals = [_signal(table, at, gaps[at], classes, predicted) for at, classes in telling.items()]
    return sorted((each for each in signals if each.loss >= LEAST_LOSS), reverse=True)


def _sample(table: Table) -> Table:
    most = min(MOST_ROWS, MOST_CELLS // max(len(table.features), len(table.classes)))
    if len(table) <= most:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), most, replace=False)))


def _beyond_chance(table: Table, gaps: Flags, doubt: float) -> Flags:
    """The classes whose share differs with the gaps. It counts rows: a weight is no evidence."""
    everyone = np.bincount(table.labels, minlength=len(table.classes))
    missing = np.bincount(table.labels[gaps], minlength=len(table.classes))
    surprises = [
        counts.sum() * _divergence(counts / counts.sum(), everyone / len(table))
        for counts in (missing, everyone - missing)
    ]
    beyond: Flags = np.maximum(*surprises) > doubt
    return beyond


def _signal(table: Table, feature: int, gaps: Flags, classes: Flags, predicted: Floats) -> Signal:
    """Among `classes`, the one whose rate in the gaps the tree misses at the highest cost."""
    weights, totals = table.case_weights(), table.class_totals()
    missing, known = (
        np.bincount(table.labels[rows], weights[rows], len(totals)) for rows in (gaps, ~gaps)
    )
    rates, said = missing / missing.sum(), np.average(predicted[gaps], 0, weights[gaps])
    overall = totals / totals.sum()
    entropy = _log_loss(overall, overall)
    losses = classes * _divergence(rates, said) * missing.sum() / totals.sum() / entropy
    label = int(np.argmax(losses))
    if len(totals) == 2:  # both tell the same story, and people speak of the rarer
        label = int(np.argmin(totals))
    figures = map(float, (rates[label], known[label] / known.sum(), said[label]))
    return Signal(float(losses.max()), table.features[feature].name, table.classes[label], *figures)


def _log_loss(rates: Floats, said: Floats) -> Floats:
    said = said.clip(1e-9, 1 - 1e-9)
    return -rates * np.log(said) - (1 - rates) * np.log1p(-said)


def _divergence(rates: Floats, said: Floats) -> Floats:
    """For each class against the rest, the log loss added by saying `said` where `rates` hold."""
    return _log_loss(rates, said) - _log_loss(rates, rates)
