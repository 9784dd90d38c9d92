"""What a bundle holds, and packing a version into one. It has no id of a dataset or a key."""

from typing import Any, Literal, NotRequired, TypedDict, cast

import orjson
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.registry import versions
from graftwood.registry.contents import Assessment, Metrics, VersionOptions
from graftwood.registry.records import Evaluation, Version
from graftwood.trees.document.format import to_document
from graftwood.versions.provenance import (
    NamedDataset,
    Provenance,
    evaluated_on,
    evaluations_of,
    provenance_of,
    without_untested_groups,
)

# What a bundle holds. It names datasets and people, and has no id of either.

FORMAT = 1
"""The newest that this release reads. It is the value of the key `bundle`."""


class BundledEvaluation(TypedDict):
    dataset: NamedDataset | None
    metrics: Assessment
    warnings: list[str]


class PruningStep(TypedDict):
    feature: str
    cases: float
    keep: float | None
    leaf: float | None
    graft: float | None
    action: Literal["keep", "prune", "graft"]
    grown_node: int
    pruned_node: int | None
    for_budget: NotRequired[bool]


class Trees(TypedDict):
    """Two tree documents."""

    grown: Any
    pruned: Any


class Bundle(TypedDict):
    """A whole bundle. `evaluations` start with the oldest. `pruning` is the pruning record."""

    bundle: int
    origin: Provenance
    note: str
    options: VersionOptions
    metrics: Metrics
    warnings: list[str]
    evaluations: list[BundledEvaluation]
    pruning: dict[str, Any]
    trees: Trees


def is_bundle(document: object) -> bool:
    return isinstance(document, dict) and "bundle" in document and "nodes" not in document


def without_ids(options: VersionOptions, metrics: Metrics) -> tuple[VersionOptions, Metrics]:
    """Copies with nothing that points into one server's datasets."""
    options, metrics = options.copy(), metrics.copy()
    if "test_dataset" in options:
        options["test_dataset"] = None
    if "pruning_dataset" in options:
        options["pruning_dataset"] = None
    if test := metrics["test"]:
        metrics["test"] = {**test, "dataset": None}
    metrics.pop("advice", None)  # each is a request to train on that server
    metrics.pop("origin", None)
    return options, metrics


# Packing a version into a bundle.


def write_bundle(backend: Backend, version: Version) -> bytes:
    options, metrics = without_ids(version.options, version.metrics)
    with backend.database.transaction() as session:
        grown, pruned = (
            versions.read_tree(session, version.id, each) for each in ("grown", "pruned")
        )
        grown, pruned = grown.without_untested_values(pruned), pruned.without_untested_values(grown)
        if "edits" in options:
            options["edits"] = without_untested_groups(options["edits"], [grown, pruned])
        later = reversed(evaluations_of(session, version))
        bundle: Bundle = {
            "bundle": FORMAT,
            "origin": provenance_of(session, version, grown, pruned),
            "note": version.note,
            "options": options,
            "metrics": metrics,
            "warnings": version.warnings,
            "evaluations": [_evaluation(session, each) for each in later],
            "pruning": versions.read_document(session, version.id, "pruning"),
            "trees": {"grown": to_document(grown), "pruned": to_document(pruned)},
        }
    return orjson.dumps(bundle, option=orjson.OPT_APPEND_NEWLINE)


def _evaluation(session: Session, evaluation: Evaluation) -> BundledEvaluation:
    figures = {
        key: each for key, each in evaluation.metrics.items() if key not in ("dataset", "origin")
    }
    return {
        "dataset": evaluated_on(session, evaluation),
        "metrics": cast(Assessment, figures),
        "warnings": evaluation.warnings,
    }
