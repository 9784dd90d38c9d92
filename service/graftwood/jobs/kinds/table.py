"""The kinds of job. To add one, write its module and give it a row here."""

import importlib
from typing import Any

from graftwood.jobs.kinds import compare, edit, evaluate, log_dataset, prune, replay, score, train
from graftwood.jobs.kinds.kind import Kind
from graftwood.versions.edits.request import EditRequest

DRAFTS = ("graftwood.versions.training.drafts",)
EDITING = ("graftwood.versions.edits.editing",)
RETRAINING = (*DRAFTS, "graftwood.versions.edits.retraining")

# Stored jobs hold these names, so none may change.
_ROWS = (
    Kind("train", train.TrainRequest, train.check, train.work, RETRAINING),
    Kind("prune", prune.PruneRequest, prune.check, prune.work, (*DRAFTS, *EDITING)),
    Kind("edit", EditRequest, edit.check, edit.work, EDITING),
    Kind(
        "evaluate",
        evaluate.EvaluateRequest,
        evaluate.check,
        evaluate.work,
        ("graftwood.versions.held_out.assessing",),
    ),
    Kind(
        "score",
        score.ScoreRequest,
        score.check,
        score.work,
        ("graftwood.output.scores",),
        score.file_name,
        score.tidy,
    ),
    Kind("replay", replay.ReplayRequest, replay.check, replay.work),
    Kind("log_dataset", log_dataset.LogDatasetRequest, log_dataset.check, log_dataset.work),
    Kind("compare", compare.CompareRequest, compare.check, compare.work, DRAFTS),
    Kind(
        "fold", compare.FoldRequest, None, compare.work_on_fold, ("graftwood.trees.search.search",)
    ),
)
KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in _ROWS}


def import_work() -> None:
    """Import all that any kind's work needs, the kernels included."""
    for kind in KINDS.values():
        for module in kind.imports:
            importlib.import_module(module)
