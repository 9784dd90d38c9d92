"""All that can be known to be wrong with a request before it becomes a job."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.upload import columns_of, load_dataset
from graftwood.errors import ConflictError, InputError, LimitError, NotFoundError
from graftwood.ingest.labelled import ChosenColumns, choose_columns, table_of
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.wording import shown, suggestion
from graftwood.output.spreadsheet import SHEET_COLUMNS, SHEET_ROWS
from graftwood.registry.aliases import PRODUCTION, aliases_of, check_movable
from graftwood.registry.datasets import get_dataset
from graftwood.registry.models import get_model
from graftwood.registry.records import Dataset, Version
from graftwood.registry.versions import get_version, read_document
from graftwood.trees.options import comparison as search
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.versions.cases import dataset_of, require_training_data, same_rows_refusal

Request = Mapping[str, Any]
Checked = dict[str, Any]
DATA = ("dataset", "target", "ignore", "weight")
RECIPE = ("growth", "pruning", "class_weights", "decision", "seed")
EVALUATION = ("folds", "test_dataset")


def check_train(session: Session, backend: Backend, model: str, request: Request) -> Checked:
    _only(request, *DATA, *RECIPE, "pruning_dataset", *EVALUATION, "promote")
    data, classes, needed = _data(session, backend, request)
    recipe = parse_recipe(request, classes)
    return {
        **data,
        **recipe.as_dict(),
        "pruning_dataset": _pruning_dataset(session, request, recipe, data["dataset"], needed),
        **_evaluation(session, request, needed),
        "promote": _promote(request),
    }


def check_prune(session: Session, backend: Backend, model: str, request: Request) -> Checked:
    """An option that is absent is the parent's. One that is null is turned off."""
    _only(request, "version", "pruning", "pruning_dataset", "decision", *EVALUATION, "promote")
    parent = get_version(session, model, request["version"])
    require_training_data(session, backend, parent)
    classes, needed = _signature(session, parent)
    options = {**parent.options, "pruning": None, **request}
    recipe = parse_recipe(options, classes)
    holdout = _pruning_dataset(session, request, recipe, dataset_of(parent), needed)
    grown_on_all = parent.metrics["rows_grown_on"] == parent.metrics["rows"]
    if recipe.pruning.method == "rep" and holdout is None and grown_on_all:
        raise InputError(
            "pruning_dataset_needed",
            f"Version {parent.number} was grown on all its rows, and rep needs rows that the tree "
            "has not seen. Give another dataset as `pruning_dataset`, or train with rep, which "
            "sets a third aside.",
        )
    inherited = None if "test_dataset" in request else options["test_dataset"]
    if inherited and session.get(Dataset, inherited) is None:
        raise ConflictError(
            "dataset_gone",
            f"{inherited}, the test dataset of version {parent.number}, is gone. "
            "Give another `test_dataset`, or null.",
        )
    return {
        "version": parent.number,
        **{key: recipe.as_dict()[key] for key in ("pruning", "decision")},
        "pruning_dataset": holdout,
        **_evaluation(session, options, needed),
        "promote": _promote(request),
    }


def check_evaluate(session: Session, backend: Backend, model: str, request: Request) -> Checked:
    _only(request, "version", "dataset")
    version = get_version(session, model, request["version"])
    dataset = _other_dataset(session, "dataset", request, _signature(session, version)[1])
    return {"version": version.number, "dataset": dataset.id}


def check_score(session: Session, backend: Backend, model: str, request: Request) -> Checked:
    """An alias is resolved now, so that the job says which version it uses."""
    _only(request, "dataset", "version", "alias", "format", "missing")
    number, alias = request.get("version"), request.get("alias")
    if number is not None and alias is not None:
        raise InputError("invalid_option", "Give `version` or `alias`, not both.")
    get_model(session, model)
    number = number or aliases_of(session, [model])[model].get(alias := alias or PRODUCTION)
    if number is None:
        raise NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")
    classes, (_, *features) = _signature(session, get_version(session, model, number))
    dataset, form = _other_dataset(session, "dataset", request, features), request.get("format")
    width = len(dataset.columns) + len(classes) + 3
    if form == "xlsx" and (dataset.rows > SHEET_ROWS or width > SHEET_COLUMNS):
        raise LimitError(
            "limit_exceeded",
            f"A sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and this needs "
            f"{dataset.rows:,} and {width:,}. Choose the `format` csv or parquet.",
        )
    options = {"format": form or "csv", "missing": request.get("missing")}
    return {"version": number, "dataset": dataset.id, **options}


def check_compare(session: Session, backend: Backend, model: str, request: Request) -> Checked:
    shared = ("class_weights", "decision", "seed")
    _only(request, *DATA, "candidates", "metric", *shared, *EVALUATION, "promote")
    data, classes, needed = _data(session, backend, request)
    common = {key: parse_recipe(request, classes).as_dict()[key] for key in shared}
    metric = request.get("metric")
    candidates = None
    if request.get("candidates") is not None:
        recipes = search.parse_candidates(request["candidates"], classes, **common)
        candidates = [{key: r.as_dict()[key] for key in search.CANDIDATE_KEYS} for r in recipes]
    evaluation = _evaluation(session, request, needed)
    rows = get_dataset(session, data["dataset"]).rows
    return {
        **data,
        "candidates": candidates,
        "metric": search.check_metric("error" if metric is None else metric, common["decision"]),
        **common,
        **evaluation,
        "folds": evaluation["folds"] or search.default_folds(rows),
        "promote": _promote(request),
    }


def _data(
    session: Session, backend: Backend, request: Request
) -> tuple[Checked, tuple[str, ...] | None, list[str]]:
    """The options that pick the cases, the classes if known, and the columns that are used."""
    dataset = get_dataset(session, request["dataset"])
    ignore, weight = list(request.get("ignore") or ()), request.get("weight")
    limits = backend.settings.limits
    target, features = choose_columns(
        columns_of(dataset), request.get("target"), ignore, limits, weight
    )
    classes = target.values or None
    names_classes = any(request.get(key) for key in ("class_weights", "decision", "candidates"))
    if weight is not None or (classes is None and names_classes):
        # Only the cells can tell, and two columns are quick to read.
        cells = load_dataset(backend, dataset, only={target.name, weight})
        classes = table_of(cells, ChosenColumns(target, ()), limits, weight).table.classes
    data = {"dataset": dataset.id, "target": target.name, "ignore": ignore, "weight": weight}
    return data, classes, [target.name, *(feature.name for feature in features)]


def _signature(session: Session, version: Version) -> tuple[tuple[str, ...], list[str]]:
    signature = read_document(session, version.id, "signature")
    features = (feature["name"] for feature in signature["features"])
    return tuple(signature["classes"]), [signature["target"], *features]


def _evaluation(session: Session, request: Request, needed: list[str]) -> Checked:
    folds, test = request.get("folds"), request.get("test_dataset")
    if test is not None:
        _other_dataset(session, "test_dataset", request, needed)
    return {
        "folds": None if folds is None else search.FOLDS.check("folds", folds),
        "test_dataset": test,
    }


def _pruning_dataset(
    session: Session, request: Request, recipe: Recipe, training: str, needed: list[str]
) -> str | None:
    if request.get("pruning_dataset") is None:
        return None
    if recipe.pruning.method != "rep":
        detail = f"pruning_dataset belongs to the method rep, not to {recipe.pruning.method}."
        raise InputError("invalid_option", detail)
    dataset = _other_dataset(session, "pruning_dataset", request, needed)
    if dataset.parquet_digest == get_dataset(session, training).parquet_digest:
        raise same_rows_refusal()
    return dataset.id


def _other_dataset(session: Session, option: str, request: Request, needed: list[str]) -> Dataset:
    try:
        dataset = get_dataset(session, request[option])
    except NotFoundError as error:
        raise NotFoundError(error.code, f"`{option}`: {error.detail}") from None
    names = {column["name"] for column in dataset.columns}
    matches = match_names(names, needed)
    for name in needed:
        if name not in matches:
            hint = suggestion(name, names.difference(needed))
            detail = f"`{option}`: the dataset has no column {shown(name)}.{hint}"
            raise InputError("unknown_column", detail)
    return dataset


def _only(request: Request, *known: str) -> None:
    for name, value in request.items():
        if name not in known and value is not None:
            detail = f"`{name}` is not an option of this job, which takes {', '.join(known)}."
            raise InputError("unknown_option", detail)


def _promote(request: Request) -> str | None:
    alias: str | None = request.get("promote")
    if alias is not None:
        check_movable(alias)
    return alias
