"""Learning a tree from cases in memory and measuring it, for a job and for `graftwood train`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from graftwood.registry.contents import (
    CrossValidationAssessment,
    DatasetAssessment,
    Metrics,
    SeenRows,
)
from graftwood.trees import training
from graftwood.trees.counting import feature_importance
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown
from graftwood.versions import cases
from graftwood.versions.assessment import assess
from graftwood.versions.cases import VersionCases, same_rows_refusal
from graftwood.versions.training.advice import advise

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
    recipe = parse_recipe(options)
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
        "size": on_own_cases["size"],
        "training": on_own_cases["training"],
        "importance": feature_importance(learned.pruned),
        "cross_validation": None,
        "test": None,
    }
    metrics.update(labelled.figures())
    if folds:
        progress = monitor.part(middle, 1)
        metrics["cross_validation"] = measure_folds(found, recipe, folds, learned.pruned, progress)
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


def measure_folds(
    found: VersionCases,
    recipe: Recipe,
    folds: int,
    tree: Tree,
    monitor: Monitor,
    finish: Callable[[Tree], Tree] | None = None,
) -> CrossValidationAssessment:
    """A version's `metrics.cross_validation`. `tree` is the version's own."""
    # The folds take the tree's own listed class weights, since a stored one's may be unscaled.
    target = tree.target.deciding_by(None) if isinstance(recipe.class_weights, Mapping) else None
    table, groups = found.training.table, found.training_groups or None
    report = cross_validate(table, recipe, folds, monitor, groups, target, finish, tree)
    return cast(CrossValidationAssessment, {**report, "held_out": True, "optimistic": False})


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
    groups, together = found.test_groups, found.options.get("keep_together")
    assessment, warnings = assess(tree, found.test, seen, learned, groups, is_random, together)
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
