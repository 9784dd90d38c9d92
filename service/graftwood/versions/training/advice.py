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
from graftwood.trees.targets.classes.target import classes_of
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown

READABLE_LEAVES = 50
DOMINANT_SHARE = 0.9
"""If one class has this share of the cases, the others are rare."""
FEWEST_RARE = 10
"""With fewer rows than this, there is too little to learn a rare class from."""
LEAST_FOUND = 0.25
"""A tree misses the rare classes if it finds less than this share of their training cases."""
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
    asked, leaves = options.get("max_leaves"), int(tree.is_leaf.sum())
    budget = min(asked or max(COMPACT_LEAVES, 2 * tree.target.sum_count), MOST_COMPACT_LEAVES)
    if budget == 1 or options["growth"]["max_depth"] == 0:
        return []
    is_compact = options["growth"]["algorithm"] == "compact"
    # Weights or a decision mean that the user has said already what the rare classes are worth.
    common = None if options.get("class_weights") or options.get("decision") else dominant(table)
    remedy = f'train with the algorithm "compact" and max_leaves {budget}'
    if common is not None:
        balanced = 'with class_weights "balanced"'
        remedy = f"train {balanced}" if is_compact else f"{remedy}, {balanced}"

    details = {}
    if common is not None and (missed := _rare_classes_missed(tree, common)):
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
    if common is not None:
        request["class_weights"] = "balanced"
    return [{"code": code, "detail": text, "request": request} for code, text in details.items()]


def dominant(table: Table) -> int | None:
    """The label of the commonest class, if the others together are rare, but enough to learn."""
    totals = table.sums()
    label = int(totals.argmax())
    if totals[label] < DOMINANT_SHARE * totals.sum():
        return None
    others = table.take(np.flatnonzero(table.y != label))
    return label if others.row_count() >= FEWEST_RARE else None


def _rare_classes_missed(tree: Tree, common: int) -> str | None:
    """A sentence, if the tree gives nearly all cases of the rare classes the `common` one."""
    sums, classes = tree.sums[tree.is_leaf], classes_of(tree).classes
    rare = sums.sum(axis=1) - sums[:, common]
    missed = float(rare[tree.label[tree.is_leaf] == common].sum())
    if missed <= (1 - LEAST_FOUND) * rare.sum():
        return None
    share = "all" if math.isclose(missed, rare.sum()) else f"{missed / rare.sum():.0%} of"
    which = shown(classes[1 - common]) if len(classes) == 2 else "another class"
    return (
        f"This tree answers {shown(classes[common])} for {share} the training cases of {which}. "
        f"Its accuracy says little, since always answering so scores {tree.values[0, common]:.1%}."
    )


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
