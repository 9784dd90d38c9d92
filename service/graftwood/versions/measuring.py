"""A tree and its figures from cases in memory, alike for a job and for the command line."""

from typing import NamedTuple

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import Metrics, SeenRows, VersionOptions
from graftwood.trees import training
from graftwood.trees.evaluation.importance import feature_importance
from graftwood.trees.evaluation.validation import cross_validate
from graftwood.trees.exports.stopping import count_stopping
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.versions import cases
from graftwood.versions.advice import advise
from graftwood.versions.assessing import assess
from graftwood.versions.cases import same_rows_refusal

ROUGH_FOLDS = (
    "Cross-validation repeats this version's options on its dataset alone, so its trees were not "
    "grown and pruned on the same share of rows as this one. A `test_dataset` measures this tree."
)


class Measured(NamedTuple):
    learned: training.Learned
    metrics: Metrics
    warnings: list[str]
    rows: SeenRows


def learn_and_measure(
    labelled: LabelledRows,
    options: VersionOptions,
    monitor: Monitor,
    test: LabelledRows | None = None,
    pruning: LabelledRows | None = None,
    grown: training.Grown | None = None,
) -> Measured:
    """Grow a tree, or take `grown`; prune it; and evaluate it as `options` ask."""
    table, folds = labelled.table, options["folds"]
    recipe = parse_recipe(options, table.classes)
    holdout = pruning.table if pruning else None
    if holdout is not None and cases.fingerprint(holdout) == cases.fingerprint(table):
        raise same_rows_refusal()

    middle = 1 / (1 + (folds or 0))
    if grown is None:
        learned = training.train(table, recipe, monitor.part(0, middle), holdout)
    else:
        learned = training.prune_again(grown, recipe, monitor.part(0, middle), holdout)
    rows = cases.seen_rows(labelled, learned.cases, holdout)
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
        "stopping": {
            "grown": count_stopping(learned.grown, table),
            "pruned": count_stopping(learned.pruned, table),
        },
    }
    if folds:
        report = cross_validate(table, recipe, folds, monitor.part(middle, 1))
        metrics["cross_validation"] = {**report, "held_out": True, "optimistic": False}
        if holdout is not None or (len(learned.cases) < len(table) and not recipe.sets_aside):
            warnings.append(ROUGH_FOLDS)
    if test:
        assessment, cautions = assess(learned.pruned, test, rows)
        metrics["test"] = {**assessment, "dataset": options["test_dataset"]}
        warnings += [f"`test_dataset`: {caution}" for caution in cautions]
    if advice := advise(learned.pruned, table, options):
        metrics["advice"] = advice
        warnings += [each["detail"] for each in advice]
    return Measured(learned, metrics, warnings, rows)
