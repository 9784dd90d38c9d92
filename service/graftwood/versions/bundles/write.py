"""Packing a version into a bundle."""

from typing import cast

import orjson
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.registry import versions
from graftwood.registry.contents import Assessment
from graftwood.registry.records import Evaluation, Version
from graftwood.trees.document.write import to_document
from graftwood.versions.bundles.contents import FORMAT, Bundle, BundledEvaluation, without_ids
from graftwood.versions.provenance import (
    evaluated_on,
    evaluations_of,
    provenance_of,
    without_untested_groups,
)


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
