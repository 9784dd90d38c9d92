"""All that can be known to be wrong with a request before it becomes a job."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, InputError
from graftwood.ingest.tables import choose_columns
from graftwood.jobs.backend import Backend
from graftwood.jobs.upload import columns_of, limits_of
from graftwood.registry.aliases import check_movable
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Dataset
from graftwood.registry.versions import get_version
from graftwood.trees.options import parse_growth, parse_pruning

MAX_SEED = 2**32 - 1


def check_train(
    session: Session, backend: Backend, model: str, request: Mapping[str, Any]
) -> dict[str, Any]:
    _only(request, "dataset", "target", "ignore", "growth", "pruning", "seed", "promote")
    growth = parse_growth(request.get("growth"))
    pruning = parse_pruning(request.get("pruning"), growth)
    seed = request.get("seed") or 0
    if not 0 <= seed <= MAX_SEED:
        raise InputError("invalid_option", f"`seed` must be from 0 to {MAX_SEED}.")
    dataset = get_dataset(session, request["dataset"])
    ignore = list(request.get("ignore") or ())
    limits = limits_of(backend.settings)
    choice = choose_columns(columns_of(dataset), request.get("target"), ignore, limits)
    return {
        "dataset": dataset.id,
        "target": choice.target.name,
        "ignore": ignore,
        "growth": growth.as_dict(),
        "pruning": pruning.as_dict(),
        "seed": seed,
        "promote": _promote(request),
    }


def check_prune(
    session: Session, backend: Backend, model: str, request: Mapping[str, Any]
) -> dict[str, Any]:
    _only(request, "version", "pruning", "promote")
    parent = get_version(session, model, request["version"])
    pruning = parse_pruning(request.get("pruning"), parse_growth(parent.options["growth"]))
    dataset = session.get(Dataset, parent.dataset)
    if dataset is None or not backend.storage.has(dataset.parquet_digest):
        raise ConflictError(
            "dataset_gone",
            f"Version {parent.number} cannot be pruned again: {parent.dataset}, the dataset that "
            "it was grown on, is gone.",
        )
    return {"version": parent.number, "pruning": pruning.as_dict(), "promote": _promote(request)}


def _only(request: Mapping[str, Any], *known: str) -> None:
    for name, value in request.items():
        if name not in known and value is not None:
            detail = f"`{name}` is not an option of this job, which takes {', '.join(known)}."
            raise InputError("unknown_option", detail)


def _promote(request: Mapping[str, Any]) -> str | None:
    alias: str | None = request.get("promote")
    if alias is not None:
        check_movable(alias)
    return alias
