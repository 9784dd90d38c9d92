"""Traffic statistics: how many rows each version answers, and where in its tree they end.

`TrafficCounter` counts in memory, cheaply enough for every prediction. `Recorder` adds the counts
to the database from a thread, so that no request waits. `traffic_report` reads them back.
"""

import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from graftwood.declaration import Option
from graftwood.periodic import Periodic
from graftwood.registry import traffic
from graftwood.registry.keys import record_uses
from graftwood.registry.records import Event, Version
from graftwood.registry.sql.database import Database
from graftwood.registry.traffic import VALUE_CHARACTERS, Counts
from graftwood.serving.results import Answer, Fallback, Results
from graftwood.trees.conditions import conditions
from graftwood.trees.table import Ints
from graftwood.trees.tree import Tree

MOST_VALUES = 1000


class TrafficCounter:
    """Counts one version's predictions in memory, until `take` collects them.

    It adds itself to `active` when it has counts. A row is counted at the node that decided it or,
    if it was blended, at the first node that split it between branches.
    """

    def __init__(
        self, model: str, version_id: str, tree: Tree, active: set["TrafficCounter"]
    ) -> None:
        self.model, self.version_id, self._active = model, version_id, active
        # Not the whole tree, which must be free to leave the cache before the counts are taken.
        self._output, self._labels = tree.target.outputs[0], tree.label
        tested = np.unique(tree.feature[~tree.is_leaf]).tolist()
        self._tested = [(at, tree.features[at].name) for at in tested]
        self._lock = threading.Lock()
        self._reset()

    def _reset(self) -> None:
        self._requests, self._decided = 0, list[int]()
        self._decided_in_bulk: Ints | None = None
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count_request(self, decided: list[int], rows: Sequence[Sequence[float]] = ()) -> None:
        """Count a request. `decided` has each unblended row's node, and `rows` all rows' cells."""
        gaps = [name for row in rows for at, name in self._tested if row[at] != row[at]]
        with self._lock:
            self._requests += 1
            self._decided += decided
            if gaps:
                self._counts["gaps"].update(gaps)
        self._active.add(self)

    def count_unusual(self, answer: Answer, divided_at: int | None) -> None:
        """Count a row that had a missing value or fell back. Call `count_request` afterwards."""
        with self._lock:
            self._counts["missing"].update(answer["missing"])
            if divided_at is not None:
                self._counts["ends"][str(divided_at)] += 1
                if self._output.labels:
                    self._counts["classes"][answer[self._output.name]] += 1
            if answer["fallback"]:
                self._count_fallback(answer["fallback"])

    def count_batch(self, results: Results, blends: Ints, divided_at: Ints) -> None:
        """Count a batch. `blends` lists the blended rows, and `divided_at` where each was split."""
        tree, predictions = results.tree, results.predictions
        nodes = predictions.nodes
        if results.batch.errors or len(blends):
            nodes = np.delete(nodes, [*results.batch.errors, *blends.tolist()])
        cells = results.batch.cells
        empty = {name: int(np.count_nonzero(np.isnan(cells[at]))) for at, name in self._tested}
        with self._lock:
            self._counts["gaps"].update({name: rows for name, rows in empty.items() if rows})
            if self._decided_in_bulk is None:
                self._decided_in_bulk = np.zeros(len(tree), np.int64)
            np.add.at(self._decided_in_bulk, nodes, 1)
            if len(blends):
                self._counts["ends"].update(_tally(divided_at))
                for label, rows in _tally(predictions.labels[blends]).items():
                    self._count_label(self._counts, int(label), rows)
            if predictions.missing.any():
                gaps = predictions.missing.sum(axis=0).tolist()
                self._counts["missing"].update(
                    {
                        feature.name: rows
                        for feature, rows in zip(tree.features, gaps, strict=True)
                        if rows
                    }
                )
            for _, fallback in results.each_fallback():
                self._count_fallback(fallback)
        self.count_request([])

    def _count_label(self, counts: Counts, label: int, rows: int) -> None:
        if names := self._output.labels:
            counts["classes"][names[label]] += rows

    def _count_fallback(self, fallback: Fallback) -> None:
        node, reason, values = fallback["node"], fallback["reason"], self._counts["values"]
        self._counts["fallbacks"][f"{node} {reason}"] += 1
        if reason != "missing_value":
            key = f"{node} {reason} {str(fallback['value'])[:VALUE_CHARACTERS]}"
            if key in values or len(values) < MOST_VALUES:
                values[key] += 1

    def take(self) -> Counts:
        """Return the counts, and start again from zero."""
        with self._lock:
            requests, counts = self._requests, self._counts
            decided, in_bulk = Counter(self._decided), self._decided_in_bulk
            self._reset()
        if in_bulk is not None:
            decided.update({node: int(in_bulk[node]) for node in np.flatnonzero(in_bulk).tolist()})
        for node, rows in decided.items():
            counts["ends"][str(node)] += rows
            self._count_label(counts, self._labels[node], rows)
        counts["totals"].update(requests=requests, rows=counts["ends"].total())
        return counts


def _tally(numbers: Ints) -> dict[str, int]:
    distinct, times = np.unique(numbers, return_counts=True)
    return dict(zip(map(str, distinct.tolist()), times.tolist(), strict=True))


FLUSH_SECONDS = 2.0
RESTING = 100
"""After a flush the thread rests this many times as long as it worked, to cost at most 1%."""
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Recorder:
    """Gathers versions' counts, routes' times and keys' uses, and writes them every few seconds.

    What cannot be written is kept, at a bounded size, until it can be.
    """

    def __init__(self, database: Database) -> None:
        self.active: set[TrafficCounter] = set()
        self._database = database
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        # By route and status: the requests in each bucket and past the last, then their seconds.
        self._requests = defaultdict[tuple[str, str], list[float]](lambda: [0] * (len(BUCKETS) + 2))
        self._unwritten: dict[tuple[str, int], traffic.Counts] = {}
        self._counters = Counter[tuple[str, ...]]()
        self._key_uses: dict[str, float] = {}  # the latest time, by the key's id
        self._unwritten_uses: dict[str, datetime] = {}
        self._counted_since = time.time()
        self._loop = Periodic(
            "recorder",
            self._round,
            FLUSH_SECONDS,
            "Counts could not be written.",
            at_end=self.flush,
            logs_outages=False,
        )
        self._loop.start()

    def count_request(self, route: str, status: str, seconds: float) -> None:
        with self._counting:
            figures = self._requests[route, status]
            figures[bisect_left(BUCKETS, seconds)] += 1
            figures[-1] += seconds

    def note_key_use(self, key_id: str) -> None:
        self._key_uses[key_id] = time.time()

    def flush(self) -> None:
        with self._flushing:
            began = time.time()
            self._gather()
            if self._unwritten or self._counters or self._unwritten_uses:
                with self._database.transaction() as session:
                    record_uses(session, self._unwritten_uses)
                    traffic.add_counters(session, self._counters)
                    for (version_id, hour), counts in sorted(self._unwritten.items()):
                        # Counted values have no id, so any of them may belong to an erased one.
                        since = self._counted_since
                        if counts["values"] and _was_erased_from(session, version_id, since):
                            counts["values"].clear()
                        traffic.add_counts(session, version_id, hour, counts)
                self._unwritten, self._counters, self._unwritten_uses = {}, Counter(), {}
            self._counted_since = began

    def close(self) -> None:
        """Stop, after a last flush."""
        self._loop.stop()

    def _gather(self) -> None:
        hour, counters = int(time.time()) // 3600, self._counters
        for _ in range(len(self.active)):
            counter = self.active.pop()
            counts = counter.take()
            traffic.merge(self._unwritten.setdefault((counter.version_id, hour), {}), counts)
            counters["rows", counter.model] += counts["totals"]["rows"]
            for key, rows in counts["fallbacks"].items():
                counters["fallbacks", counter.model, key.split()[1]] += rows
        for key_id in list(self._key_uses):
            self._unwritten_uses[key_id] = datetime.fromtimestamp(self._key_uses.pop(key_id), UTC)
        with self._counting:
            requests = dict(self._requests)
            self._requests.clear()
        for (route, status), (*buckets, seconds) in requests.items():
            counters["requests", route, status] += int(sum(buckets))
            counters["microseconds", route] += round(seconds * 1e6)
            for edge, times in zip((*BUCKETS, "+Inf"), buckets, strict=True):
                if times:
                    counters["bucket", route, str(edge)] += int(times)

    def _round(self) -> float:
        began = time.thread_time()
        self.flush()
        return max(FLUSH_SECONDS, min(RESTING * (time.thread_time() - began), 60))


def _was_erased_from(session: Session, version_id: str, since: float) -> bool:
    """Whether an id has been erased from the log of a version's model since that time."""
    model = select(Version.model).filter_by(id=version_id).scalar_subquery()
    latest = select(func.max(Event.created_at)).filter_by(model=model, action="log_erased")
    time = session.scalar(latest)
    return time is not None and time.timestamp() >= since


MOST_DEPARTURES = 100
# A departure needs this many rows at the test, this large a shift, and this many standard errors.
FEWEST_ROWS, LEAST_SHIFT, LEAST_STANDARD_ERRORS = 30, 0.1, 3.5


class TrafficCounts(TypedDict):
    requests: int
    rows: int
    fallbacks: int
    classes: Annotated[dict[str, int], Option("Rows by answer. Empty for numbers.")]
    mean_value: NotRequired[Annotated[float, Option("For numbers, the mean answer.")]]
    missing: Annotated[dict[str, int], Option("Rows by the tested feature that they lacked.")]


class TrafficHour(TrafficCounts):
    hour: datetime


class NodeRows(TypedDict):
    node: int
    rows: int


class Departure(NodeRows):
    """A branch that live rows take more or less often than the training cases did."""

    share: float
    training_share: float


class BranchDeparture(Departure):
    path: list[str]


class NodeFallbacks(NodeRows):
    feature: str
    reason: str
    path: list[str]


class ValueFallbacks(NodeRows):
    feature: str
    reason: str
    value: str


class TrafficJson(TrafficCounts):
    hours: int
    series: Annotated[list[TrafficHour], Option("The counts of each hour that has any.")]
    nodes: Annotated[list[NodeRows], Option("The rows that reached each node.")]
    departures: Annotated[list[BranchDeparture], Option("Branches whose share has shifted.")]
    fallbacks_by_node: list[NodeFallbacks]
    values: Annotated[list[ValueFallbacks], Option("The commonest that had no branch.")]


def traffic_report(session: Session, version_id: str, tree: Tree, hours: int) -> TrafficJson:
    """A version's recent traffic, and the nodes where it differs from the training data."""
    total: Counts = defaultdict(Counter)
    series: list[TrafficHour] = []
    for hour, stored in traffic.read_counts(session, version_id, hours):
        traffic.merge(total, stored)
        series.append({"hour": datetime.fromtimestamp(hour * 3600, UTC), **_summary(stored, tree)})
    arrived = arrivals(tree, total["ends"])
    shifted = departures(tree, arrived, traffic.fallbacks_by_node(total))[:MOST_DEPARTURES]

    def path(node: int) -> list[str]:
        return [condition.label() for condition in conditions(tree, node)]

    def places(name: str) -> Iterator[Any]:
        for key, rows in total[name].most_common():
            node, reason, *value = key.split(" ", 2)
            feature = tree.features[tree.feature[int(node)]].name
            found = {"node": int(node), "feature": feature, "reason": reason, "rows": rows}
            yield found | ({"value": value[0]} if value else {"path": path(int(node))})

    return {
        "hours": hours,
        **_summary(total, tree),
        "series": series,
        "nodes": [{"node": n, "rows": int(arrived[n])} for n in arrived.nonzero()[0].tolist()],
        "departures": [{**each, "path": path(each["node"])} for each in shifted],
        "fallbacks_by_node": list(places("fallbacks")),
        "values": list(places("values")),
    }


def _summary(counts: Mapping[str, Any], tree: Tree) -> TrafficCounts:
    totals = counts.get("totals", {})
    summary: TrafficCounts = {
        "requests": totals.get("requests", 0),
        "rows": totals.get("rows", 0),
        "fallbacks": sum(counts.get("fallbacks", {}).values()),
        "classes": dict(counts.get("classes", {})),
        "missing": dict(counts.get("missing", {})),
    }
    if (ends := counts.get("ends")) and not tree.target.outputs[0].labels:
        values = tree.values[list(map(int, ends)), 0]  # a blend counts as the node that divided it
        summary["mean_value"] = float(np.average(values, weights=list(ends.values())))
    return summary


def arrivals(tree: Tree, ends: Mapping[str, int]) -> Ints:
    """Count the rows that reached each node, from those that ended at each: int64 (nodes,)."""
    ended = np.zeros(len(tree) + 1, np.int64)
    ended[[int(node) + 1 for node in ends]] = list(ends.values())
    before = np.cumsum(ended)
    return before[tree.end] - before[:-1]


def departures(
    tree: Tree, arrived: Ints, fell_back: Mapping[int, int] | None = None, strictness: float = 1.0
) -> list[Departure]:
    """Branches whose share of their test's rows has shifted, those that affect most rows first.

    A test's rows took one of its branches, or are among those that `fell_back` there, by node.
    Blended rows are left out: they are shared as the training cases were, so they show no shift.
    `strictness` multiplies each threshold.
    """
    parent, weight = tree.parent[1:], tree.weight[1:]
    tested = np.bincount(parent, arrived[1:], len(tree))
    for node, fallen in (fell_back or {}).items():
        # Part of a row that was blended above can fall back at a test where it never arrived.
        tested[node] = min(tested[node] + fallen, arrived[node])
    rows = tested[parent]
    cases = np.bincount(parent, weight, len(tree))[parent]
    live, trained = arrived[1:] / np.maximum(rows, 1), weight / cases
    # The training shares are a sample too, so this is the test of two proportions.
    pooled = (arrived[1:] + weight) / (rows + cases)
    error = np.sqrt(np.maximum(pooled * (1 - pooled), 0) * (1 / np.maximum(rows, 1) + 1 / cases))
    shift = np.abs(live - trained)
    least_shift = np.maximum(LEAST_SHIFT, LEAST_STANDARD_ERRORS * error)
    found = np.flatnonzero((rows >= FEWEST_ROWS * strictness) & (shift >= least_shift * strictness))
    return [
        {
            "node": at + 1,
            "rows": int(arrived[at + 1]),
            "share": float(live[at]),
            "training_share": float(trained[at]),
        }
        for at in found[np.argsort(-(shift * rows)[found].round(6), kind="stable")].tolist()
    ]
