"""The kinds of job. To add one, write its module and give it a row here."""

import importlib
from typing import Any

from graftwood.jobs.kinds import (
    compare,
    edit,
    evaluate,
    log_dataset,
    prune,
    replay,
    retrain,
    score,
    train,
    validate,
)
from graftwood.jobs.kinds.kind import Body, Kind, VersionResult
from graftwood.log.live.figures import Replay
from graftwood.trees.search.ranking import FoldResult

DRAFTS = ("graftwood.versions.training.drafts",)
EDITING = ("graftwood.versions.edits.editing",)
RETRAINING = (*DRAFTS, "graftwood.versions.edits.retraining")
JUDGING = ("graftwood.versions.edits.retraining", "graftwood.trees.evaluation.yardsticks")
SEARCH = ("graftwood.trees.search.search",)
VALIDATING = ("graftwood.versions.validating",)

# Stored jobs hold these names, so none may change.
_ROWS = (
    Kind(
        "train",
        train.TrainJob,
        train.check,
        train.work,
        VersionResult,
        RETRAINING,
        asked_again=train.asked_again,
    ),
    Kind(
        "retrain",
        retrain.RetrainJob,
        retrain.check,
        retrain.work,
        retrain.RetrainResult,
        JUDGING,
        asked_again=retrain.asked_again,
    ),
    Kind("prune", prune.PruneJob, prune.check, prune.work, VersionResult, (*DRAFTS, *EDITING)),
    Kind("edit", edit.EditJob, edit.check, edit.work, VersionResult, EDITING),
    Kind("evaluate", evaluate.EvaluateJob, evaluate.check, evaluate.work, evaluate.EvaluateResult),
    Kind(
        "score",
        score.ScoreJob,
        score.check,
        score.work,
        score.ScoreResult,
        asked_again=score.asked_again,
        file_name=score.file_name,
        tidy=score.tidy,
    ),
    Kind("replay", replay.ReplayRequest, replay.check, replay.work, Replay),
    Kind(
        "log_dataset",
        log_dataset.LogDatasetRequest,
        log_dataset.check,
        log_dataset.work,
        log_dataset.LogDatasetResult,
    ),
    Kind("compare", compare.CompareJob, compare.check, compare.work, compare.CompareResult, DRAFTS),
    Kind("fold", compare.FoldTask, None, compare.work_on_fold, FoldResult, SEARCH),
    Kind(
        "validate",
        validate.ValidateJob,
        validate.check,
        validate.work,
        validate.ValidateResult,
        VALIDATING,
    ),
    Kind("validate_task", validate.ValidateTask, None, validate.work_on_task, imports=VALIDATING),
)
KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in _ROWS}


def alias_to_move(kind: str, request: Body) -> str | None:
    """The alias that a job may move, which its caller must be allowed to."""
    return retrain.alias_to_move(request) if kind == "retrain" else request.get("promote")


def import_work() -> None:
    """Import all that any kind's work needs, the kernels included."""
    importlib.import_module("sklearn.ensemble")  # which the booster imports only when it is fitted
    for kind in KINDS.values():
        for module in kind.imports:
            importlib.import_module(module)
