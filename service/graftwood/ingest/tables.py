"""A dataset as the arrays that a tree is grown on or tested with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.convert import as_text, column_cells, unnamed
from graftwood.ingest.schema import Column, Dataset, Limits
from graftwood.ingest.values import in_order, likeness
from graftwood.ingest.wording import counted, shown, suggestion
from graftwood.trees.table import UNSEEN, Feature, Floats, Ints, Table


class Choice(NamedTuple):
    target: Column
    features: tuple[Feature, ...]


@dataclass(frozen=True, eq=False)
class Prepared:
    """`rows` holds each case's index in the dataset."""

    table: Table
    rows: Ints
    rows_without_target: int
    warnings: list[str]


def choose_columns(
    columns: Sequence[Column],
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
) -> Choice:
    """Needs no cells, so that a request can be refused before it becomes a job."""
    named = {column.name: column for column in columns}
    target = columns[-1].name if target is None else target
    for option, name in [("target", target), *(("ignore", name) for name in ignore)]:
        if name not in named:
            raise InputError(
                "unknown_column",
                f"`{option}`: the dataset has no column {shown(name)}.{suggestion(name, named)}",
            )
    subject = f"The target {shown(target)}"
    chosen = named[target]
    if target in ignore:
        raise InputError("invalid_target", f"{subject} is also in `ignore`.")
    if not chosen.distinct:
        raise InputError("invalid_target", f"{subject} has no value in any row.")
    if chosen.type in ("ignored", "date"):
        raise InputError(
            "invalid_target", f"{subject} has the type {chosen.type}; choose another `target`."
        )
    if limits:
        limits.check("classes", len(chosen.values) or chosen.distinct, subject)
    left_out = {target, *ignore}
    features = tuple(
        Feature(column.name, column.type, column.values)
        for column in columns
        if column.type != "ignored" and column.name not in left_out
    )
    if not features:
        raise InputError(
            "no_features", f"No column is left to learn from besides the target {shown(target)}."
        )
    return Choice(chosen, features)


def training_table(
    dataset: Dataset,
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
) -> Prepared:
    chosen, features = choose_columns(dataset.columns, target, ignore, limits)
    column = unnamed(dataset.frame.get_column(chosen.name))
    classes = chosen.values or in_order(set(as_text(column.drop_nulls().unique())))
    if limits:
        limits.check("classes", len(classes), f"The target {shown(chosen.name)}")
    labels = column_cells(column, Feature(chosen.name, "categorical", classes))
    return _prepare(dataset, features, chosen.name, classes, labels, [])


def labelled_table(
    dataset: Dataset, features: Sequence[Feature], target: str, classes: Sequence[str]
) -> Prepared:
    """Test data, by a tree's features and classes. Classes new to the tree follow its own."""
    column = _column(dataset, Feature(target, "categorical", tuple(classes)))
    labels = column_cells(column, Feature(target, "categorical", tuple(classes)))
    new = in_order(set(as_text(column.filter(pl.Series(labels == UNSEEN)).unique())))
    classes, warnings = (*classes, *new), []
    if new:
        labels = column_cells(column, Feature(target, "categorical", classes))
        warnings.append(
            f"The training data lacks {len(new):,} of the test data's classes, such as "
            f"{shown(new[0])}. Their rows count as errors."
        )
    return _prepare(dataset, tuple(features), target, classes, labels, warnings)


def feature_cells(dataset: Dataset, features: Sequence[Feature]) -> Floats:
    """float64 (features, rows): every row, by the features' types and not the dataset's own."""
    cells = np.empty((len(features), dataset.rows))
    for index, feature in enumerate(features):
        cells[index] = column_cells(_column(dataset, feature), feature)
    return cells


def _column(dataset: Dataset, feature: Feature) -> pl.Series:
    found = dataset.frame.get_column(feature.name, default=None)
    if found is None:
        hint = suggestion(feature.name, dataset.frame.columns)
        raise InputError(
            "unknown_column", f"The dataset has no column {shown(feature.name)}.{hint}"
        )
    column = unnamed(found)
    if column.dtype == pl.Float64:
        # Read as numbers, the column has lost the spelling that tells version 1.1 from 1.10.
        for key, count in Counter(map(likeness, feature.values)).items():
            if count > 1 and isinstance(key, float) and (column == key).any():
                raise InputError(
                    "ambiguous_column",
                    f"Column {shown(feature.name)} was read as numbers, but the model knows "
                    f"several spellings of {key:g}. Upload it with `types` set to categorical.",
                )
    return column


def _prepare(
    dataset: Dataset,
    features: tuple[Feature, ...],
    target: str,
    classes: tuple[str, ...],
    labels: Floats,
    warnings: list[str],
) -> Prepared:
    rows = np.flatnonzero(~np.isnan(labels))
    if not len(rows):
        raise InputError("invalid_target", f"The target {shown(target)} has no value in any row.")
    cells = feature_cells(dataset, features)
    if without := dataset.rows - len(rows):
        cells = cells.take(rows, axis=1)
        warnings.append(f"Left out {counted(without, 'row')} with no value for {shown(target)}.")
    table = Table(features, cells, target, classes, labels[rows].astype(np.int32))
    return Prepared(table, rows, without, warnings)
