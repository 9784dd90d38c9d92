"""Making log entries from predictions. Rows are written so that any version reads them alike."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import copysign, isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from graftwood.ingest.requests.batches import Batch
from graftwood.ingest.requests.rows import sent_in
from graftwood.ingest.types.rules import Rule, rule_for
from graftwood.log.store.entries import NewEntry
from graftwood.serving.results import PART_CELLS
from graftwood.trees.predictor import Prediction, Predictions
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.record import SPACES
from graftwood.trees.reading.times import HOUR, MINUTE, SECOND, format_duration, format_time
from graftwood.trees.table import UNSEEN, Feature, Floats

if TYPE_CHECKING:
    import polars as pl

CELL_CHARACTERS = 1000
"""The most that the log keeps of a cell."""

Sent = Callable[[str, int], Any]
"""Finds what was sent for a feature in a row."""

# Arrow can send a date or a duration that is past what the rules for text would take.
_FAR_DATE = re.compile(r"(?:-\d{3,9}|0000|\d{5,9})-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}", re.ASCII)
_LONG_DURATION = re.compile(r"(-?)(\d{10,14}):(\d\d):(\d\d)(?:\.(\d{3}))?", re.ASCII)


class RowWriter:
    """Writes rows, as one version parsed them, as JSON. Threads may share it."""

    def __init__(self, features: Sequence[Feature]) -> None:
        spellings = {"date": _write_date, "time": format_time, "duration": format_duration}
        self._names = [each.name for each in features]
        self._blank: dict[str, Any] = dict.fromkeys(self._names)
        self._rules = [rule_for(each) for each in features]
        self._categories = [
            (f.name, [*map(_cut, f.values)]) for f in features if f.type == "categorical"
        ]
        self._times = [(f.name, spellings[f.type]) for f in features if f.type in spellings]

    def write(self, cells: Sequence[float], sent: Sent, index: int) -> bytes:
        """The cells of row `index` as a JSON object, in which NaN becomes null."""
        row = self._blank.copy()  # quicker than a new one, which would grow as it is filled
        row.update(zip(self._names, cells, strict=False))
        for name, values in self._categories:
            cell = row[name]
            if cell >= 0:
                row[name] = values[int(cell)]
            elif cell == UNSEEN:
                row[name] = _unseen_text(sent(name, index))
        for name, spell in self._times:
            if not isnan(cell := row[name]):
                row[name] = spell(cell)
        text = orjson.dumps(row)
        if isnan(sum(cells)) and (unread := self._unread(cells, sent, index)):
            text = orjson.dumps(row | unread)
        # The copy drops the spare kilobytes that orjson leaves at the end of its bytes.
        return bytes(memoryview(text))

    def write_all(self, cells: Floats, sent: Sent) -> "pl.Series":
        """What `write` gives for each row of `cells`, float64 (features, rows), as text."""
        import polars as pl

        categories, times, columns = dict(self._categories), dict(self._times), {}
        is_odd = (np.isnan(cells) & np.signbit(cells)).any(axis=0)  # rows that need what was sent
        for name, column in zip(self._names, cells, strict=True):
            if (values := categories.get(name)) is not None:
                is_odd |= column == UNSEEN
                distinct, places = np.unique(column, return_inverse=True)
                texts = [values[int(c)] if c >= 0 else None for c in distinct.tolist()]
            elif (spell := times.get(name)) is not None:
                distinct, places = np.unique(column, return_inverse=True)
                texts = [None if isnan(c) else spell(c) for c in distinct.tolist()]
            else:
                columns[name] = pl.Series(column)
                continue
            columns[name] = pl.Series(texts, dtype=pl.String).gather(places)
        if not columns:
            return pl.repeat("{}", cells.shape[1], eager=True)
        whole = pl.DataFrame(columns).to_struct().struct.json_encode()
        odd = np.flatnonzero(is_odd)
        one_by_one = [self.write(cells[:, at].tolist(), sent, at).decode() for at in odd.tolist()]
        return whole.scatter(odd, one_by_one) if one_by_one else whole

    def _unread(self, cells: Sequence[float], sent: Sent, index: int) -> dict[str, str]:
        """What was sent for the cells that are `UNREAD`, as text."""
        unread = {}
        for name, rule, cell in zip(self._names, self._rules, cells, strict=False):
            if cell != cell and copysign(1, cell) < 0:
                value = sent(name, index)
                try:
                    rule(value)
                except ValueError:
                    unread[name] = _unseen_text(value)
        return unread


def json_lists(rows: Floats) -> "pl.Series":
    """Each row of float64 (rows, numbers) as a JSON list."""
    import polars as pl

    listed = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = pl.Series([listed[1:-1].replace(b"],", b"]\n").decode()])
    return lines.str.split("\n").explode()


def written_rules(features: Sequence[Feature], rules: Sequence[Rule]) -> dict[str, Rule]:
    """The parsing rules that logged rows need in place of `rules`, by feature name.

    Numeric features need none, since a JSON number has no notation. A number that a version lists
    as a missing token still reads as missing, as it would have in a request to that version.
    """
    written: dict[str, Rule] = {}
    for feature, rule in zip(features, rules, strict=True):
        if feature.type == "date":
            written[feature.name] = partial(_read_date, rule)
        elif feature.type == "duration":
            written[feature.name] = partial(_read_duration, rule)
        elif cells := {
            _cut(value): float(code)
            for code, value in enumerate(feature.values)
            if len(value) > CELL_CHARACTERS or value in feature.reading.missing
        }:
            written[feature.name] = partial(_read_declared, cells, rule)
    return written


def _unseen_text(value: object) -> str:
    text = format_number(value) if isinstance(value, float) else str(value)
    if isinstance(value, bool):
        return text.lower()
    return _cut(text.strip(SPACES).encode(errors="backslashreplace").decode())  # lone surrogates


def _cut(text: str) -> str:
    """Truncate long text. It then ends in a hash of the whole, so that values stay distinct."""
    if len(text) <= CELL_CHARACTERS:
        return text
    ending = (
        f"…{hashlib.blake2b(text.encode(errors='backslashreplace'), digest_size=8).hexdigest()}"
    )
    return text[: CELL_CHARACTERS - len(ending)] + ending


def _write_date(milliseconds: float) -> str:
    try:
        return format_date(milliseconds)
    except OverflowError:
        # The nearest float to the largest timestamp is just past it.
        most = np.iinfo(np.int64).max
        return str(np.datetime64(max(-most, min(most, int(milliseconds))), "ms"))


def _read_date(rule: Rule, value: object) -> float:
    if isinstance(value, str) and _FAR_DATE.fullmatch(value):
        return float(np.datetime64(value, "ms").astype(np.int64))
    return rule(value)


def _read_duration(rule: Rule, value: object) -> float:
    if isinstance(value, str) and (match := _LONG_DURATION.fullmatch(value)):
        hours, minutes, seconds, fraction = map(int, match.groups("0")[1:])
        length = float(hours * HOUR + minutes * MINUTE + seconds * SECOND + fraction)
        return -length if match[1] else length
    return rule(value)


def _read_declared(cells: dict[str, float], rule: Rule, value: object) -> float:
    """Reads a value that was cut, or that is also a missing token and was not read as missing."""
    return cells[value] if isinstance(value, str) and value in cells else rule(value)


Stamp = tuple[float, int, str | None, str | None, int]
"""What a version's entries of a request share: time, version, request id, `missing` and origin."""


def row_entries(
    stamp: Stamp,
    writer: RowWriter,
    ids: Sequence[str | None],
    rows: Sequence[Any],
    cells: Sequence[Sequence[float]],
    predictions: Mapping[int, Prediction],
) -> list[NewEntry]:
    """Log entries for rows that were predicted one by one. `predictions` omits failed rows."""
    time, version, request, missing, origin = stamp
    sent, entries = partial(sent_in, rows), []
    for at, (label, values, node, _, _, _) in predictions.items():
        row = writer.write(cells[at], sent, at)
        entries.append(
            NewEntry(ids[at], time, version, request, row, label, values, node, missing, origin)
        )
    return entries


def batch_entries(
    stamp: Stamp,
    writer: RowWriter,
    ids: Sequence[str | None],
    batch: Batch,
    predictions: Predictions,
) -> Iterator[NewEntry]:
    """Yield a log entry for each row of a batch that did not fail."""
    time, version, request, missing, origin = stamp
    size = PART_CELLS // (len(batch.cells) + predictions.values.shape[1]) + 1
    for start in range(0, len(ids), size):
        part = np.s_[start : start + size]
        columns = (batch.cells.T, predictions.labels, predictions.values, predictions.nodes)
        answers = zip(ids[part], *(column[part].tolist() for column in columns), strict=True)
        for index, (id_, cells, label, values, node) in enumerate(answers, start):
            if index not in batch.errors:
                row, decided = writer.write(cells, batch.value, index), None if node < 0 else node
                yield NewEntry(
                    id_, time, version, request, row, label, values, decided, missing, origin
                )
