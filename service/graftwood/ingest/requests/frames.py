"""pandas and Polars frames and NumPy arrays as cells. A column's own type says what it is."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.convert import widened
from graftwood.ingest.types.rules import bad_cell, in_order, rule_for
from graftwood.ingest.wording import shown
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.table import Feature, FeatureType, Floats


class FrameColumn(NamedTuple):
    """`cells` is float64, or for a category a list with None where a value is missing."""

    type: FeatureType
    cells: Any
    declared: Sequence[Any] = ()


def frame_columns(frame: Any) -> list[FrameColumn]:
    if isinstance(frame, pl.DataFrame):
        return [_from_polars(column) for column in frame.iter_columns()]
    if isinstance(frame, np.ndarray):
        return [_from_array(column) for column in frame.T]
    return [_from_pandas(column) for _, column in frame.items()]


def frame_features(columns: Sequence[FrameColumn], names: Sequence[str]) -> tuple[Feature, ...]:
    features = []
    for name, column in zip(names, columns, strict=True):
        values = tuple(dict.fromkeys(map(spell, column.declared)))
        if column.type == "categorical" and not values:
            found = {spell(cell) for cell in set(column.cells) - {None}}
            values = in_order(text for text in found if text.strip(SPACES) not in MISSING_TEXT)
        features.append(Feature(name, column.type, values))
    return tuple(features)


def frame_cells(columns: Sequence[FrameColumn], features: Sequence[Feature]) -> Floats:
    """float64 (features, rows), by the features' types and not the frame's own."""
    cells = np.empty((len(features), len(columns[0].cells)))
    for row, column, feature in zip(cells, columns, features, strict=True):
        if column.type == "categorical":
            row[:] = _by_rule(column.cells, feature)
        elif feature.type == "categorical" and column.type == "numeric":
            row[:] = _by_rule(column.cells.tolist(), feature)
        elif column.type == feature.type or np.isnan(column.cells).all():
            row[:] = column.cells
        else:
            detail = f"Column {shown(feature.name)} is {column.type}, but was {feature.type}."
            raise InputError("invalid_cell", detail)
        for index in np.flatnonzero(np.isinf(row))[:1].tolist():
            raise bad_cell(f"Row {index + 1}", feature.name, "inf", "is not a finite number")
    return cells


def spell(value: Any) -> str:
    """A class or a category as text, as a file would have it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return (
        format_number(float(str(value))) if isinstance(value, float | np.floating) else str(value)
    )


def _by_rule(values: list[Any], feature: Feature) -> list[float]:
    rule, known = rule_for(feature), {}
    for value in dict.fromkeys(values):
        try:
            known[value] = rule(None if value is None or value != value else spell(value))
        except ValueError as reason:
            raise bad_cell(f"Row {values.index(value) + 1}", feature.name, value, reason) from None
    return [known[value] for value in values]


def _from_polars(column: pl.Series) -> FrameColumn:
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return FrameColumn("numeric", widened(column).to_numpy())
    if column.dtype in (pl.Date, pl.Datetime):
        return FrameColumn("date", column.dt.epoch("ms").cast(pl.Float64).to_numpy())
    if isinstance(column.dtype, pl.Enum):
        return FrameColumn("categorical", column.to_list(), column.dtype.categories.to_list())
    return _from_objects(column.to_list())


def _from_pandas(column: Any) -> FrameColumn:
    if column.dtype.kind in "iuf":
        own = np.dtype(f"f{column.dtype.itemsize}") if column.dtype.kind == "f" else np.float64
        return _from_array(column.to_numpy(own, na_value=np.nan))
    if column.dtype.kind == "M":
        return _from_array(column.to_numpy("datetime64[ms]"))
    cells = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.name == "category":
        return FrameColumn("categorical", cells, column.dtype.categories.tolist())
    return _from_objects(cells)


def _from_array(column: Any) -> FrameColumn:
    if column.dtype in (np.float16, np.float32):
        return _from_polars(pl.Series(column))
    if column.dtype.kind in "iuf":
        return FrameColumn("numeric", column.astype(np.float64))
    if column.dtype.kind == "M":
        milliseconds = column.astype("datetime64[ms]").astype(np.int64)
        return FrameColumn("date", np.where(np.isnat(column), np.nan, milliseconds))
    return _from_objects([None if cell != cell else cell for cell in column.tolist()])


def _number(cell: Any) -> Any:
    return float(str(cell)) if isinstance(cell, np.floating) else cell


def _from_objects(cells: list[Any]) -> FrameColumn:
    kinds = set(map(type, cells)) - {type(None)}
    if bool not in kinds and all(issubclass(kind, Real) for kind in kinds):
        return FrameColumn("numeric", np.array(list(map(_number, cells)), np.float64))
    for kind in kinds:
        if not issubclass(kind, str | Real | np.bool_):
            raise TypeError(f"Each cell of the argument must be a string or a number, not {kind}.")
    return FrameColumn("categorical", cells)
