"""Making a version, ready to be stored. Importing this loads the kernels."""

from graftwood.backend import Backend
from graftwood.ingest.labelled import LabelledRows
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.document.write import to_document
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.versions import cases
from graftwood.versions.measuring import learn_and_measure

LOADED, LEARNED = 0.1, 0.9  # a job's progress


def restore(backend: Backend, version: Version) -> tuple[LabelledRows, training.Grown]:
    """A version's grown tree, with the cases of its dataset."""
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version.id, "grown")
        rows = versions.read_seen_rows(session, version.id)
    labelled = cases.training_cases(backend, cases.dataset_of(version), version.options)
    recipe = parse_recipe(version.options, tree.classes)
    grown_on = cases.cases_grown_on(labelled, rows, version)
    return labelled, training.Grown.from_stored(tree, labelled.table, recipe, grown_on)


def make_draft(
    backend: Backend,
    dataset: str,
    options: VersionOptions,
    monitor: Monitor,
    parent: Version | None = None,
) -> versions.Draft:
    """Train on a dataset, or prune the grown tree of `parent` again, and measure the result."""
    grown = None
    if parent is None:
        labelled = cases.training_cases(backend, dataset, options)
    else:
        labelled, grown = restore(backend, parent)
    # Read first, so that a bad cell is found before the long work.
    table, weight = labelled.table, options["weight"]
    test = cases.other_cases(backend, "test_dataset", options["test_dataset"], weight, table)
    pruning = cases.other_cases(
        backend, "pruning_dataset", options["pruning_dataset"], weight, table
    )
    monitor.report(LOADED)
    learned, metrics, warnings, rows = learn_and_measure(
        labelled, options, monitor.part(LOADED, LEARNED), test, pruning, grown
    )
    pruned = to_document(learned.pruned)
    parts: dict[versions.Part, bytes] = {
        "grown": _grown_part(backend, learned, parent if learned.source is grown else None),
        "pruned": versions.pack(pruned),
        "pruning": versions.pack(learned.pruning_record()),
        "signature": versions.pack_signature(pruned),
        "rows": versions.pack(rows),
    }
    number = parent.number if parent else None
    return versions.Draft(dataset, options, metrics, warnings, parts, number)


def _grown_part(backend: Backend, learned: training.Learned, parent: Version | None) -> bytes:
    """The grown tree to store. `parent` is given if its tree is the one that was pruned.

    That is copied, and takes the child's decision when read.
    """
    if parent is None:
        return versions.pack(to_document(learned.grown))
    with backend.database.transaction() as session:
        return versions.pack(versions.read_document(session, parent.id, "grown"))
