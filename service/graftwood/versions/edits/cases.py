"""The cases of a version that is edited: its parent's own, or others that it is refitted on."""

from dataclasses import dataclass, replace

import numpy as np

from graftwood.backend import Backend
from graftwood.datasets.stored import find, original_grid
from graftwood.errors import InputError
from graftwood.ingest.labelled import LabelledRows
from graftwood.ingest.refitting import cases_to_refit
from graftwood.registry import versions
from graftwood.registry.contents import DatasetAssessment, SeenRows, VersionOptions
from graftwood.registry.records import Version
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.resources.footprint import table_bytes
from graftwood.trees.table import Flags, Ints, Table
from graftwood.trees.training import Grown
from graftwood.trees.tree import Tree
from graftwood.versions import cases
from graftwood.versions.cases import VersionCases
from graftwood.versions.held_out.learned import learned_cases
from graftwood.versions.training.measuring import measure_test


@dataclass(frozen=True, eq=False)
class EditedCases:
    """The cases that an edited tree is counted on and tested with.

    `counted` are the training cases in the tree's counts, which leave out any that rep kept.
    `earlier` holds the other cases that shaped the tree, or is None if they are unknown.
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
    is_refitted, source = bool(options.get("refitted")), dataset or cases.dataset_of(parent)
    if is_refitted:
        found = _read_by_tree(backend, source, tree, options)
    else:
        found = cases.version_cases(backend, source, options)
    table = found.training.table
    if dataset:
        counted = np.arange(len(table))
        seen = cases.seen_rows(found.training, counted, None)
    else:
        with backend.database.transaction() as session:
            seen = versions.read_seen_rows(session, parent.id)
        counted = cases.cases_grown_on(found.training, seen, parent)
    earlier: list[Table] | None = []
    if found.test and (is_refitted or seen["pruning"]):
        learned = learned_cases(backend, parent, replace(tree, features=table.features))
        earlier = learned and [t for t in learned if cases.fingerprint(t) != seen["training"]]
    return EditedCases(found, counted, seen, earlier)


def restore_edited(
    backend: Backend, version: Version, options: VersionOptions
) -> tuple[EditedCases, Grown]:
    """An edited version's tree, ready to be pruned into a child with these options."""
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
    rows = edited_cases(backend, version, tree, None, options)
    recipe = parse_recipe(version.options, tree.classes)
    return rows, Grown.from_edited(tree, rows.found.training.table, recipe, rows.counted)


def _read_by_tree(
    backend: Backend, dataset: str, tree: Tree, options: VersionOptions
) -> VersionCases:
    weight, tested_on = options["weight"], options.get("test_dataset")
    try:
        training = cases_to_refit(*original_grid(backend, find(backend, dataset)), tree, weight)
    except InputError as error:
        raise InputError(error.code, f"`dataset`: {error.detail}") from error
    aside = None
    if options.get("holdout"):  # a retrained version's
        is_kept = np.isin(training.rows, cases.training_cases(backend, dataset, options).rows)
        training, aside = _part(training, is_kept), _part(training, ~is_kept)
    test, pruning = (
        cases.other_cases(backend, option, other, weight, training.table)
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
    groups = cases.stored_groups(backend, tested_on or dataset, options.get("groups"), test)
    return replace(found, test_groups=groups)


def _part(whole: LabelledRows, chosen: Flags) -> LabelledRows:
    table, others = whole.table.take(np.flatnonzero(chosen)), int((~chosen).sum())
    return replace(whole, table=table, rows=whole.rows[chosen], rows_set_aside=others)
