"""Turning logged rows and their outcomes into a table to train on, typed as the versions were."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import ConflictError
from graftwood.ingest.names import folded, match_names
from graftwood.ingest.options import ColumnType, ReadOptions
from graftwood.ingest.requests.batches import list_cells
from graftwood.ingest.typed import TypedFrame
from graftwood.ingest.types.convert import DATE, unnamed
from graftwood.ingest.types.rules import ORDERED_RULES
from graftwood.log.live.grading import grader_for
from graftwood.log.store.entries import Cell, Entry
from graftwood.log.store.span import Span
from graftwood.registry import versions
from graftwood.registry.models import get_model
from graftwood.trees.monitor import Monitor
from graftwood.trees.reading.categories import format_number, likeness
from graftwood.trees.reading.record import PLAIN
from graftwood.trees.reading.times import format_duration, format_time
from graftwood.trees.table import Feature
from graftwood.trees.targets.target import Target
from graftwood.trees.wording import counted, shown

MOST_NAMED = 10


@dataclass(frozen=True, eq=False)
class LogTable:
    """A training table made from a log.

    The columns are the id, time, version and answer, then the features, and last the `outcomes`:
    any exposure, and the target.
    """

    frame: pl.DataFrame
    features: list[Feature]
    outcomes: list[Feature]
    warnings: list[str]

    @property
    def options(self) -> ReadOptions:
        """How to read it, so that no type is guessed and only the features are learned from."""
        types: dict[str, ColumnType] = dict.fromkeys(self.frame.columns, "ignored")
        known = [*self.features, *self.outcomes]
        types |= {feature.name: feature.type for feature in known}
        kept_apart = any(len(set(map(likeness, f.values))) < len(f.values) for f in known)
        return ReadOptions(types=types, keep_spellings=kept_apart)

    def like_versions(self, data: TypedFrame) -> TypedFrame:
        """Give the typed table the reading rules and category order of the model's versions.

        Logged cells are normalised, but a version trained on them must still read what callers
        send.
        """
        known = {feature.name: feature for feature in (*self.features, *self.outcomes)}
        columns, typed = [], []
        for column, cells in zip(data.columns, data.frame.get_columns(), strict=True):
            like = known.get(column.name, Feature(column.name, "categorical"))
            values = column.values
            if set(values) <= set(like.values):
                values = tuple(filter(set(values).__contains__, like.values))
            columns.append(replace(column, values=values, reading=like.reading))
            if values != column.values:
                typed.append(
                    unnamed(cells).cast(pl.String).cast(pl.Enum(values)).alias(column.name)
                )
            else:
                typed.append(cells)
        warnings = (*self.warnings, *data.warnings)
        return TypedFrame(pl.DataFrame(typed), tuple(columns), warnings, data.reading)


def log_table(backend: Backend, span: Span, monitor: Monitor) -> LogTable:
    """Build the table, oldest entry first. The span must be limited to entries with an outcome."""
    with backend.database.transaction() as session:
        logged = span.rows_by_version(session)
        target, features = _signature(session, span.model, logged)
        id_column = get_model(session, span.model).log_id_column or "id"
    builder, expected = _TableBuilder(target, features), sum(logged.values())
    for batch in span.batches(backend.database):
        monitor.report(builder.rows / expected)
        backend.settings.limits.check("rows", builder.rows + len(batch), "The log")
        builder.add(batch)
    return builder.table(id_column.strip())


def _signature(
    session: Session, model: str, answered: Iterable[int]
) -> tuple[Target, list[Feature]]:
    """The target and features of these versions. Where they disagree, the newest one wins."""
    stored = {version.number: version for version in versions.every_version(session, model)}
    numbers = sorted(answered, reverse=True)
    if not set(numbers) <= stored.keys():  # others may know a deleted version's features
        numbers += sorted(stored.keys() - numbers, reverse=True)
    target, features = None, list[Feature]()
    for number in filter(stored.__contains__, numbers):
        tree = versions.read_tree(session, stored[number].id)
        target = target or tree.target
        taken = [*target.columns, *(feature.name for feature in features)]
        known = match_names(taken, (feature.name for feature in tree.features))
        features += [feature for feature in tree.features if feature.name not in known]
    if target is None or not features:
        detail = f"No version of {model!r} is left to give the logged features their types."
        raise ConflictError("no_version", detail)
    # A version keeps these once, for all its features.
    missing, separator = features[0].reading.missing, features[0].reading.separator
    return target, [
        replace(each, reading=each.reading._replace(missing=missing, separator=separator))
        for each in features
    ]


class _TableBuilder:
    """Turns batches of entries into columns, and counts what does not fit."""

    def __init__(self, target: Target, features: list[Feature]) -> None:
        self.rows, self._features, self._grader = 0, features, grader_for(target.task)
        self._outcomes = list(self._grader.columns(target).values())  # in the order of the keys
        self._lost_exposures = 0
        self._parts: list[pl.DataFrame] = []
        self._spellings: dict[int, dict[str, str]] = {}  # by version: its name for each feature
        self._rows_of: Counter[int] = Counter()  # by version
        self._misfits: Counter[str] = Counter()
        self._untyped: dict[str, None] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        self.rows += len(entries)
        self._rows_of.update(entry.version for entry in entries)
        for entry in entries:
            if entry.version not in self._spellings:
                own = match_names(entry.row, (feature.name for feature in self._features))
                self._spellings[entry.version] = own
                self._untyped |= dict.fromkeys(sorted(entry.row.keys() - own.values()))
        times = [int(entry.time.timestamp() * 1000) for entry in entries]
        outcomes = [self._grader.cells(entry.outcome or "") for entry in entries]
        kept = len(self._outcomes)
        self._lost_exposures += sum(cell != 1 for cells in outcomes for cell in cells[kept:])
        columns = [
            pl.Series([entry.id for entry in entries], dtype=pl.String),
            pl.Series(times, dtype=pl.Int64).cast(DATE),
            pl.Series([entry.version for entry in entries], dtype=pl.Int64),
            self._column(self._outcomes[0], [entry.predicted for entry in entries]),
            *(self._column(feature, self._cells(feature, entries)) for feature in self._features),
            *(
                self._column(self._outcomes[at], [cells[at] for cells in outcomes])
                for at in reversed(range(kept))
            ),
        ]
        # Named by place until the end, since Polars takes some names for patterns.
        self._parts.append(pl.DataFrame({str(at): each for at, each in enumerate(columns)}))

    def _cells(self, feature: Feature, entries: Sequence[Entry]) -> list[Cell]:
        names = {version: own.get(feature.name) for version, own in self._spellings.items()}
        return [
            None if (name := names[entry.version]) is None else entry.row[name] for entry in entries
        ]

    def _column(self, feature: Feature, values: list[Cell]) -> pl.Series:
        if feature.type == "categorical":
            return pl.Series(list(map(_category, values)), dtype=pl.String)
        cells = list_cells(values, ORDERED_RULES[feature.type](PLAIN))
        self._misfits[feature.name] += int(np.isinf(cells).sum())
        column = pl.Series(np.where(np.isinf(cells), np.nan, cells), nan_to_null=True)
        if feature.type == "numeric":
            return column
        if feature.type == "date":
            return column.cast(pl.Int64).cast(DATE)
        spell = format_time if feature.type == "time" else format_duration
        return pl.Series(
            [None if cell is None else spell(cell) for cell in column], dtype=pl.String
        )

    def table(self, id_column: str) -> LogTable:
        outcomes = self._outcomes[::-1]
        absent = {feature.name: self._rows_without(feature.name) for feature in self._features}
        features = [feature for feature in self._features if absent[feature.name] < self.rows]
        names = [each.name for each in (*self._features, *outcomes)]
        for name in reversed((id_column, "time", "version", "answer")):
            names.insert(0, _unused(name, names))
        columns = zip(names, pl.concat(self._parts).get_columns(), strict=True)
        kept = [cells.alias(name) for name, cells in columns if absent.get(name, 0) < self.rows]
        warnings = [
            f"Column {shown(name)}: missing in {counted(rows, 'row')} of versions that lack it."
            for name, rows in absent.items()
            if 0 < rows < self.rows
        ]
        warnings += [
            f"Column {shown(name)}: {counted(cells, 'cell')} of another type read as missing."
            for name, cells in (+self._misfits).items()
        ]
        warnings += [
            f"Left out the logged feature {shown(name)}, since no stored version gives its type."
            for name in self._untyped
            if folded(name) not in {folded(each.name) for each in outcomes}
        ]
        if self._lost_exposures:
            lost = counted(self._lost_exposures, "outcome")
            warnings.append(f"Left out the exposure of {lost}, since the model has no such column.")
        if more := len(warnings[MOST_NAMED:]):
            warnings[MOST_NAMED:] = [f"Not shown: {counted(more, 'more warning')} like these."]
        return LogTable(pl.DataFrame(kept), features, outcomes, warnings)

    def _rows_without(self, name: str) -> int:
        lacking = (version for version, own in self._spellings.items() if name not in own)
        return sum(self._rows_of[version] for version in lacking)


def _category(value: Cell) -> str | None:
    """A cell as a category. It is a number if the version that logged it had a numeric feature."""
    return value if value is None or isinstance(value, str) else format_number(float(value))


def _unused(name: str, names: Sequence[str]) -> str:
    taken = set(map(folded, names))
    while folded(name) in taken:
        name = f"log_{name}"
    return name
