"""Reading a dataset by a tree's features, to score, test, prune or refit with it.

The column types that were guessed at upload play no part.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.labelled import LabelledRows, feature_cells, labelled_like
from graftwood.ingest.names import match_names, suggestion
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.notation import Notation
from graftwood.ingest.requests.rows import UNREAD, features_to_read, negative_exposure
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import (
    DATE,
    Place,
    ambiguous_texts,
    as_text,
    by_rule,
    column_cells,
    numbers,
    shift,
    unnamed,
)
from graftwood.ingest.types.dates import usual_serials
from graftwood.ingest.types.rules import Rule, doubts, in_order, may_differ, rule_for
from graftwood.trees.predictor import exposure_feature
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.reading.record import PLAIN, SPACES, Reading
from graftwood.trees.table import UNSEEN, Feature, Floats, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown


def cells_to_predict(grid: Grid, options: ReadOptions, tree: Tree) -> tuple[Floats, list[str]]:
    """float64 (features, rows), and warnings. A feature that no node tests is left missing."""
    data = read_by_model(grid, options, _tested(tree))
    return _tested_cells(grid, data, tree), list(data.warnings)


def batch_to_predict(grid: Grid, options: ReadOptions, tree: Tree) -> Batch:
    """As `cells_to_predict`, but with the file's untested features too, which a log keeps."""
    data = read_whole_rows(grid, options, tree.features, _tested(tree))
    cells, columns = _tested_cells(grid, data, tree), data.frame.to_dict()
    untested = columns.keys() - {feature.name for feature in tree.tested_features}
    given = {column.name: column for column in grid.columns}
    sent = {name: given[own] for name, own in match_names(given, columns).items()}
    for index, feature in enumerate(tree.features):
        if feature.name in untested:
            cells[index] = column_cells(columns[feature.name], feature)
            if feature.type != "categorical":
                was_sent = sent[feature.name].is_not_null().to_numpy()
                cells[index, np.isnan(cells[index]) & was_sent] = UNREAD
    texts = cache(lambda name: as_text(unnamed(sent[name])))
    return Batch(cells, {}, list(data.warnings), lambda name, row: texts(name)[row])


def exposures_in(
    grid: Grid, options: ReadOptions, name: str | None, features: Sequence[Feature]
) -> Floats | None:
    """Each row's exposure, NaN if it is missing. None unless the file has the column `name`."""
    if name is None or not match_names((column.name for column in grid.columns), [name]):
        return None
    feature = exposure_feature(name, features)
    exposures: Floats = feature_cells(read_by_model(grid, options, [feature]), [feature])[0]
    if len(rows := np.flatnonzero(exposures < 0)):
        raise negative_exposure(grid.place(int(rows[0])), name, float(exposures[rows[0]]))
    return exposures


def _tested(tree: Tree) -> list[Feature]:
    features = features_to_read(tree)
    return [features[index] for index in np.unique(tree.feature[~tree.is_leaf])]


def _tested_cells(grid: Grid, data: TypedFrame, tree: Tree) -> Floats:
    cells = np.full((len(tree.features), len(grid.columns[0])), np.nan)
    if tested := tree.tested_features:
        cells[np.unique(tree.feature[~tree.is_leaf])] = feature_cells(data, tested)
    return cells


def _lenient(feature: Feature) -> Feature:
    return replace(feature, reading=feature.reading._replace(unreadable="missing"))


def read_whole_rows(
    grid: Grid, options: ReadOptions, features: Sequence[Feature], tested: Sequence[Feature]
) -> TypedFrame:
    """Like `read_by_model` for the `tested` features, plus any others that the file has.

    The others affect no prediction, so an unreadable cell of theirs is missing and not an error.
    """
    data = read_by_model(grid, options, tested)
    present = match_names((each.name for each in grid.columns), (each.name for each in features))
    lenient = [_lenient(each) for each in features if each.name in present]
    # With the tested ones, which help to show how the file writes its numbers and dates.
    whole = read_by_model(grid, options, lenient)
    frame = pl.DataFrame(list((whole.frame.to_dict() | data.frame.to_dict()).values()))
    return TypedFrame(frame, whole.columns, data.warnings, options)


def labelled_by_model(
    grid: Grid, options: ReadOptions, like: Table | Tree, weight: str | None
) -> LabelledRows:
    """Cases to test or prune with, in the features and the target of `like`."""
    reading = like.features[0].reading if like.features else PLAIN
    reading = Reading(reading.missing, reading.separator)
    features = list(like.features)
    if isinstance(like, Tree):
        tested = {feature.name: feature for feature in _tested(like)}
        features = [tested.get(each.name) or _lenient(each) for each in features]
    wanted = features + [Feature(*each, reading=reading) for each in like.target.columns.items()]
    if weight is not None and match_names((column.name for column in grid.columns), [weight]):
        wanted.append(Feature(weight, "numeric", reading=reading))
    data = read_by_model(grid, options, wanted)
    labelled = labelled_like(data, like.features, like.target, weight)
    labelled.warnings.extend(data.warnings)
    return labelled


def read_by_model(grid: Grid, options: ReadOptions, features: Sequence[Feature]) -> TypedFrame:
    """These features' columns alone, under their names. A category stays as the file spells it."""
    grid.require_every_row()
    given = {column.name: column for column in grid.columns}
    matches = match_names(given, (feature.name for feature in features))
    for feature in features:
        if feature.name not in matches:
            hint = suggestion(feature.name, given)
            detail = f"The dataset has no column {shown(feature.name)}.{hint}"
            raise InputError("unknown_column", detail)
    by_name = {matches[each.name]: _with_tokens(each, options) for each in features}
    notation, columns, warnings = Notation(grid, options, by_name), [], []
    for name, feature in by_name.items():
        cells = unnamed(given[name])
        if feature.type == "categorical":
            cells = _without_tokens(cells, feature.reading)
        else:
            rule = notation.rule(name) if cells.dtype == pl.String else rule_for(feature)
            is_percent = feature.type == "numeric" and name in grid.percents
            if cells.dtype == pl.String and not is_percent and may_differ(feature, rule):
                warnings += doubts(feature, rule, ambiguous_texts(cells))
            if cells.dtype == pl.String and feature.type == "date":
                cells = usual_serials(cells, grid.day_offset)
            cells = _ordered(cells, rule, Place(feature.name, grid.place))
            if (
                is_percent
                and feature.reading.unit == "%"
                and "fractions" not in feature.reading.styles
            ):
                cells = shift(cells, 2)
        columns.append(cells.alias(feature.name))
    described = tuple(Column(feature.name, feature.type) for feature in features)
    return TypedFrame(pl.DataFrame(columns), described, tuple(warnings), options)


def _with_tokens(feature: Feature, options: ReadOptions) -> Feature:
    """The feature, with this file's missing tokens added to the training file's."""
    tokens = (*feature.reading.missing, *options.tokens)
    return replace(feature, reading=feature.reading._replace(missing=tokens))


def _ordered(cells: pl.Series, rule: Rule, place: Place) -> pl.Series:
    if isinstance(rule, NumberRule):
        return numbers(cells if cells.dtype == pl.Float64 else as_text(cells), place, rule)
    if not isinstance(rule, DateRule):
        return by_rule(as_text(cells), rule, place)
    if cells.dtype == DATE:
        return cells
    return by_rule(as_text(cells), rule, place).cast(pl.Int64).cast(DATE)


def _without_tokens(cells: pl.Series, reading: Reading) -> pl.Series:
    if not reading.missing or cells.dtype not in (pl.String, pl.Float64):
        return cells
    if cells.dtype == pl.String:
        missing = cells.str.strip_chars(SPACES).is_in(reading.missing)
    else:
        missing = cells.is_in(NumberRule(reading).missing_numbers)
    return cells.set(missing.fill_null(False), None)


def cases_to_refit(
    grid: Grid, options: ReadOptions, tree: Tree, weight: str | None
) -> LabelledRows:
    """Cases on which to recount an existing tree, in that tree's features.

    A feature's new categories are added after its own, so that edits can use them. A new class is
    refused, since it would change what the model may answer.
    """
    grid = replace(grid, unplaced=None)  # As in training, the dataset's warning is enough.
    labelled = labelled_by_model(grid, options, tree, weight)
    known, found = (each.target.outputs[0].labels for each in (tree, labelled.table))
    if new := found[len(known) :]:
        raise InputError(
            "unknown_class",
            f"{shown(tree.target.name)} has the class {shown(new[0])}, which the tree lacks and no "
            "edit can add. Correct or remove those rows, or train a new tree.",
        )
    features = list(tree.features)
    for index, (feature, cells) in enumerate(zip(tree.features, labelled.table.cells, strict=True)):
        if feature.type == "categorical" and len(unseen := np.flatnonzero(cells == UNSEEN)):
            column = unnamed(read_by_model(grid, options, [feature]).frame.to_series())
            values = in_order(set(as_text(column.gather(labelled.rows[unseen]).unique())))
            features[index] = replace(feature, values=(*feature.values, *values))
    if tuple(features) != tree.features:
        labelled = labelled_by_model(grid, options, replace(tree, features=tuple(features)), weight)
    return replace(labelled, table=labelled.table.with_zero_one_marked())
