"""Advice on when a small tree, or one that weighs a rare class, would serve better."""

import math
from typing import Any, NamedTuple

import numpy as np

from graftwood.declaration import fields_of
from graftwood.registry.contents import Advice, VersionOptions
from graftwood.trees.options.recipe import COMPACT_LEAVES, MOST_COMPACT_LEAVES, Growth
from graftwood.trees.options.request import DataOptions
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Table
from graftwood.trees.targets.classes.target import Classes, classes_of
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown

READABLE_LEAVES = 50
RARE_TIMES = 9
"""A class is rare if the commonest has this many times its cases: of two, if it has a tenth."""
MOST_CLASSES = COMPACT_LEAVES // 2
"""Among more classes, some are always small, and a small tree has no leaves to spare for them."""
FEWEST_RARE = 10
"""With fewer rows than this, there is too little to learn a rare class from."""
LEAST_FOUND = 0.25
"""A tree misses a rare class if it finds less than this share of its training cases."""
FALSE_ALARMS = 0.001
"""The false-positive rate of the test for missing values that predict the class."""
LEAST_LOSS = 0.01
"""A signal is reported only if ignoring it costs this share of a class's entropy."""
MOST_ROWS, MOST_CELLS = 100_000, 10_000_000
MOST_NAMED = 3


class Signal(NamedTuple):
    """A feature whose being missing predicts a class.

    `missing` and `known` are the class's rates in the rows without and with a value. `predicted` is
    the tree's mean probability for the rows without, and `loss` is what that mistake costs.
    """

    loss: float
    feature: str
    class_name: str
    missing: float
    known: float
    predicted: float


def advise(tree: Tree, table: Table, options: VersionOptions) -> list[Advice]:
    """Suggest better options, if there are any, for a tree that was just learned from `table`.

    Every piece of advice for one tree has the same remedy.
    """
    if not isinstance(tree.target, Classes):  # any other target has the small tree by default
        return []
    asked, leaves = options.get("max_leaves"), int(tree.is_leaf.sum())
    budget = min(asked or max(COMPACT_LEAVES, 2 * tree.target.sum_count), MOST_COMPACT_LEAVES)
    if budget == 1 or options["growth"]["max_depth"] == 0:
        return []
    is_compact = options["growth"]["algorithm"] == "compact"
    # Weights or a decision mean that the user has said already what the rare classes are worth.
    rare = [] if options.get("class_weights") or options.get("decision") else rare_classes(table)
    remedy = f'train with the algorithm "compact" and max_leaves {budget}'
    if rare:
        balanced = 'with class_weights "balanced"'
        remedy = f"train {balanced}" if is_compact else f"{remedy}, {balanced}"

    details = {}
    if missed := _rare_class_missed(tree, rare):
        details["rare_class_missed"] = f"{missed} To find them, {remedy}."
    if not is_compact:
        if leaves == 1 and not details and _could_be_split(table):
            details["single_leaf"] = (
                "This tree is a single leaf, so it gives every row the same answer. "
                f"To tell likelier rows from less likely ones, {remedy}."
            )
        if asked is None and leaves > max(READABLE_LEAVES, budget):
            details["tree_too_large"] = (
                f"This tree has {leaves:,} leaves, too many to read. For a small one, {remedy}."
            )
        if signals := unused_signals(tree, table):
            details["missing_values_unused"] = f"{_in_words(signals)} To use them, {remedy}."
    request = _compact_request(options, budget)
    if rare:
        request["class_weights"] = "balanced"
    return [{"code": code, "detail": text, "request": request} for code, text in details.items()]


def rare_among(totals: Floats) -> list[int]:
    """The labels of the rare classes, given each class's cases. The largest comes first."""
    present = [label for label in np.argsort(-totals, kind="stable").tolist() if totals[label]]
    if len(present) > MOST_CLASSES:
        return []
    return [label for label in present if RARE_TIMES * totals[label] <= totals.max()]


def rare_classes(table: Table) -> list[int]:
    """Those of a table's rare classes that have enough rows to learn from."""
    return [
        label
        for label in rare_among(table.sums())
        if table.take(np.flatnonzero(table.y == label)).row_count() >= FEWEST_RARE
    ]


def _rare_class_missed(tree: Tree, rare: list[int]) -> str | None:
    """A sentence on the first of these classes that the tree hardly finds, if there is one."""
    for label in rare:
        found = tree.sums[tree.is_leaf & (tree.label == label), label].sum()
        if (cases := tree.sums[0, label]) and found < LEAST_FOUND * cases:
            share = f"only {found / cases:.0%}" if found else "none"
            return (
                f"This tree finds {share} of the training cases of "
                f"{shown(classes_of(tree).classes[label])}. Its accuracy hides that, since they "
                f"are just {tree.values[0, label]:.1%} of all."
            )
    return None


def _could_be_split(table: Table) -> bool:
    has_rows = table.row_count() >= 2 * Growth.min_rows
    return has_rows and bool(table.features) and not table.is_constant


def _compact_request(options: VersionOptions, budget: int) -> dict[str, Any]:
    """The same training, by the compact learner."""
    shared = fields_of(DataOptions)
    kept = {name: value for name, value in options.items() if name in shared and value is not None}
    growth: dict[str, Any] = {"algorithm": "compact"}
    if options["growth"]["algorithm"] == "compact":
        growth = dict(options["growth"])
    elif (depth := options["growth"]["max_depth"]) is not None:
        growth["max_depth"] = depth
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
    """The features whose being missing predicts a class in a way the tree misses, worst first."""
    table = _sample(table)
    gaps = np.isnan(table.cells)
    gappy = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist()
    # Chernoff's bound, over two tails of two groups of rows for each feature and class.
    threshold = math.log(4 * max(len(gappy), 1) * table.target.sum_count / FALSE_ALARMS)
    telling = {at: _beyond_chance(table, gaps[at], threshold) for at in gappy}
    telling = {at: classes for at, classes in telling.items() if classes.any()}
    if not telling:
        return []
    predicted = Predictor(tree).predict(table.cells).values
    signals = [_signal(table, at, gaps[at], classes, predicted) for at, classes in telling.items()]
    return sorted((each for each in signals if each.loss >= LEAST_LOSS), reverse=True)


def _sample(table: Table) -> Table:
    most = min(MOST_ROWS, MOST_CELLS // max(len(table.features), table.target.sum_count))
    if len(table) <= most:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(len(table), most, replace=False)))


def _beyond_chance(table: Table, gaps: Flags, threshold: float) -> Flags:
    """Flag the classes whose rate differs significantly where the feature is missing.

    It counts rows, since a weight is not evidence.
    """
    everyone = np.bincount(table.y, minlength=table.target.sum_count)
    missing = np.bincount(table.y[gaps], minlength=table.target.sum_count)
    surprises = [
        counts.sum() * _divergence(counts / counts.sum(), everyone / len(table))
        for counts in (missing, everyone - missing)
    ]
    beyond: Flags = np.maximum(*surprises) > threshold
    return beyond


def _signal(table: Table, feature: int, gaps: Flags, classes: Flags, predicted: Floats) -> Signal:
    """The signal of the class in `classes` whose rate in the gaps the tree gets most wrong."""
    weights, totals = table.case_weights(), table.sums()
    missing, known = (
        np.bincount(table.y[rows], weights[rows], len(totals)) for rows in (gaps, ~gaps)
    )
    rates, said = missing / missing.sum(), np.average(predicted[gaps], 0, weights[gaps])
    overall = totals / totals.sum()
    entropy = _log_loss(overall, overall)
    losses = classes * _divergence(rates, said) * missing.sum() / totals.sum() / entropy
    label = int(np.argmax(losses))
    if len(totals) == 2:  # both tell the same story, and people speak of the rarer
        label = int(np.argmin(totals))
    figures = map(float, (rates[label], known[label] / known.sum(), said[label]))
    names = table.features[feature].name, classes_of(table).classes[label]
    return Signal(float(losses.max()), *names, *figures)


def _log_loss(rates: Floats, said: Floats) -> Floats:
    said = said.clip(1e-9, 1 - 1e-9)
    return -rates * np.log(said) - (1 - rates) * np.log1p(-said)


def _divergence(rates: Floats, said: Floats) -> Floats:
    """For each class against the rest, the log loss added by saying `said` where `rates` hold."""
    return _log_loss(rates, said) - _log_loss(rates, rates)
