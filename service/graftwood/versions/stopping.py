"""How many of a version's training rows get another class from an export that stops."""

from functools import lru_cache

from graftwood.backend import Backend
from graftwood.errors import GraftwoodError
from graftwood.registry import versions
from graftwood.registry.records import Version
from graftwood.trees.evaluation.report import StoppingCount
from graftwood.trees.exports.stopping import count_stopping
from graftwood.versions import cases


def stopping_count(
    backend: Backend, version: Version, stage: versions.Part = "pruned"
) -> StoppingCount | None:
    """As recorded when the version was made; failing that, from its dataset if that is there."""
    if recorded := version.metrics.get("stopping"):
        return recorded[stage]
    try:
        return _measure(backend, version.model, version.number, version.id, stage)
    except GraftwoodError:  # the export itself needs no dataset
        return None


@lru_cache(256)
def _measure(
    backend: Backend, model: str, number: int, version_id: str, stage: versions.Part
) -> StoppingCount:
    with backend.database.transaction() as session:
        version = versions.get_version(session, model, number)
        cases.require_training_data(session, backend, version)
        tree = versions.read_tree(session, version_id, stage)
        seen = versions.read_seen_rows(session, version_id)
    labelled = cases.training_cases(backend, cases.dataset_of(version), version.options)
    cases.cases_grown_on(labelled, seen, version)  # refuses rows that have changed since
    return count_stopping(tree, labelled.table)
