"""Applying edits to a stored version, to give a preview or the draft of a child version.

The edited tree is measured afresh, on its parent's cases or on a dataset that it is refitted to. It
inherits no metrics. If it differs only in its decision, names or reason codes, the parent's
cross-validation and evaluations are repeated for it. Importing this module loads the kernels.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np

from graftwood.backend import Backend
from graftwood.datasets.stored import find, original_grid
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.labelled import LabelledRows
from graftwood.ingest.requests.files import cases_to_refit
from graftwood.registry import versions
from graftwood.registry.contents import (
    DatasetAssessment,
    LearnedWith,
    Metrics,
    SeenRows,
    VersionOptions,
)
from graftwood.registry.records import Version
from graftwood.schemas import load
from graftwood.trees.counting import feature_importance
from graftwood.trees.editing.edits import Edit, uncoded_warnings
from graftwood.trees.editing.nodes import Recall, anew
from graftwood.trees.editing.steering import default_recipe, steer, stopping_warnings
from graftwood.trees.footprint import table_bytes, tree_bytes
from graftwood.trees.monitor import Monitor
from graftwood.trees.monotonic import breach_of
from graftwood.trees.options.recipe import MOST_COMPACT_LEAVES, Recipe, parse_recipe
from graftwood.trees.pruning.records import PruningRecord
from graftwood.trees.table import Flags, Ints, Table
from graftwood.trees.training import GrownTree, prune_again
from graftwood.trees.tree import Tree
from graftwood.trees.wording import counted
from graftwood.versions import cases, stored_cases
from graftwood.versions.assessment import assess
from graftwood.versions.cases import VersionCases
from graftwood.versions.edits.request import EditOptions, check_edit, learned_with
from graftwood.versions.held_out import Evaluated, learned_cases, repeat_evaluations
from graftwood.versions.page_cache import cached, cached_with_rows
from graftwood.versions.training.measuring import measure_folds, measure_test


@dataclass(frozen=True, eq=False)
class EditedCases:
    """The cases that give an edited tree its counts, and those that test it.

    `counted` indexes the training cases in the tree's counts, which leave out any that were set
    aside for reduced-error pruning. `earlier` holds the other cases that shaped the tree, or is
    None if they are unknown.
    """

    found: VersionCases
    counted: Ints
    seen: SeenRows
    earlier: list[Table] | None

    @property
    def table(self) -> Table:
        table = self.found.training.table
        return table if len(self.counted) == len(table) else table.take(self.counted)

    @property
    def nbytes(self) -> int:
        found = self.found
        tables = [each.table for each in (found.training, found.test, found.pruning) if each]
        return sum(map(table_bytes, [*tables, *(self.earlier or ())]))

    def measure_test(self, tree: Tree) -> tuple[DatasetAssessment | None, list[str]]:
        return measure_test(tree, self.found, self.seen, self.earlier)


def edited_cases(
    backend: Backend, parent: Version, tree: Tree, dataset: str | None, options: VersionOptions
) -> EditedCases:
    """The cases for a child of `parent` that has these options. A `dataset` replaces its own."""
    is_refitted, source = bool(options.get("refitted")), dataset or stored_cases.dataset_of(parent)
    if is_refitted:
        found = _read_by_tree(backend, source, tree, options)
    else:
        found = stored_cases.version_cases(backend, source, options)
    table = found.training.table
    if dataset:
        counted = np.arange(len(table))
        seen = cases.seen_rows(found.training, counted, None)
    else:
        with backend.database.transaction() as session:
            seen = versions.read_seen_rows(session, parent.id)
        counted = stored_cases.cases_grown_on(found.training, seen, parent)
    earlier: list[Table] | None = []
    if found.test and (is_refitted or seen["pruning"]):
        learned = learned_cases(backend, parent, replace(tree, features=table.features))
        earlier = learned and [t for t in learned if cases.fingerprint(t) != seen["training"]]
    return EditedCases(found, counted, seen, earlier)


def restore_edited(
    backend: Backend, version: Version, options: VersionOptions
) -> tuple[EditedCases, GrownTree]:
    """An edited version's tree, ready to be pruned into a child with these options."""
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
    rows = edited_cases(backend, version, tree, None, options)
    recipe = parse_recipe(version.options)
    return rows, GrownTree.from_edited(tree, rows.found.training.table, recipe, rows.counted)


def _read_by_tree(
    backend: Backend, dataset: str, tree: Tree, options: VersionOptions
) -> VersionCases:
    weight, tested_on = options["weight"], options.get("test_dataset")
    try:
        training = cases_to_refit(*original_grid(backend, find(backend, dataset)), tree, weight)
    except InputError as error:
        raise InputError(error.code, f"`dataset`: {error.detail}") from error
    together = options.get("keep_together")
    training, aside = stored_cases.with_groups(backend, dataset, together, training), None
    if options.get("holdout"):  # a retrained version's
        is_kept = np.isin(
            training.rows, stored_cases.training_cases(backend, dataset, options).rows
        )
        training, aside = _part(training, is_kept), _part(training, ~is_kept)
    test, pruning = (
        stored_cases.other_cases(backend, option, other, weight, training.table, together)
        for option, other in (
            ("test_dataset", tested_on),
            ("pruning_dataset", options.get("pruning_dataset")),
        )
    )
    pruning = pruning and cases.to_learn_from(pruning, options)
    test = test or (aside and replace(aside, warnings=[]))
    found = VersionCases(options, cases.to_learn_from(training, options), test, pruning)
    if test is None:
        return found
    groups = stored_cases.stored_groups(backend, tested_on or dataset, options.get("groups"), test)
    return replace(found, test_groups=groups)


def _part(whole: LabelledRows, chosen: Flags) -> LabelledRows:
    table, others = whole.table.take(np.flatnonzero(chosen)), int((~chosen).sum())
    return replace(whole, table=table, rows=whole.rows[chosen], rows_set_aside=others)


WITHOUT_ROWS = (
    "The rows that this tree was grown on are not here, so its training figures come from its own "
    "counts. Refit it on a dataset to count them anew."
)


def measure_edited(tree: Tree, table: Table | None) -> tuple[Metrics, list[str]]:
    """An edited tree's size and training errors. With no `table`, its own counts give them."""
    learning = tree.target.learning
    warnings = [WITHOUT_ROWS] if table is None else stopping_warnings(tree, table)
    metrics: Metrics = {
        "size": {"grown": tree.size(), "pruned": tree.size()},
        "training": learning.training_figures(tree, table),
        "importance": feature_importance(tree),
        "cross_validation": None,
        "test": None,
    }
    return metrics, [*warnings, *learning.warnings(tree), *uncoded_warnings(tree)]


def add_row_figures(metrics: Metrics, labelled: LabelledRows, counted: int) -> None:
    """Add the row counts that a stored version's metrics have, and a preview's leave out."""
    metrics["rows"], metrics["rows_grown_on"] = len(labelled.table), counted
    metrics.update(labelled.figures())


LOADED, EDITED = 0.3, 0.8  # a job's progress


@dataclass(frozen=True, eq=False)
class _Opened:
    """A parent's tree, with its child's cases and options. `rows` is None if they are gone."""

    parent: Version
    tree: Tree
    options: VersionOptions
    rows: EditedCases | None


@dataclass(frozen=True, eq=False)
class EditPreview:
    """What an edit job would make. `edits` and `new_ids` are those of an `EditedTree`."""

    tree: Tree
    metrics: Metrics
    warnings: list[str]
    edits: list[Edit]
    recipe: Recipe
    rows: EditedCases | None
    new_ids: dict[int, int] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        """The cases in the tree's counts."""
        if self.rows is None:
            raise ConflictError("dataset_gone", "This needs rows. Refit the tree on a `dataset`.")
        return self.rows.table

    @property
    def nbytes(self) -> int:
        return _bytes_of(self.tree, self.rows)


def preview(backend: Backend, model: str, number: int, body: Mapping[str, Any]) -> EditPreview:
    """The tree and figures that an edit job with this body would give. Nothing is stored."""
    with backend.database.transaction() as session:
        parent = versions.get_version(session, model, number)
        request = check_edit(session, backend, parent, load(EditOptions, body))
    has_rows = _has_rows(backend, parent, request)
    key = "edited", parent.id, request["dataset"], request["test_dataset"], has_rows
    read = partial(_open, backend, parent, request, has_rows)
    opened = cached_with_rows(backend, key, read, lambda each: _bytes_of(each.tree, each.rows))

    def recall(place: str, learn: Callable[[], Tree]) -> Tree:
        return cached(backend, (*key, repr(request["decision"]), place), learn, tree_bytes)

    return _edit(backend, opened, request, Monitor(), recall)


def _bytes_of(tree: Tree, rows: EditedCases | None) -> int:
    return tree_bytes(tree) + (rows.nbytes if rows else 0)


def edited_draft(
    backend: Backend, parent: Version, request: EditOptions, monitor: Monitor
) -> tuple[versions.Draft, list[Evaluated]]:
    """A child whose grown and pruned trees are both the edited one, and its evaluations."""
    opened = _open(backend, parent, request, _has_rows(backend, parent, request))
    monitor.report(LOADED)
    keeps_proof = request["dataset"] is None and all(
        e["op"] == "name" for e in request["edits"] or []
    )
    edited = LOADED if keeps_proof else EDITED
    made = _edit(backend, opened, request, monitor.part(LOADED, edited))
    evaluations = (
        _repeat_proof(backend, opened, made, monitor.part(edited, 0.95)) if keeps_proof else []
    )
    options: VersionOptions = {
        **opened.options,
        "decision": request["decision"],
        "edits": made.edits,
    }
    dataset = request["dataset"] or parent.dataset
    draft = draft_of_edited(
        backend, parent, dataset, options, made.tree, made.rows, made.metrics, made.warnings
    )
    return draft, evaluations


def _repeat_proof(
    backend: Backend, opened: _Opened, made: EditPreview, monitor: Monitor
) -> list[Evaluated]:
    """Measure a tree with a new decision in each way that its parent was measured.

    The cross-validation goes in `made.metrics`, and the evaluations are returned.
    """
    parent, decision = opened.parent, made.recipe.decision
    evaluations, lost = repeat_evaluations(backend, parent, made.tree, monitor.part(0, 0.2))
    if (earlier := parent.metrics["cross_validation"]) and made.rows:
        # The folds' trees are grown as they were, since a decision can change what is learned.
        grown_with = earlier.get("grown_with_decision", parent.options["decision"])
        options = {**opened.options, **opened.options["learned_with"], "decision": grown_with}
        report = measure_folds(
            made.rows.found,
            parse_recipe(options),
            earlier["folds"],
            opened.tree,
            monitor.part(0.2, 1),
            finish=lambda tree: tree.deciding_by(decision),
        )
        report["optimistic"], report["grown_with_decision"] = earlier["optimistic"], grown_with
        made.metrics["cross_validation"] = report
    elif earlier:
        lost += 1
    if lost:
        made.warnings.append(
            f"{counted(lost, 'report')} of version {parent.number} could not be repeated for this "
            "one, since the rows are not here. Evaluate it on a dataset."
        )
    return evaluations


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
    record: PruningRecord = {"decisions": [], "leaves": tree.target.learning.leaf_records(tree)}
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
    recipe = parse_recipe(options)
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
    backend: Backend, opened: _Opened, request: EditOptions, monitor: Monitor, recall: Recall = anew
) -> EditPreview:
    tree, rows, edits = opened.tree, opened.rows, request["edits"] or []
    recipe = parse_recipe({**opened.options, "decision": request["decision"]})
    if request["decision"] != opened.parent.options["decision"]:
        tree = tree.deciding_by(request["decision"])
    tree = tree.with_reason_codes(request.get("reason_codes", {}))
    if rows is None:
        if edits:  # the dataset was deleted while the job waited
            raise ConflictError("dataset_gone", "The rows that the edits need are gone.")
        if breach := breach_of(tree, recipe.growth.monotonic):
            raise InputError("not_monotonic", f"`decision`: {breach}")
        metrics, warnings = measure_edited(tree, None)
        warnings += _test_without_rows(backend, opened, tree, metrics)
        return EditPreview(tree, metrics, warnings, edits, recipe, None)
    table = rows.table
    refit = request["dataset"] is not None
    tree, edits, new_ids = steer(tree, edits, table, recipe, monitor, refit=refit, recall=recall)
    metrics, warnings = measure_edited(tree, table)
    metrics["test"], cautions = rows.measure_test(tree)
    warnings = [*rows.found.training.warnings, *warnings, *cautions]
    return EditPreview(tree, metrics, warnings, edits, recipe, rows, new_ids)


def _test_without_rows(
    backend: Backend, opened: _Opened, tree: Tree, metrics: Metrics
) -> list[str]:
    """Put any test dataset's report in `metrics`, and give its warnings."""
    dataset, weight = opened.options.get("test_dataset"), opened.options["weight"]
    test = stored_cases.other_cases(backend, "test_dataset", dataset, weight, tree)
    if dataset is None or test is None:
        return []
    groups = stored_cases.stored_groups(backend, dataset, opened.options.get("groups"), test)
    report, warnings = assess(tree, test, _seen_rows(backend, opened.parent), None, groups)
    tested = cast(DatasetAssessment, {**report, "dataset": dataset})
    metrics["test"] = tested
    return [f"`test_dataset`: {warning}" for warning in warnings]


def _has_rows(backend: Backend, parent: Version, request: EditOptions) -> bool:
    if request["dataset"] is None:
        try:
            with backend.database.transaction() as session:
                stored_cases.require_training_data(session, backend, parent)
        except ConflictError:
            return False
    return True


def _open(backend: Backend, parent: Version, request: EditOptions, has_rows: bool) -> _Opened:
    with backend.database.transaction() as session:
        tree, learned = versions.read_tree(session, parent.id), learned_with(session, parent)
    options: VersionOptions = {**parent.options, "test_dataset": request["test_dataset"]}
    if has_rows and "growth" not in options:  # it was imported, and can now be pruned
        options = {**options, "ignore": [], **default_recipe(tree).as_dict()}
    if "growth" in options:
        own: LearnedWith = {"pruning": options["pruning"], "max_leaves": None}
        options = {**unpruned(options), "learned_with": learned or own}
    if request["dataset"]:
        options["refitted"] = True
        options.pop("holdout", None)
    rows = edited_cases(backend, parent, tree, request["dataset"], options) if has_rows else None
    return _Opened(parent, tree, options, rows)


def unpruned(options: VersionOptions) -> VersionOptions:
    """These options with pruning and cross-validation off, for a tree that stays as edited."""
    none = {"method": "none"}
    return {**options, "pruning": none, "max_leaves": None, "pruning_dataset": None, "folds": None}


def _seen_rows(backend: Backend, version: Version) -> SeenRows:
    with backend.database.transaction() as session:
        return versions.read_seen_rows(session, version.id)
