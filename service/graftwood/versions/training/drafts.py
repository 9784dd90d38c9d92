"""Learning and measuring a version, as a draft to store. Importing this loads the kernels."""

from collections.abc import Mapping

from graftwood.backend import Backend
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import (
    VersionOptions,
)
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.document.records import ReasonCode
from graftwood.trees.editing.edits import uncoded_warnings
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions import stored_cases
from graftwood.versions.training.measuring import learn_and_measure

LOADED, LEARNED = 0.1, 0.9  # a job's progress


def restore(backend: Backend, version: Version) -> tuple[LabelledRows, training.GrownTree]:
    """A version's grown tree, with the cases that it learned from."""
    labelled = stored_cases.training_cases(
        backend, stored_cases.dataset_of(version), version.options
    )
    return labelled, _grown(backend, version, labelled)


def _grown(backend: Backend, version: Version, labelled: LabelledRows) -> training.GrownTree:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
        rows = versions.read_seen_rows(session, version.id)
    recipe = parse_recipe(version.options)
    grown_on = stored_cases.cases_grown_on(labelled, rows, version)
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
    found = stored_cases.version_cases(backend, dataset, options)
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
