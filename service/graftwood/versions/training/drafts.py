"""Training a version into a draft that is ready to store. Importing this loads the kernels."""

from graftwood.backend import Backend
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions import cases
from graftwood.versions.training.measuring import learn_and_measure

LOADED, LEARNED = 0.1, 0.9  # a job's progress


def restore(backend: Backend, version: Version) -> tuple[LabelledRows, training.GrownTree]:
    """A version's grown tree, with the cases that it learned from."""
    labelled = cases.training_cases(backend, cases.dataset_of(version), version.options)
    return labelled, _grown(backend, version, labelled)


def _grown(backend: Backend, version: Version, labelled: LabelledRows) -> training.GrownTree:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
        rows = versions.read_seen_rows(session, version.id)
    recipe = parse_recipe(version.options, tree.classes)
    grown_on = cases.cases_grown_on(labelled, rows, version)
    return training.GrownTree.from_stored(tree, labelled.table, recipe, grown_on)


def make_draft(
    backend: Backend,
    dataset: str,
    options: VersionOptions,
    monitor: Monitor,
    parent: Version | None = None,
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
    parts = versions.pack_parts(unpruned, learned.pruned, learned.pruning_record(), rows)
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
