"""A bundle as a new version, whose figures say that they were measured elsewhere."""

from typing import Any, TypeVar, cast

from graftwood.backend import Backend
from graftwood.registry import aliases, versions
from graftwood.registry.contents import Assessment, Metrics
from graftwood.registry.names import new_id
from graftwood.registry.records import Evaluation, Version
from graftwood.trees.evaluation.training_errors import leaf_error_bounds, leaf_records
from graftwood.versions.bundles.contents import Bundle, BundledEvaluation
from graftwood.versions.bundles.read import Opened, read_bundle
from graftwood.versions.importing import check_size, imported_parts
from graftwood.versions.provenance import NamedDataset

R = TypeVar("R", bound=Assessment)

WARNING = (
    "This version came in a bundle. The figures that it brought were measured elsewhere, and "
    "cannot be checked here without its rows."
)
EVALUATION_WARNING = "This evaluation came in a bundle, and was measured elsewhere."


def import_bundle(
    backend: Backend, model: str, document: dict[str, Any], promote: str | None, by: str | None
) -> Version:
    opened = read_bundle(document)
    check_size(backend, opened.pruned)
    draft = _draft(opened)
    with backend.database.transaction() as session:
        version = versions.add_version(session, model, draft, created_by=by, action="imported")
        version.note = opened.bundle["note"]
        session.add_all(_evaluation(each, version) for each in opened.bundle["evaluations"])
        aliases.promote_new(session, version, promote, backend.settings.auto_promote)
    return version


def _draft(opened: Opened) -> versions.Draft:
    bundle, tree = opened.bundle, opened.pruned
    record = {**bundle["pruning"], "leaves": leaf_records(tree, leaf_error_bounds(tree))}
    parts = imported_parts(opened.grown, tree, record)
    warnings = list(dict.fromkeys([WARNING, *bundle["warnings"]]))
    return versions.Draft(None, bundle["options"], _metrics(bundle), warnings, parts)


def _metrics(bundle: Bundle) -> Metrics:
    metrics, origin = bundle["metrics"].copy(), bundle["origin"]
    for act in (*origin["lineage"], *origin["history"]):
        act["elsewhere"] = True
    metrics["origin"], datasets = origin, origin["datasets"]
    if test := metrics["test"]:
        metrics["test"] = _from_elsewhere(test, datasets["test"] or datasets["training"])
    if folds := metrics["cross_validation"]:
        metrics["cross_validation"] = _from_elsewhere(folds, datasets["training"])
    return metrics


def _evaluation(given: BundledEvaluation, version: Version) -> Evaluation:
    """A bundled evaluation's row. It has no dataset here, and its own id stands for its job."""
    return Evaluation(
        id=(own := new_id("eval")),
        version_id=version.id,
        dataset="",
        job=own,
        metrics=_from_elsewhere(given["metrics"], given["dataset"]),
        warnings=list(dict.fromkeys([EVALUATION_WARNING, *given["warnings"]])),
        created_by=version.created_by,
    )


def _from_elsewhere(report: R, dataset: NamedDataset | None) -> R:
    return cast(R, {**report, "origin": {"dataset": dataset}})
