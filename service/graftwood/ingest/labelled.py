"""Turning a dataset into the arrays that a tree is grown on or tested with.

This includes choosing the target and the features, and warning of a target that looks continuous or
that a feature gives away.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import GraftwoodError, InputError
from graftwood.ingest.names import suggestion
from graftwood.ingest.options import Limits
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import as_text, column_cells, row_number, unnamed
from graftwood.ingest.types.rules import in_order
from graftwood.trees.reading.categories import likeness
from graftwood.trees.table import UNSEEN, Feature, Floats, Ints, Table
from graftwood.trees.targets.classes.target import Classes, classes_of, with_target
from graftwood.trees.targets.target import Target
from graftwood.trees.wording import counted, shown

# Choosing and checking the target.

MANY_CLASSES = 20
FEWEST_ROWS = 20
"""In fewer rows a feature may follow the target by chance."""
SAMPLE_ROWS = 2_000
_TARGET_NAME = re.compile(r"(?i)\b(?:target|class|label|outcome|result|response|y)\b")


def likely_targets(columns: Sequence[Column]) -> list[str]:
    """The names of the columns that could be meant as the target, the likeliest first."""

    def merit(at: int) -> tuple[bool, ...]:
        column = columns[at]
        is_named, is_outer = bool(_TARGET_NAME.search(column.name)), at in (0, len(columns) - 1)
        return is_named, not column.missing, column.distinct == 2, is_outer

    suited = [
        at
        for at, column in reversed(list(enumerate(columns)))
        if column.type in ("categorical", "numeric") and 2 <= column.distinct <= MANY_CLASSES
    ]
    return [columns[at].name for at in sorted(suited, key=merit, reverse=True)]


def default_target(columns: Sequence[Column]) -> str | None:
    """The target to offer first: by custom the last column, if that is a plausible one."""
    likely, last = likely_targets(columns), columns[-1]
    # Text may have many classes, as a diagnosis does, but many numbers are a measurement.
    has_classes = last.type == "categorical" and last.distinct >= 2
    if not likely:
        return last.name if has_classes else None
    is_outdone = _TARGET_NAME.search(likely[0]) and not _TARGET_NAME.search(last.name)
    return last.name if (has_classes or last.name in likely) and not is_outdone else likely[0]


def target_advice(columns: Sequence[Column], unsuited: str) -> str:
    """A sentence that asks for another target, and suggests the likeliest."""
    likely = [shown(name) for name in likely_targets(columns) if name != unsuited][:3]
    return f"Name a `target`, such as {' or '.join(likely)}." if likely else "Name a `target`."


def target_warnings(table: Table, column: Column, columns: Sequence[Column]) -> list[str]:
    target, classes, warnings = shown(table.target.name), table.target.sum_count, []
    if column.type == "numeric" and (classes > MANY_CLASSES or classes > max(5, len(table) / 2)):
        warnings.append(
            f"The target {target} looks continuous: it has {classes:,} different numbers, and "
            "each is taken as a class. Put them in bands first, or choose another. "
            + target_advice(columns, column.name)
        )
    stride = len(table) // SAMPLE_ROWS + 1
    for feature, cells in zip(table.features, table.cells, strict=True):
        # The sample clears nearly every feature cheaply; all the rows have the last word.
        sample = cells[::stride], table.y[::stride]
        if _is_one_to_one(*sample) and _restates(cells, table.y):
            warnings.append(
                f"Column {shown(feature.name)} restates the target {target}, so a tree needs "
                "nothing else. If it is not known before the outcome, list it in `ignore`."
            )
    return warnings


def _restates(cells: Floats, labels: Ints) -> bool:
    known = labels[~np.isnan(cells)]
    enough = len(known) >= max(FEWEST_ROWS, len(labels) / 2)
    return enough and 1 < len(np.unique(known)) <= len(known) / 2 and _is_one_to_one(cells, labels)


def _is_one_to_one(cells: Floats, labels: Ints) -> bool:
    """Whether each value goes with one class, and each class with one value."""
    known = ~np.isnan(cells)
    cells, labels = cells[known], labels[known]
    value_of = np.full(labels.max(initial=0) + 1, np.nan)
    value_of[labels] = cells
    values = value_of[~np.isnan(value_of)]
    return bool((value_of[labels] == cells).all()) and len(np.unique(values)) == len(values)


# Building the arrays.

MAX_WEIGHT = 1e15  # sums of squares stay far from overflowing


class ChosenColumns(NamedTuple):
    target: Column
    features: tuple[Feature, ...]


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """A dataset's rows that can be trained or tested on, and counts of those left out.

    `rows` holds, for each case in `table`, its index in the dataset.
    """

    table: Table
    rows: Ints
    rows_without_target: int
    warnings: list[str]
    rows_without_weight: int = 0
    rows_set_aside: int = 0  # on the other side of a holdout

    @property
    def dataset_rows(self) -> int:
        left_out = self.rows_without_target + self.rows_without_weight + self.rows_set_aside
        return len(self.rows) + left_out


def choose_columns(
    columns: Sequence[Column],
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
    weight: str | None = None,
) -> ChosenColumns:
    """The target and the features. It needs no cells, so a request can be refused before a job."""
    named = {column.name: column for column in columns}
    is_default = target is None
    target = columns[-1].name if target is None else _spelled(target, named)
    weight, ignore = weight and _spelled(weight, named), [_spelled(name, named) for name in ignore]
    given = [("target", target), ("weight", weight), *(("ignore", name) for name in ignore)]
    for option, name in given:
        if name is not None and name not in named:
            raise _unknown_column(option, name, named)
    subject, chosen = f"The target {shown(target)}", named[target]
    if target in ignore:
        raise InputError("invalid_target", f"{subject} is also in `ignore`.")
    try:
        _check_target(chosen, limits)
    except GraftwoodError as error:
        advice = f" It was taken for being the last column. {target_advice(columns, target)}"
        raise type(error)(error.code, error.detail + (advice if is_default else "")) from None
    if weight == target:
        raise InputError("invalid_target", f"{subject} is also the `weight`; name a `target`.")
    if weight is not None and named[weight].type != "numeric":
        raise InputError(
            "invalid_weight",
            f"`weight`: the column {shown(weight)} is {named[weight].type}, not numeric.",
        )
    left_out = {target, weight, *ignore}
    features = tuple(
        Feature(column.name, column.type, column.values, column.reading, ordered=column.ordered)
        for column in columns
        if column.type != "ignored" and column.name not in left_out
    )
    if not features:
        raise InputError(
            "no_features", f"No column is left to learn from besides the target {shown(target)}."
        )
    return ChosenColumns(chosen, features)


def column_named(option: str, name: str, columns: Sequence[Column]) -> Column:
    """The column that an option names."""
    named = {column.name: column for column in columns}
    if (name := _spelled(name, named)) not in named:
        raise _unknown_column(option, name, named)
    return named[name]


def _unknown_column(option: str, name: str, names: Collection[str]) -> InputError:
    detail = f"`{option}`: the dataset has no column {shown(name)}.{suggestion(name, names)}"
    return InputError("unknown_column", detail)


def _spelled(name: str, names: Collection[str]) -> str:
    """The dataset's own spelling of a name, whose line breaks may be written either way."""
    alike = (own for own in names if own.splitlines() == name.splitlines())
    return name if name in names else next(alike, name)


def _check_target(column: Column, limits: Limits | None) -> None:
    subject = f"The target {shown(column.name)}"
    if not column.distinct:
        raise InputError("invalid_target", f"{subject} has no value in any row.")
    if column.type not in ("categorical", "numeric"):
        raise InputError(
            "invalid_target",
            f"{subject} has the type {column.type}. Choose another `target`, "
            "or read the file again with that column set to categorical in `types`.",
        )
    if limits:
        subject += ", which looks continuous," if column.type == "numeric" else ""
        limits.check("classes", len(column.values) or column.distinct, subject)


def training_table(
    dataset: TypedFrame,
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
    weight: str | None = None,
) -> LabelledRows:
    """Cases to learn from, with the dataset's own features and target."""
    chosen, features = choose_columns(dataset.columns, target, ignore, limits, weight)
    labelled = target_rows(dataset, chosen, limits, weight, features)
    labelled.warnings.extend(target_warnings(labelled.table, chosen, dataset.columns))
    return replace(labelled, table=labelled.table.with_zero_one_marked())


def target_rows(
    dataset: TypedFrame,
    chosen: Column,
    limits: Limits | None = None,
    weight: str | None = None,
    features: tuple[Feature, ...] = (),
) -> LabelledRows:
    """The rows that have a value of this target. Only the `features` that are given are read."""
    weight = weight and _spelled(weight, dataset.frame.columns)
    target, y = _read_classes(dataset, chosen, limits)
    return _label_rows(dataset, features, target, y, [], weight)


def labelled_like(
    dataset: TypedFrame, features: Sequence[Feature], target: Target, weight: str | None = None
) -> LabelledRows:
    """Test data, read by a tree's features and target."""
    target, y, warnings = _read_known_classes(dataset, target)
    if weight is not None and weight not in dataset.frame.columns:
        warnings.append(f"There is no weight column {shown(weight)}, so every row weighs 1.")
        weight = None
    return _label_rows(dataset, tuple(features), target, y, warnings, weight)


def feature_cells(dataset: TypedFrame, features: Sequence[Feature]) -> Floats:
    """float64 (features, rows): every row, by the features' types and not the dataset's own."""
    cells = np.empty((len(features), dataset.rows))
    for index, feature in enumerate(features):
        cells[index] = column_cells(_column(dataset, feature), feature)
    return cells


def _column(dataset: TypedFrame, feature: Feature) -> pl.Series:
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


def _label_rows(
    dataset: TypedFrame,
    features: tuple[Feature, ...],
    target: Target,
    y: Floats,
    warnings: list[str],
    weight: str | None,
) -> LabelledRows:
    rows, name = np.flatnonzero(~np.isnan(y)), shown(target.name)
    if not len(rows):
        raise InputError("invalid_target", f"The target {name} has no value in any row.")
    if without := dataset.rows - len(rows):
        warnings.append(f"Left out {counted(without, 'row')} with no value for {name}.")
    weights, weightless = None, 0
    if weight is not None:
        weights = _weights(dataset, weight, rows)
        rows, weights = rows[weights > 0], weights[weights > 0]
        if weightless := dataset.rows - without - len(rows):
            warnings.append(f"Left out {counted(weightless, 'row')} whose {shown(weight)} is 0.")
    cells = feature_cells(dataset, features)
    if len(rows) < dataset.rows:
        cells = cells.take(rows, axis=1)
    table = Table(features, cells, target, y[rows].astype(np.int32), weights)
    return LabelledRows(table, rows, without, warnings, weightless)


def _weights(dataset: TypedFrame, name: str, rows: Ints) -> Floats:
    feature = Feature(name, "numeric")
    weights = column_cells(_column(dataset, feature), feature)[rows]
    bad = np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))
    if len(bad):
        value = weights[bad[0]]
        found = "missing" if np.isnan(value) else f"{value:g}"
        raise InputError(
            "invalid_weight",
            f"{row_number(rows[bad[0]])}, column {shown(name)}: the weight is {found}. "
            f"A weight is a number from 0 to {MAX_WEIGHT:g}.",
        )
    if not weights.any():
        raise InputError("invalid_weight", f"The weight {shown(name)} is 0 in every row.")
    return weights


# Reading a target of classes. Each row's `y` is the index of its class, or NaN if it has none.


def _read_classes(
    dataset: TypedFrame, chosen: Column, limits: Limits | None
) -> tuple[Classes, Floats]:
    column = unnamed(dataset.frame.get_column(chosen.name))
    classes = chosen.values or in_order(set(as_text(column.drop_nulls().unique())))
    if limits:
        limits.check("classes", len(classes), f"The target {shown(chosen.name)}")
    y = column_cells(column, Feature(chosen.name, "categorical", classes))
    return Classes(chosen.name, classes), y


def _read_known_classes(dataset: TypedFrame, known: Target) -> tuple[Classes, Floats, list[str]]:
    """A tree's classes with any new ones after them, each row's, and warnings."""
    assert isinstance(known, Classes)
    feature = Feature(known.name, "categorical", known.classes)
    column = _column(dataset, feature)
    y = column_cells(column, feature)
    new = in_order(set(as_text(column.filter(pl.Series(y == UNSEEN)).unique())))
    classes = (*known.classes, *new)
    if new:
        y = column_cells(column, replace(feature, values=classes))
    return Classes(known.name, classes), y, _new_classes_warnings(new)


def with_own_classes(training: Table, test: Table) -> tuple[Table, Table, list[str]]:
    """Two parts of a table, with the classes that only `test` has taken from `training`."""
    names = classes_of(training).classes
    every = np.arange(len(names))
    is_new = np.isin(every, test.y) & ~np.isin(every, training.y)
    order, known = np.argsort(is_new, kind="stable"), int((~is_new).sum())
    classes, labels = tuple(names[at] for at in order), order.argsort().astype(np.int32)
    return (
        with_target(replace(training, y=labels[training.y]), classes=classes[:known]),
        with_target(replace(test, y=labels[test.y]), classes=classes),
        _new_classes_warnings(classes[known:]),
    )


def _new_classes_warnings(new: Sequence[str]) -> list[str]:
    if not new:
        return []
    return [
        f"The training data lacks {len(new):,} of the test data's classes, such as "
        f"{shown(new[0])}. Their rows count as errors."
    ]
