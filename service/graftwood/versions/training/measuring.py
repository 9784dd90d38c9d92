"""Learning a tree from cases in memory and measuring it, for a job or the command line.

It also advises the user when other options would give a better tree.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from graftwood.ingest.wording import shown
from graftwood.registry.contents import (
    Advice,
    CrossValidationAssessment,
    DatasetAssessment,
    Metrics,
    SeenRows,
    VersionOptions,
)
from graftwood.trees import training
from graftwood.trees.evaluation.training import feature_importance
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.choices import COMPACT_LEAVES, MOST_COMPACT_LEAVES
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Flags, Floats, Table
from graftwood.trees.tree import Tree
from graftwood.versions import cases
from graftwood.versions.cases import VersionCases, same_rows_refusal
from graftwood.versions.held_out.assessing import assess

# Advice on options that would give a better tree.

READABLE_LEAVES = 50
FALSE_ALARMS = 0.001
"""The false-positive rate of the test for missing values that predict the class."""
LEAST_LOSS = 0.01
"""A signal is reported only if ignoring it costs this share of a class's entropy."""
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
    """Suggest better options, if there are any, for a tree that was just learned from `table`."""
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
    """The features whose being missing predicts a class in a way the tree misses, worst first."""
    table = _sample(table)
    gaps = np.isnan(table.cells)
    gappy = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)).tolist()
    # Chernoff's bound, over two tails of two groups of rows for each feature and class.
    threshold = math.log(4 * max(len(gappy), 1) * len(table.classes) / FALSE_ALARMS)
    telling = {at: _beyond_chance(table, gaps[at], threshold) for at in gappy}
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


def _beyond_chance(table: Table, gaps: Flags, threshold: float) -> Flags:
    """Flag the classes whose rate differs significantly where the feature is missing.

    It counts rows, since a weight is not evidence.
    """
    everyone = np.bincount(table.labels, minlength=len(table.classes))
    missing = np.bincount(table.labels[gaps], minlength=len(table.classes))
    surprises = [
        counts.sum() * _divergence(counts / counts.sum(), everyone / len(table))
        for counts in (missing, everyone - missing)
    ]
    beyond: Flags = np.maximum(*surprises) > threshold
    return beyond


def _signal(table: Table, feature: int, gaps: Flags, classes: Flags, predicted: Floats) -> Signal:
    """The signal of the class in `classes` whose rate in the gaps the tree gets most wrong."""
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


# Learning and measuring.

ROUGH_FOLDS = (
    "Cross-validation repeats this version's options on its dataset alone, so its trees were not "
    "grown and pruned on the same share of rows as this one. A `test_dataset` measures this tree."
)
NOTHING_TO_GROUP = (
    "`groups` breaks down a report on held-out rows, and this version has none. "
    "Ask for `folds`, a `holdout` or a `test_dataset`."
)


class Measured(NamedTuple):
    learned: training.TrainedTree
    metrics: Metrics
    warnings: list[str]
    rows: SeenRows


def learn_and_measure(
    found: VersionCases, monitor: Monitor, grown: training.GrownTree | None = None
) -> Measured:
    """Grow a tree, or take `grown`; prune it; and evaluate it as the options ask."""
    labelled, pruning, options = found.training, found.pruning, found.options
    table, folds = labelled.table, options["folds"]
    recipe = parse_recipe(options, table.classes)
    pruning_table = pruning.table if pruning else None
    if pruning_table is not None and cases.fingerprint(pruning_table) == cases.fingerprint(table):
        raise same_rows_refusal()

    middle = 1 / (1 + (folds or 0))
    if grown is None:
        learned = training.train(table, recipe, monitor.part(0, middle), pruning_table)
    else:
        learned = training.prune_again(grown, recipe, monitor.part(0, middle), pruning_table)
    rows = cases.seen_rows(labelled, learned.cases, pruning_table)
    warnings = [*labelled.warnings, *learned.warnings]
    if pruning:
        warnings += [f"`pruning_dataset`: {warning}" for warning in pruning.warnings]
    on_own_cases = learned.metrics()
    metrics: Metrics = {
        "rows": len(table),
        "rows_grown_on": len(learned.cases),
        "rows_without_target": labelled.rows_without_target,
        "rows_without_weight": labelled.rows_without_weight,
        "size": on_own_cases["size"],
        "training": on_own_cases["training"],
        "importance": feature_importance(learned.pruned),
        "cross_validation": None,
        "test": None,
    }
    if folds:
        groups = found.training_groups or None
        report = cross_validate(
            table, _as_grown(recipe, learned.grown), folds, monitor.part(middle, 1), groups
        )
        metrics["cross_validation"] = cast(
            CrossValidationAssessment, {**report, "held_out": True, "optimistic": False}
        )
        if pruning_table is not None or (len(learned.cases) < len(table) and not recipe.sets_aside):
            warnings.append(ROUGH_FOLDS)
    metrics["test"], cautions = measure_test(learned.pruned, found, rows)
    warnings += cautions
    if options.get("groups") and not folds and not found.test:
        warnings.append(NOTHING_TO_GROUP)
    if advice := advise(learned.pruned, table, options):
        metrics["advice"] = advice
        warnings += [each["detail"] for each in advice]
    return Measured(learned, metrics, warnings, rows)


def _as_grown(recipe: Recipe, grown: Tree) -> Recipe:
    """The recipe with the grown tree's own class weights, so that the folds use the same."""
    if grown.class_weights is None or isinstance(recipe.class_weights, str):
        return recipe
    weights = dict(zip(grown.classes, grown.class_weights.tolist(), strict=True))
    return replace(recipe, class_weights=weights, settled_weights=True)


def measure_test(
    tree: Tree, found: VersionCases, seen: SeenRows, earlier: Sequence[Table] | None = ()
) -> tuple[DatasetAssessment | None, list[str]]:
    """A version's `metrics.test`, if it has test cases, and its warnings.

    `earlier` holds any other cases that shaped the tree, or is None if they are unknown.
    """
    if found.test is None:
        return None, []
    dataset = found.options.get("test_dataset")
    holdout = None if dataset else found.options.get("holdout")
    own = [each.table for each in (found.training, found.pruning) if each]
    learned = None if earlier is None else [*own, *earlier]
    is_random = (
        bool(holdout and "fraction" in holdout) and learned is not None and len(learned) == 1
    )
    assessment, warnings = assess(tree, found.test, seen, learned, found.test_groups, is_random)
    report = cast(DatasetAssessment, {**assessment, "dataset": dataset})
    if holdout:
        report["method"] = "holdout"
        report["holdout"] = (
            {**holdout, "seed": found.options["seed"]} if "fraction" in holdout else holdout
        )
    lacking = [name for name in found.options.get("groups") or () if name not in found.test_groups]
    warnings = [*warnings, *(f"It has no column {shown(name)} to group by." for name in lacking)]
    option = "holdout" if holdout else "test_dataset"
    return report, [f"`{option}`: {warning}" for warning in warnings]
