"""Setting a part of a dataset's rows aside, to test a tree that learns from the rest."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graftwood.errors import InputError
from graftwood.ingest.labelled import LabelledRows, column_named, with_own_classes
from graftwood.ingest.typed import Column, TypedFrame
from graftwood.ingest.types.convert import column_cells, plain_numbers, unnamed
from graftwood.trees.options.request import Holdout
from graftwood.trees.reading.dates import DateRule
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.numbers import NumberRule
from graftwood.trees.table import UNSEEN, Feature, Flags, Floats, Groups, Ints, Table
from graftwood.trees.wording import counted, shown


def parse_holdout(given: Holdout, columns: Sequence[Column], target: str) -> Holdout:
    """Check a `holdout` against the columns. Its `from` becomes a number or an ISO date."""
    if "column" not in given:
        return given
    column = column_named("holdout.column", given["column"], columns)
    subject = f"`holdout.column`: {shown(column.name)}"
    if column.name == target:
        raise InputError("invalid_option", f"{subject} is the target.")
    if column.type not in ("numeric", "date", "ignored"):
        raise InputError("invalid_option", f"{subject} is {column.type}, not a date or a number.")
    if "last" in given:
        return {"column": column.name, "last": given["last"]}
    return {"column": column.name, "from": _parse_start(given["from"], column)}


def _parse_start(given: float | str, column: Column) -> float | str:
    if column.type != "date" and math.isfinite(number := _read(NumberRule(), given)):
        return number
    is_date = column.type != "numeric" and isinstance(given, str)
    if is_date and math.isfinite(moment := _read(DateRule(column.reading), given)):
        return format_date(moment)
    date = "a date such as 2024-03-31"
    wanted = {"numeric": "a number", "date": date}.get(column.type, f"a number or {date}")
    detail = f"`holdout.from` must be {wanted}, for {shown(column.name)}, not {given!r:.100}."
    raise InputError("invalid_option", detail)


def _read(rule: NumberRule | DateRule, given: object) -> float:
    try:
        return rule(given)
    except (ValueError, OverflowError):
        return math.nan


def hold_out(
    data: TypedFrame, whole: LabelledRows, holdout: Holdout, seed: int
) -> tuple[LabelledRows, LabelledRows]:
    """The cases to learn from and those to test with, as if they had come in two files."""
    held, warnings = _choose(data, whole, holdout, seed)
    if held.all() or not held.any():
        left = "learn from" if held.all() else "test with"
        detail = f"`holdout` leaves none of the {counted(len(held), 'row')} to {left}."
        raise InputError("invalid_option", detail + _range_hint(data, whole, holdout))
    kept, aside = np.flatnonzero(~held), np.flatnonzero(held)
    training, test = _with_own_values(whole.table.take(kept), whole.table.take(aside))
    training, test, test_warnings = with_own_classes(training, test)
    return (
        replace(
            whole,
            table=training,
            rows=whole.rows[kept],
            warnings=[*whole.warnings, *warnings],
            rows_set_aside=len(aside),
        ),
        replace(
            whole,
            table=test,
            rows=whole.rows[aside],
            warnings=test_warnings,
            rows_set_aside=len(kept),
        ),
    )


def _choose(
    data: TypedFrame, whole: LabelledRows, holdout: Holdout, seed: int
) -> tuple[Flags, list[str]]:
    """Which cases are held out, and warnings."""
    cases, table = len(whole.rows), whole.table
    if "fraction" in holdout and table.group_ids is not None:
        return _groups_at_random(table.groups(), holdout["fraction"], seed), []
    if "fraction" in holdout:
        return _at_random(table.target.strata(table.y), holdout["fraction"], seed), []
    if "column" not in holdout:
        return np.arange(cases) >= cases - round(cases * holdout["last"]), []
    cells = _cells(data, holdout)[whole.rows]
    start = holdout["from"] if "from" in holdout else _start_of_latest(cells, holdout["last"])
    held = cells >= (DateRule()(start) if isinstance(start, str) else start)
    if missing := int(np.isnan(cells).sum()):
        rows = f"{counted(missing, 'row')} with no value for {shown(holdout['column'])}"
        return held, [f"`holdout`: kept {rows} among the training rows."]
    return held, []


def _start_of_latest(cells: Floats, share: float) -> float:
    """The value from which on the cells are nearest to that share. Equal ones stay together."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if len(values) < 2:
        return math.inf
    shares = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return float(values[1 + np.abs(shares - share).argmin()])


def _is_by_date(data: TypedFrame, holdout: Holdout) -> bool:
    if "from" in holdout:
        return isinstance(holdout["from"], str)
    column = column_named("holdout.column", holdout["column"], data.columns)
    if column.type != "ignored":
        return column.type == "date"
    return not plain_numbers(unnamed(data.frame.get_column(column.name))).count()


def _cells(data: TypedFrame, holdout: Holdout) -> Floats:
    name = holdout["column"]
    feature = Feature(name, "date" if _is_by_date(data, holdout) else "numeric")
    try:
        return column_cells(data.frame.get_column(name), feature)
    except InputError as error:
        raise InputError(error.code, f"`holdout.column`: {error.detail}") from error


def _range_hint(data: TypedFrame, whole: LabelledRows, holdout: Holdout) -> str:
    if "column" not in holdout:
        return ""
    cells, name = _cells(data, holdout)[whole.rows], shown(holdout["column"])
    if np.isnan(cells).all():
        return f" {name} has no values."
    ends = float(np.nanmin(cells)), float(np.nanmax(cells))
    low, high = (format_date(x) if _is_by_date(data, holdout) else f"{x:.15g}" for x in ends)
    return f" {name} runs from {low} to {high}."


def _at_random(strata: Ints, fraction: float, seed: int) -> Flags:
    """Pick that share of each stratum at random, always leaving it a case to learn from."""
    counts = np.bincount(strata)
    room = np.maximum(counts - 1, 0)
    quotas = np.minimum(np.floor(counts * fraction).astype(np.int64), room)
    by_remainder = np.argsort(quotas - counts * fraction, kind="stable")
    short = max(round(len(strata) * fraction) - int(quotas.sum()), 0)
    quotas[by_remainder[(quotas < room)[by_remainder]][:short]] += 1
    order = np.lexsort((_random_keys(len(strata), seed), strata))
    place = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[order]]
    held = np.zeros(len(strata), np.bool_)
    held[order] = place < quotas[strata[order]]
    return held


def _groups_at_random(groups: Groups, fraction: float, seed: int) -> Flags:
    """Pick whole groups at random, for about that share of each stratum. Each keeps a group."""
    order = np.lexsort((_random_keys(len(groups.sizes), seed), groups.strata))
    sizes, strata = groups.sizes[order], groups.strata[order]
    totals = np.bincount(strata, sizes)
    ends = np.cumsum(sizes) - (np.cumsum(totals) - totals)[strata]
    # Where in its stratum each group's middle lies. The last group is never picked.
    places = np.where(ends < totals[strata], (ends - sizes / 2) / totals[strata], np.inf)
    held = np.empty(len(order), np.bool_)
    held[order] = np.isfinite(places) & (places <= max(fraction, places.min()))
    return held[groups.of_case]


def _random_keys(cases: int, seed: int) -> Ints:
    # A stored version is split again whenever its rows are needed. NumPy keeps a bit
    # generator's raw stream stable across releases, but not its shuffles.
    return np.asarray(np.random.PCG64(seed).random_raw(cases)).view(np.int64)


def _with_own_values(training: Table, test: Table) -> tuple[Table, Table]:
    """Remove from `training` the categories' values that only `test` has. Recodes in place."""
    features = list(training.features)
    for at, feature in enumerate(features):
        if feature.type != "categorical":
            continue
        known = ~_only_in(test.cells[at], training.cells[at], len(feature.values))
        codes = np.where(known, np.cumsum(known) - 1, UNSEEN)
        for cells in (training.cells[at], test.cells[at]):
            present = ~np.isnan(cells)
            cells[present] = codes[cells[present].astype(np.int64)]
        values = tuple(value for value, stays in zip(feature.values, known, strict=True) if stays)
        features[at] = replace(feature, values=values)
    training = replace(training, features=tuple(features)).with_zero_one_marked()
    return training, replace(test, features=training.features)


def _only_in(codes: Floats, others: Floats, size: int) -> Flags:
    every = np.arange(size)
    return np.isin(every, codes) & ~np.isin(every, others)
