"""Turning a dataset into the arrays that a tree is grown on or tested with.

This includes choosing the target and the features, and warning of a target that looks continuous or
that a feature gives away.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import GraftwoodError, InputError
from graftwood.ingest.names import suggestion
from graftwood.ingest.options import Limits
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import as_text, column_cells, row_number, unnamed
from graftwood.ingest.types.rules import in_order
from graftwood.trees.options.request import CLASSIFICATION
from graftwood.trees.reading.categories import likeness
from graftwood.trees.table import UNSEEN, Feature, Floats, Ints, Table
from graftwood.trees.targets.classes.target import Classes, with_target
from graftwood.trees.targets.numbers.target import Number, Rate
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
    has_classes = last.type == "categorical" and last.distinct >= 2
    is_amount = looks_continuous(last)
    if not likely:
        return last.name if has_classes or is_amount else None
    is_named = _TARGET_NAME.search(likely[0])
    if is_named and not _TARGET_NAME.search(last.name):
        return likely[0]
    if is_amount:  # unless the table begins with its classes
        return likely[0] if likely[0] == columns[0].name or last.missing else last.name
    return last.name if has_classes or last.name in likely else likely[0]


def looks_continuous(column: Column) -> bool:
    """Whether it is predicted as an amount, unless a request says otherwise."""
    return column.type == "numeric" and column.distinct > MANY_CLASSES


def target_advice(columns: Sequence[Column], unsuited: str) -> str:
    """A sentence that asks for another target, and suggests the likeliest."""
    likely = [shown(name) for name in likely_targets(columns) if name != unsuited][:3]
    return f"Name a `target`, such as {' or '.join(likely)}." if likely else "Name a `target`."


def target_warnings(table: Table, column: Column, columns: Sequence[Column]) -> list[str]:
    target, warnings = shown(table.target.name), []
    classes = len(table.target.outputs[0].labels)
    if column.type == "numeric" and (classes > MANY_CLASSES or classes > max(5, len(table) / 2)):
        warnings.append(
            f"The target {target} looks continuous: it has {classes:,} different numbers, and "
            'each is taken as a class. To predict the number, set `task` to "regression". '
            + target_advice(columns, column.name).replace("Name a", "Or name another")
        )
    y, stride = table.y if table.y.ndim == 1 else table.y[:, 0], len(table) // SAMPLE_ROWS + 1
    follows = _is_one_to_one if classes else _is_in_line
    for feature, cells in zip(table.features, table.cells, strict=True):
        # The sample clears nearly every feature cheaply; all the rows have the last word.
        if follows(cells[::stride], y[::stride]) and (
            _restates(cells, y) if classes else _is_in_line(cells, y)
        ):
            warnings.append(
                f"Column {shown(feature.name)} restates the target {target}, so a tree needs "
                "nothing else. If it is not known before the outcome, list it in `ignore`."
            )
    return warnings


def _is_in_line(cells: Floats, y: Floats) -> bool:
    """Whether the cells are the target in other units, as a price in thousands is."""
    known = ~np.isnan(cells)
    if known.sum() < max(FEWEST_ROWS, len(y) / 2):
        return False
    with np.errstate(all="ignore"):  # a constant has no correlation
        return bool(abs(np.corrcoef(cells[known], y[known])[0, 1]) > 0.9999)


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

LARGEST = 1e15  # of a weight or a target, so that sums of squares stay far from overflowing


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
    rows_without_exposure: int = 0
    events_without_exposure: float = 0.0

    @property
    def dataset_rows(self) -> int:
        left_out = self.rows_without_target + self.rows_without_weight + self.rows_set_aside
        return len(self.rows) + left_out + self.rows_without_exposure

    def figures(self) -> Any:
        """The counts of the rows that were left out, as keys of a version's `Metrics`."""
        figures: dict[str, float] = {
            "rows_without_target": self.rows_without_target,
            "rows_without_weight": self.rows_without_weight,
        }
        if isinstance(self.table.target, Rate):
            figures["rows_without_exposure"] = self.rows_without_exposure
            figures["events_without_exposure"] = self.events_without_exposure
        return figures


def choose_columns(
    columns: Sequence[Column],
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
    weight: str | None = None,
    task: str = CLASSIFICATION,
    exposure: str | None = None,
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
        _check_target(chosen, limits, task)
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
    exposure = exposure and _exposure_column(exposure, columns, target, weight)
    left_out = {target, weight, exposure, *ignore}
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


def _exposure_column(name: str, columns: Sequence[Column], target: str, weight: str | None) -> str:
    column = column_named("exposure", name, columns)
    subject = f"`exposure`: the column {shown(column.name)}"
    if column.name in (target, weight):
        role = "target" if column.name == target else "`weight`"
        raise InputError("invalid_exposure", f"{subject} is also the {role}.")
    if column.type != "numeric":
        raise InputError("invalid_exposure", f"{subject} is {column.type}, not numeric.")
    return column.name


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


def _check_target(column: Column, limits: Limits | None, task: str) -> None:
    subject = f"The target {shown(column.name)}"
    if not column.distinct:
        raise InputError("invalid_target", f"{subject} has no value in any row.")
    if task != CLASSIFICATION and column.type != "numeric":
        raise InputError(
            "invalid_target",
            f"{subject} has the type {column.type}, but the task {task} needs numbers. Choose "
            "another `target`, or read the file again with that column set to numeric in `types`.",
        )
    if column.type not in ("categorical", "numeric"):
        raise InputError(
            "invalid_target",
            f"{subject} has the type {column.type}. Choose another `target`, "
            "or read the file again with that column set to categorical in `types`.",
        )
    if limits and task == CLASSIFICATION:
        subject += ", which looks continuous," if column.type == "numeric" else ""
        limits.check("classes", len(column.values) or column.distinct, subject)


def training_table(
    dataset: TypedFrame,
    target: str | None = None,
    ignore: Sequence[str] = (),
    limits: Limits | None = None,
    weight: str | None = None,
    task: str = CLASSIFICATION,
    exposure: str | None = None,
) -> LabelledRows:
    """Cases to learn from, with the dataset's own features and target."""
    columns = dataset.columns
    chosen, features = choose_columns(columns, target, ignore, limits, weight, task, exposure)
    labelled = target_rows(dataset, chosen, limits, weight, task, exposure, features)
    labelled.warnings.extend(target_warnings(labelled.table, chosen, dataset.columns))
    return replace(labelled, table=labelled.table.with_zero_one_marked())


def target_rows(
    dataset: TypedFrame,
    chosen: Column,
    limits: Limits | None = None,
    weight: str | None = None,
    task: str = CLASSIFICATION,
    exposure: str | None = None,
    features: tuple[Feature, ...] = (),
) -> LabelledRows:
    """The rows that have a value of this target. Only the `features` that are given are read."""
    weight = weight and _spelled(weight, dataset.frame.columns)
    target: Target
    if task == CLASSIFICATION:
        target, y = _read_classes(dataset, chosen, limits)
    else:
        target = numeric_target(chosen.name, task, exposure)
        y = _read_numbers(dataset, target)
    return _label_rows(dataset, features, target, y, [], weight)


def labelled_like(
    dataset: TypedFrame, features: Sequence[Feature], target: Target, weight: str | None = None
) -> LabelledRows:
    """Test data, read by a tree's features and target."""
    if isinstance(target, Classes):
        target, y, warnings = _read_known_classes(dataset, target)
    else:
        y, warnings = _read_numbers(dataset, target), []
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
    main, name = y if y.ndim == 1 else y[:, 0], shown(target.name)
    rows = np.flatnonzero(~np.isnan(main))
    if not len(rows):
        raise InputError("invalid_target", f"The target {name} has no value in any row.")
    if without := dataset.rows - len(rows):
        warnings.append(f"Left out {counted(without, 'row')} with no value for {name}.")
    unexposed = rows[:0]
    if isinstance(target, Rate) and target.exposure:
        is_exposed, column = y[rows, 1] > 0, shown(target.exposure)
        if not is_exposed.any():
            raise InputError(
                "invalid_exposure", f"The exposure {column} is 0 or missing in every row."
            )
        rows, unexposed = rows[is_exposed], rows[~is_exposed]
        if len(unexposed):
            warning = f"Left out {counted(len(unexposed), 'row')} whose {column} is 0 or missing."
            if events := main[unexposed].sum():
                warning += f" The events in them ({name}) add up to {events:,.15g}."
            warnings.append(warning)
    weights, weightless = None, 0
    if weight is not None:
        weights = _weights(dataset, weight, rows)
        if weightless := int((weights == 0).sum()):
            warnings.append(f"Left out {counted(weightless, 'row')} whose {shown(weight)} is 0.")
        rows, weights = rows[weights > 0], weights[weights > 0]
    cells = feature_cells(dataset, features)
    if len(rows) < dataset.rows:
        cells = cells.take(rows, axis=1)
    y = y[rows].astype(np.int32) if isinstance(target, Classes) else y[rows]
    return LabelledRows(
        Table(features, cells, target, y, weights),
        rows,
        without,
        warnings,
        weightless,
        rows_without_exposure=len(unexposed),
        events_without_exposure=float(main[unexposed].sum()),
    )


def _weights(dataset: TypedFrame, name: str, rows: Ints) -> Floats:
    feature = Feature(name, "numeric")
    weights = column_cells(_column(dataset, feature), feature)[rows]
    bad = np.flatnonzero(~((weights >= 0) & (weights <= LARGEST)))
    if len(bad):
        value = weights[bad[0]]
        found = "missing" if np.isnan(value) else f"{value:g}"
        raise InputError(
            "invalid_weight",
            f"{row_number(rows[bad[0]])}, column {shown(name)}: the weight is {found}. "
            f"A weight is a number from 0 to {LARGEST:g}.",
        )
    if not weights.any():
        raise InputError("invalid_weight", f"The weight {shown(name)} is 0 in every row.")
    return weights


# Reading a numeric target. A missing cell is NaN.


def numeric_target(name: str, task: str, exposure: str | None) -> Target:
    return Rate(name, exposure) if task == Rate.task else Number(name)


def _read_numbers(dataset: TypedFrame, target: Target) -> Floats:
    """Each row's amount, or its events beside its exposure."""
    if not isinstance(target, Rate):
        return _numbers_from(dataset, target.name, -LARGEST, "invalid_target", "target")
    events = _numbers_from(dataset, target.name, 0, "invalid_target", "count")
    if target.exposure is None:
        return np.column_stack([events, np.ones(len(events))])
    exposure = _numbers_from(dataset, target.exposure, 0, "invalid_exposure", "exposure")
    return np.column_stack([events, exposure])


def _numbers_from(dataset: TypedFrame, name: str, least: float, code: str, noun: str) -> Floats:
    feature = Feature(name, "numeric")
    cells = column_cells(_column(dataset, feature), feature)
    for row in np.flatnonzero((cells < least) | (cells > LARGEST))[:1]:
        raise InputError(
            code,
            f"{row_number(row)}, column {shown(name)}: the {noun} is {cells[row]:g}. "
            f"It must be a number from {least:g} to {LARGEST:g}.",
        )
    return cells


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


def _read_known_classes(dataset: TypedFrame, known: Classes) -> tuple[Classes, Floats, list[str]]:
    """A tree's classes with any new ones after them, each row's, and warnings."""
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
    if not isinstance(training.target, Classes):
        return training, test, []
    names = training.target.classes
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
