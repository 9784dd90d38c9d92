"""Learning and measuring a version, as a draft to store. Importing this loads the kernels."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, cast

from graftwood.backend import Backend
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import (
    CrossValidationAssessment,
    DatasetAssessment,
    Metrics,
    SeenRows,
    VersionOptions,
)
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.counting import feature_importance
from graftwood.trees.document.records import ReasonCode
from graftwood.trees.editing.edits import uncoded_warnings
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown
from graftwood.versions import cases
from graftwood.versions.cases import VersionCases, same_rows_refusal
from graftwood.versions.held_out import assess
from graftwood.versions.training.advice import advise

LOADED, LEARNED = 0.1, 0.9  # a job's progress
ROUGH_FOLDS = (
    "Cross-validation repeats this version's options on its dataset alone, so its trees were not "
    "grown and pruned on the same share of rows as this one. A `test_dataset` measures this tree."
)
NOTHING_TO_GROUP = (
    "`groups` breaks down a report on held-out rows, and this version has none. "
    "Ask for `folds`, a `holdout` or a `test_dataset`."
)


def restore(backend: Backend, version: Version) -> tuple[LabelledRows, training.GrownTree]:
    """A version's grown tree, with the cases that it learned from."""
    labelled = cases.training_cases(backend, cases.dataset_of(version), version.options)
    return labelled, _grown(backend, version, labelled)


def _grown(backend: Backend, version: Version, labelled: LabelledRows) -> training.GrownTree:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
        rows = versions.read_seen_rows(session, version.id)
    recipe = parse_recipe(version.options)
    grown_on = cases.cases_grown_on(labelled, rows, version)
    grown = training.GrownTree.from_stored(tree, labelled.table, recipe, grown_on)
    if recipe.growth.guided:
        with backend.database.transaction() as session:
            grown.cache["sizes"] = versions.read_sizes(session, version.id, grown.tree)
    return grown


def make_draft(
    backend: Backend,
    dataset: str,
    options: VersionOptions,
    monitor: Monitor,
    parent: Version | None = None,
    reason_codes: Mapping[str, ReasonCode] | None = None,
) -> versions.Draft:
    """Train on a dataset, or prune the grown tree of `parent` again, and measure the result."""
    # All are read first, so that a bad cell is found before the long work.
    found = cases.version_cases(backend, dataset, options)
    grown = None if parent is None else _grown(backend, parent, found.training)
    monitor.report(LOADED)
    learned, metrics, warnings, rows = learn_and_measure(
        found, monitor.part(LOADED, LEARNED), grown
    )
    unpruned = _grown_part(backend, learned, parent if learned.source is grown else None)
    codes = reason_codes or (grown.tree.reason_codes if grown else {})
    pruned = learned.pruned.with_reason_codes(codes)
    if isinstance(unpruned, Tree):
        unpruned = unpruned.with_reason_codes(codes)
    warnings += uncoded_warnings(pruned)
    parts = versions.pack_parts(unpruned, pruned, learned.pruning_record(), rows)
    if learned.source.recipe.growth.guided:  # a booster is slow, and varies with scikit-learn
        parts["sizes"] = versions.pack_sizes(learned.source.sizes(monitor))
    number = parent.number if parent else None
    return versions.Draft(dataset, options, metrics, warnings, parts, number)


def _grown_part(
    backend: Backend, learned: training.TrainedTree, parent: Version | None
) -> Tree | bytes:
    """The grown tree to store. `parent` is given if its tree is the one that was pruned.

    The parent's stored bytes are then copied. The child's decision rule is applied when they are
    read.
    """
    if parent is None:
        return learned.grown
    with backend.database.transaction() as session:
        return versions.read_packed(session, parent.id, "grown")


# The part that needs only cases in memory, which the command line also uses.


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
