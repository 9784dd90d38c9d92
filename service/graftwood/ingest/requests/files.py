"""Reading a file by a model's column types, for testing or scoring. Nothing is guessed afresh."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.labelled import LabelledRows, feature_cells, labelled_table
from graftwood.ingest.limits import Limits
from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.columns import type_columns
from graftwood.ingest.types.convert import unnamed
from graftwood.ingest.types.rules import SPACES, to_number
from graftwood.ingest.wording import shown, suggestion
from graftwood.trees.table import Feature, Floats, Table
from graftwood.trees.tree import Tree


def read_by_model(
    grid: Grid,
    options: ReadOptions,
    features: Sequence[Feature],
    target: str | None = None,
    weight: str | None = None,
    training: ReadOptions | None = None,
) -> TypedFrame:
    """The model's columns alone, under its names. A category is left as the file spells it.

    `training` is how the model's own data was read: its missing tokens hold here too.
    """
    kinds: dict[str, ColumnType] = {feature.name: feature.type for feature in features}
    kinds |= {target: "categorical"} if target is not None else {}
    kinds |= {weight: "numeric"} if weight is not None else {}
    given = {column.name: column for column in grid.columns}
    matches = match_names(given, kinds)
    for name in kinds:
        if name not in matches and name != weight:
            detail = f"The dataset has no column {shown(name)}.{suggestion(name, given)}"
            raise InputError("unknown_column", detail)

    tokens = [*options.missing, *(training.missing if training else ())]
    cells = {name: _without(tokens, given[own]).alias(name) for name, own in matches.items()}
    if ordered := {name: kinds[name] for name in cells if kinds[name] != "categorical"}:
        order = options.date_order or (training.date_order if training else None)
        part = replace(grid, columns=[cells[name] for name in ordered], declarations=None)
        typed = type_columns(part, replace(options, types=ordered, date_order=order), Limits())
        cells |= {column.name: column for column in typed.frame.get_columns()}
    columns = tuple(Column(name, kinds[name]) for name in cells)
    return TypedFrame(pl.DataFrame(list(cells.values())), columns, reading=options)


def labelled_by_model(
    grid: Grid,
    options: ReadOptions,
    like: Table | Tree,
    weight: str | None,
    training: ReadOptions | None,
) -> LabelledRows:
    """Cases to test or prune with, in the features and classes of `like`."""
    data = read_by_model(grid, options, like.features, like.target, weight, training)
    return labelled_table(data, like.features, like.target, like.classes, weight)


def cells_to_predict(
    grid: Grid, options: ReadOptions, features: Sequence[Feature], training: ReadOptions | None
) -> Floats:
    """float64 (features, rows)."""
    return feature_cells(read_by_model(grid, options, features, training=training), features)


def _without(tokens: list[str], column: pl.Series) -> pl.Series:
    column = unnamed(column)
    if not tokens or column.dtype not in (pl.String, pl.Float64):
        return column
    if column.dtype == pl.String:
        missing = column.str.strip_chars(SPACES).is_in(tokens)
    else:
        numbers = []
        for token in tokens:
            with suppress(ValueError):
                numbers.append(to_number(token))
        missing = column.is_in(numbers)
    return column.set(missing.fill_null(False), None)
