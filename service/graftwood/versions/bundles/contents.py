"""What a bundle holds. It names datasets and people, and has no id of either."""

from typing import Any, Literal, NotRequired, TypedDict

from graftwood.registry.contents import Assessment, Metrics, VersionOptions
from graftwood.versions.provenance import NamedDataset, Provenance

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
