"""The checks that several kinds of job make before a request is queued."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets.upload import columns_of, load_dataset
from graftwood.errors import InputError, NotFoundError
from graftwood.ingest.groups import parse_groups
from graftwood.ingest.holdout import Holdout, hold_out, parse_holdout
from graftwood.ingest.labelled import ChosenColumns, choose_columns, table_of
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.typed import Column
from graftwood.ingest.wording import shown, suggestion
from graftwood.jobs.kinds.kind import Body, Request
from graftwood.log.store.span import Span
from graftwood.registry.aliases import check_movable
from graftwood.registry.contents import ColumnRoles
from graftwood.registry.datasets import get_dataset
from graftwood.registry.records import Dataset, Version
from graftwood.registry.versions import read_document
from graftwood.trees.options.comparison import FOLDS
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.versions.cases import same_rows_refusal
from graftwood.versions.training.forecast import check_compact, feature_columns

WARNINGS = "warnings"
"""The field of a stored request that holds the checks' warnings. A caller cannot set it."""


@dataclass(frozen=True)
class TrainingData:
    """What a request would learn from. `classes` is None if they are unknown and not needed."""

    dataset: Dataset
    roles: ColumnRoles
    classes: tuple[str, ...] | None
    columns: list[str]  # the target and the features
    target: Column
    features: list[Column]
    rows: int  # less those of a holdout
    holdout: Holdout | None
    groups: list[str] | None

    @property
    def test_columns(self) -> list[str]:
        return [*self.columns, *(self.groups or ())]


@dataclass(frozen=True)
class Signature:
    """A version's column names and class names."""

    target: str
    classes: tuple[str, ...]
    features: list[str]

    @property
    def columns(self) -> list[str]:
        return [self.target, *self.features]


def refuse_unknown(body: Body, record: type[Request], *others: str) -> None:
    """Refuse an option that is neither a field of the kind's request nor one of `others`."""
    known = [*(field.name for field in fields(record) if field.name != WARNINGS), *others]
    for name, value in body.items():
        if name not in known and value is not None:
            detail = f"`{name}` is not an option of this job, which takes {', '.join(known)}."
            raise InputError("unknown_option", detail)


def training_data(session: Session, backend: Backend, body: Body) -> TrainingData:
    dataset = get_dataset(session, body["dataset"])
    ignore, weight = list(body.get("ignore") or ()), body.get("weight")
    limits = backend.settings.limits
    chosen = choose_columns(columns_of(dataset), body.get("target"), ignore, limits, weight)
    target, features = chosen.target, feature_columns(columns_of(dataset), chosen)
    classes = target.values or None
    names_classes = any(body.get(key) for key in ("class_weights", "decision", "candidates"))
    if isinstance(growth := body.get("growth"), Mapping) and growth.get("monotonic"):
        names_classes = True
    holdout, rows = _holdout(body, dataset, target.name), dataset.rows
    if holdout or weight is not None or (classes is None and names_classes):
        # Only the cells can tell, and three columns are quick to read.
        needed = {target.name, weight, holdout.get("column") if holdout else None}
        cells = load_dataset(backend, dataset, only=needed)
        labelled = table_of(cells, ChosenColumns(target, ()), limits, weight)
        if holdout:
            seed = parse_recipe({"seed": body.get("seed")}).seed
            labelled, _ = hold_out(cells, labelled, holdout, seed)
            rows = len(labelled.table)
        classes = labelled.table.classes
    groups = parse_groups(body.get("groups"), columns_of(dataset))
    roles: ColumnRoles = {"target": target.name, "ignore": ignore, "weight": weight}
    columns = [target.name, *(feature.name for feature in features)]
    return TrainingData(dataset, roles, classes, columns, target, features, rows, holdout, groups)


def _holdout(body: Body, dataset: Dataset, target: str) -> Holdout | None:
    if body.get("holdout") is not None and body.get("test_dataset") is not None:
        detail = "Give `holdout` or `test_dataset`, not both: a version has one test."
        raise InputError("invalid_option", detail)
    return parse_holdout(body.get("holdout"), columns_of(dataset), target)


def check_recipe(recipe: Recipe, data: TrainingData) -> None:
    """Refuse a recipe that is sound in itself, but cannot be followed on this data."""
    if rule := recipe.growth.monotonic:
        rule.check({feature.name: feature.type for feature in data.features}, data.classes)
    if recipe.growth.algorithm == "compact":
        check_compact(data.features, len(data.classes) if data.classes else data.target.distinct)


def as_asked(request: Mapping[str, Any]) -> dict[str, Any]:
    """A stored request without its warnings, as a caller could send it again."""
    return {name: value for name, value in request.items() if name != WARNINGS}


def signature(session: Session, version: Version) -> Signature:
    stored = read_document(session, version.id, "signature")
    features = [feature["name"] for feature in stored["features"]]
    return Signature(stored["target"], tuple(stored["classes"]), features)


def folds(body: Body) -> int | None:
    return None if body.get("folds") is None else int(FOLDS.check("folds", body["folds"]))


def test_dataset(session: Session, body: Body, needed: list[str]) -> str | None:
    if body.get("test_dataset") is None:
        return None
    return dataset_with(session, body, "test_dataset", needed).id


def pruning_dataset(
    session: Session, body: Body, recipe: Recipe, training: str, needed: list[str]
) -> str | None:
    if body.get("pruning_dataset") is None:
        return None
    if recipe.pruning.method != "rep":
        detail = f"pruning_dataset belongs to the method rep, not to {recipe.pruning.method}."
        raise InputError("invalid_option", detail)
    dataset = dataset_with(session, body, "pruning_dataset", needed)
    if dataset.parquet_digest == get_dataset(session, training).parquet_digest:
        raise same_rows_refusal()
    return dataset.id


def dataset_with(session: Session, body: Body, option: str, needed: list[str]) -> Dataset:
    """The dataset that `option` names, which must have the `needed` columns."""
    try:
        dataset = get_dataset(session, body[option])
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


def promote(body: Body) -> str | None:
    alias: str | None = body.get("promote")
    if alias is not None:
        check_movable(alias)
    return alias


# The times between which a job reads a log.


@dataclass(frozen=True, kw_only=True)
class SpanRequest:
    """A time range of the log. Each end is ISO 8601 in UTC, or None for no limit."""

    since: str | None = None
    until: str | None = None

    def span(self, model: str, *, only_with_outcome: bool = False) -> Span:
        since, until = _moment("since", self.since), _moment("until", self.until)
        return Span(model, since, until, only_with_outcome)


def check_span(body: Body) -> tuple[str | None, str | None]:
    """A body's `since` and `until`, as a request stores them."""
    since, until = _moment("since", body.get("since")), _moment("until", body.get("until"))
    if since and until and since >= until:
        raise InputError("invalid_option", "`since` must be earlier than `until`.")
    return since.isoformat() if since else None, until.isoformat() if until else None


def _moment(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        detail = f"`{option}` must be like 2024-03-31 or 2024-03-31T14:30Z, not {shown(text)}."
        raise InputError("invalid_option", detail) from None
