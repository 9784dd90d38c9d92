"""Editing a stored version: a preview, or the draft of a child. This loads the kernels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from graftwood.backend import Backend
from graftwood.errors import ConflictError, InputError
from graftwood.registry import versions
from graftwood.registry.contents import (
    DatasetAssessment,
    LearnedWith,
    Metrics,
    SeenRows,
    VersionOptions,
    recipe_options,
)
from graftwood.registry.records import Version
from graftwood.trees.decision import parse_decision
from graftwood.trees.editing.edits import Edit
from graftwood.trees.editing.site import Recall, anew
from graftwood.trees.editing.steering import decided_by, default_recipe, steer
from graftwood.trees.evaluation.training_errors import leaf_error_bounds, leaf_records
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.budget import MOST_COMPACT_LEAVES
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.resources.footprint import tree_bytes
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Table
from graftwood.trees.training import prune_again
from graftwood.trees.tree import Tree
from graftwood.versions import cases
from graftwood.versions.edits.cases import EditedCases, edited_cases, restore_edited
from graftwood.versions.edits.figures import add_row_figures, measure_edited
from graftwood.versions.edits.request import EditRequest, learned_with, read_edit_request
from graftwood.versions.held_out.assessing import assess
from graftwood.versions.kept import kept, kept_with_rows

LOADED, EDITED = 0.3, 0.8  # a job's progress


@dataclass(frozen=True, eq=False)
class _Opened:
    """A parent's tree, with its child's cases and options. `rows` is None if they are not here."""

    parent: Version
    tree: Tree
    options: VersionOptions
    rows: EditedCases | None


@dataclass(frozen=True, eq=False)
class Previewed:
    """What an edit job would make. `edits` have their defaults filled in."""

    tree: Tree
    metrics: Metrics
    warnings: list[str]
    edits: list[Edit]
    recipe: Recipe
    rows: EditedCases | None

    @property
    def table(self) -> Table:
        """The cases in the tree's counts."""
        if self.rows is None:
            raise ConflictError("dataset_gone", "This needs rows. Refit the tree on a `dataset`.")
        return self.rows.table

    @property
    def nbytes(self) -> int:
        return _bytes_of(self.tree, self.rows)


def preview(backend: Backend, model: str, number: int, body: Mapping[str, Any]) -> Previewed:
    """The tree and figures that an edit job with this body would give. Nothing is stored."""
    with backend.database.transaction() as session:
        parent = versions.get_version(session, model, number)
        request = read_edit_request(session, backend, parent, body)
    has_rows = _has_rows(backend, parent, request)
    key = "edited", parent.id, request.dataset, request.test_dataset, has_rows
    load = partial(_open, backend, parent, request, has_rows)
    opened = kept_with_rows(backend, key, load, lambda each: _bytes_of(each.tree, each.rows))

    def recall(place: str, learn: Callable[[], Tree]) -> Tree:
        return kept(backend, (*key, repr(request.decision), place), learn, tree_bytes)

    return _edit(backend, opened, request, Monitor(), recall)


def _bytes_of(tree: Tree, rows: EditedCases | None) -> int:
    return tree_bytes(tree) + (rows.nbytes if rows else 0)


def edited_draft(
    backend: Backend, parent: Version, request: EditRequest, monitor: Monitor
) -> versions.Draft:
    """A child whose grown and pruned trees are both the edited one."""
    opened = _open(backend, parent, request, _has_rows(backend, parent, request))
    monitor.report(LOADED)
    made = _edit(backend, opened, request, monitor.part(LOADED, EDITED))
    options: VersionOptions = {**opened.options, "decision": request.decision, "edits": made.edits}
    dataset = request.dataset or parent.dataset
    return draft_of_edited(
        backend, parent, dataset, options, made.tree, made.rows, made.metrics, made.warnings
    )


def draft_of_edited(
    backend: Backend,
    parent: Version,
    dataset: str | None,
    options: VersionOptions,
    tree: Tree,
    rows: EditedCases | None,
    metrics: Metrics,
    warnings: list[str],
) -> versions.Draft:
    """Pack a tree that no pruner made, as both the grown and the pruned one."""
    if options.get("growth", {}).get("algorithm") == "compact":  # it must have a budget
        leaves = max(tree.size()["leaves"], parent.options.get("max_leaves") or 1)
        options["max_leaves"] = min(leaves, MOST_COMPACT_LEAVES)
    if rows:
        add_row_figures(metrics, rows.found.training, len(rows.counted))
    record = {"decisions": [], "leaves": leaf_records(tree, leaf_error_bounds(tree))}
    parts = versions.pack_parts(
        tree, tree, record, rows.seen if rows else _seen_rows(backend, parent)
    )
    return versions.Draft(dataset, options, metrics, warnings, parts, parent.number)


def pruned_draft(
    backend: Backend, parent: Version, options: VersionOptions, monitor: Monitor
) -> versions.Draft:
    """A child of an edited version, whose edited tree is pruned."""
    rows, grown = restore_edited(backend, parent, options)
    training = rows.found.training
    pruning_table = rows.found.pruning.table if rows.found.pruning else None
    if pruning_table is not None and cases.fingerprint(pruning_table) == rows.seen["training"]:
        raise cases.same_rows_refusal()
    monitor.report(LOADED)
    recipe = parse_recipe(options, grown.tree.classes)
    learned = prune_again(grown, recipe, monitor.part(LOADED, EDITED), pruning_table)
    if breach := breach_of(learned.pruned, recipe.growth.monotonic):
        raise InputError("not_monotonic", f"`pruning`: {breach}")
    if pruning_table is not None:
        rows = replace(rows, seen=cases.seen_rows(training, rows.counted, pruning_table))
    metrics, warnings = measure_edited(learned.pruned, rows.table)
    metrics["size"]["grown"] = grown.tree.size()
    add_row_figures(metrics, training, len(rows.counted))
    metrics["test"], cautions = rows.measure_test(learned.pruned)
    warnings = list(dict.fromkeys([*training.warnings, *learned.warnings, *warnings, *cautions]))
    assert grown.edited is not None
    parts = versions.pack_parts(grown.edited, learned.pruned, learned.pruning_record(), rows.seen)
    return versions.Draft(parent.dataset, options, metrics, warnings, parts, parent.number)


def _edit(
    backend: Backend, opened: _Opened, request: EditRequest, monitor: Monitor, recall: Recall = anew
) -> Previewed:
    tree, rows, edits = opened.tree, opened.rows, request.edits
    recipe = parse_recipe({**opened.options, "decision": request.decision}, tree.classes)
    if request.decision != opened.parent.options["decision"]:
        tree = decided_by(tree, parse_decision(request.decision, tree.classes))
    if rows is None:
        if edits:  # the dataset was deleted while the job waited
            raise ConflictError("dataset_gone", "The rows that the edits need are gone.")
        if breach := breach_of(tree, recipe.growth.monotonic):
            raise InputError("not_monotonic", f"`decision`: {breach}")
        metrics, warnings = measure_edited(tree, None)
        warnings += _test_without_rows(backend, opened, tree, metrics)
        return Previewed(tree, metrics, warnings, edits, recipe, None)
    table = rows.table
    refit = request.dataset is not None
    tree, edits = steer(tree, edits, table, recipe, monitor, refit=refit, recall=recall)
    metrics, warnings = measure_edited(tree, table)
    metrics["test"], cautions = rows.measure_test(tree)
    warnings = [*rows.found.training.warnings, *warnings, *cautions]
    return Previewed(tree, metrics, warnings, edits, recipe, rows)


def _test_without_rows(
    backend: Backend, opened: _Opened, tree: Tree, metrics: Metrics
) -> list[str]:
    """Put any test dataset's report in `metrics`, and give its warnings."""
    dataset, weight = opened.options.get("test_dataset"), opened.options["weight"]
    test = cases.other_cases(backend, "test_dataset", dataset, weight, tree)
    if dataset is None or test is None:
        return []
    groups = cases.stored_groups(backend, dataset, opened.options.get("groups"), test)
    report, warnings = assess(tree, test, _seen_rows(backend, opened.parent), None, groups)
    tested = cast(DatasetAssessment, {**report, "dataset": dataset})
    metrics["test"] = tested
    return [f"`test_dataset`: {warning}" for warning in warnings]


def _has_rows(backend: Backend, parent: Version, request: EditRequest) -> bool:
    if request.dataset is None:
        try:
            with backend.database.transaction() as session:
                cases.require_training_data(session, backend, parent)
        except ConflictError:
            return False
    return True


def _open(backend: Backend, parent: Version, request: EditRequest, has_rows: bool) -> _Opened:
    with backend.database.transaction() as session:
        tree, learned = versions.read_tree(session, parent.id), learned_with(session, parent)
    options: VersionOptions = {**parent.options, "test_dataset": request.test_dataset}
    if has_rows and "growth" not in options:  # it was imported, and can now be pruned
        options = {**options, "ignore": [], **recipe_options(default_recipe(tree))}
    if "growth" in options:
        own: LearnedWith = {"pruning": options["pruning"], "max_leaves": None}
        options = {**unpruned(options), "learned_with": learned or own}
    if request.dataset:
        options["refitted"] = True
        options.pop("holdout", None)
    rows = edited_cases(backend, parent, tree, request.dataset, options) if has_rows else None
    return _Opened(parent, tree, options, rows)


def unpruned(options: VersionOptions) -> VersionOptions:
    """The options of a version whose tree stands as it was edited."""
    none = {"method": "none"}
    return {**options, "pruning": none, "max_leaves": None, "pruning_dataset": None, "folds": None}


def _seen_rows(backend: Backend, version: Version) -> SeenRows:
    with backend.database.transaction() as session:
        return versions.read_seen_rows(session, version.id)
