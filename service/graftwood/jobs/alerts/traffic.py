"""Finding drift and fallbacks in a version's traffic counts.

A finding names nodes and features, but no value: a branch's condition would quote cells.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sqlalchemy.orm import Session

from graftwood.ingest.requests.names import match_names
from graftwood.jobs.alerts.recent import FEWEST_ROWS, first_recent
from graftwood.registry.records import Dataset, Version
from graftwood.registry.serving import traffic
from graftwood.registry.serving.traffic import Counts
from graftwood.registry.webhooks.alerts import Finding
from graftwood.trees.inspection.departures import (
    LEAST_SHIFT,
    LEAST_STANDARD_ERRORS,
    arrivals,
    departures,
)
from graftwood.trees.tree import Tree

ENOUGH_ROWS, MOST_HOURS = 1000, 168
DRIFT_HOURS = 24  # a whole day, since the night's rows may always differ from the noon's
FALLBACK_HOURS = 2
# Among a large tree's hundreds of branches, some small one has always shifted.
LEAST_SHARE_MOVED = 0.05
LEAST_SHARE_FALLING_BACK = 0.05
NEARLY_ALL = 0.9
"""With nothing to compare it with, a feature is lost if this share of the rows lack it."""

Hours = Mapping[int, Counts]


@dataclass(frozen=True)
class UsualGaps:
    """How many of some `rows` lacked each feature. `source` ends the sentence that says so."""

    rows: int
    by_feature: Mapping[str, int]
    source: str


def read_hours(session: Session, version_id: str) -> Hours:
    """A version's counts by the hour, as far back as any check needs them."""
    hours = dict(traffic.read_counts(session, version_id, DRIFT_HOURS))
    if sum(map(_rows, hours.values())) < ENOUGH_ROWS:
        hours = dict(traffic.read_counts(session, version_id, MOST_HOURS))
    return hours


def read_usual_gaps(session: Session, version: Version, tree: Tree) -> UsualGaps | None:
    """The gaps in a version's dataset or, if that is not stored, in its earlier traffic."""
    if dataset := version.dataset and session.get(Dataset, version.dataset):
        missing = {column["name"]: column["missing"] for column in dataset.columns}
        columns = match_names(missing, (feature.name for feature in tree.tested_features))
        by_feature = {name: missing[column] for name, column in columns.items()}
        return UsualGaps(dataset.rows, by_feature, "in training")
    hours = dict(traffic.read_counts(session, version.id, MOST_HOURS))
    first = _first_recent(hours, DRIFT_HOURS)
    earlier = _total(counts for hour, counts in hours.items() if hour < first)
    if _rows(earlier) < ENOUGH_ROWS:
        return None
    return UsualGaps(_rows(earlier), _gaps(earlier), "in its earlier traffic")


def find_drift(
    tree: Tree, hours: Hours, usual: UsualGaps | None, strictness: float
) -> Finding | None:
    """A jump in missing values, or else a departure from training."""
    counts = _recent(hours, DRIFT_HOURS)
    if _rows(counts) < FEWEST_ROWS * strictness:
        return None
    # Gaps first: where they all take one branch, they are the cause of its departure.
    return _find_gaps(counts, usual, strictness) or _find_departure(tree, counts, strictness)


def _find_gaps(counts: Counts, usual: UsualGaps | None, strictness: float) -> Finding | None:
    """A feature that is missing far more than usual, in many rows whose path tests it."""
    rows, gaps = _rows(counts), _gaps(counts)
    for name, at_a_test in counts["missing"].most_common():
        share = gaps[name] / rows
        if usual is None:
            expected, least, against = 0.0, NEARLY_ALL, ""
        else:
            before = usual.by_feature.get(name, 0)
            pooled = (gaps[name] + before) / (rows + usual.rows)
            error = math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / usual.rows))
            expected, least = before / usual.rows, max(LEAST_SHIFT, LEAST_STANDARD_ERRORS * error)
            against = f", against {expected:.0%} {usual.source}"
        if share - expected < least * strictness:
            continue
        if at_a_test * (1 - expected / share) >= LEAST_SHARE_MOVED * strictness * rows:
            detail = f"{name!r} is missing in {share:.0%} of {rows:,} recent rows{against}."
            return Finding(detail, share, expected, rows)
    return None


def _find_departure(tree: Tree, counts: Counts, strictness: float) -> Finding | None:
    """The departure from training that moves the most rows, if those are many."""
    rows = _rows(counts)
    arrived = arrivals(tree, counts["ends"])
    for found in departures(tree, arrived, traffic.fallbacks_by_node(counts), strictness):
        node, share, trained = found["node"], found["share"], found["training_share"]
        test = int(tree.parent[node])
        if abs(share - trained) * arrived[test] >= LEAST_SHARE_MOVED * strictness * rows:
            detail = (
                f"The test of {_feature(tree, test)!r} sends {share:.0%} of its recent rows "
                f"to node {node}, against {trained:.0%} in training."
            )
            return Finding(detail, share, trained, rows)
    return None


def find_fallbacks(tree: Tree, hours: Hours, strictness: float) -> Finding | None:
    counts = _recent(hours, FALLBACK_HOURS)
    rows, fell_back = _rows(counts), traffic.fallbacks_by_node(counts)
    if rows < FEWEST_ROWS * strictness:
        return None
    share = fell_back.total() / rows
    if share < LEAST_SHARE_FALLING_BACK * strictness:
        return None
    [(test, _)] = fell_back.most_common(1)
    detail = (
        f"{share:.0%} of {rows:,} recent rows fell back, "
        f"most often at the test of {_feature(tree, test)!r} in node {test}."
    )
    return Finding(detail, share, 0.0, rows)


def _recent(hours: Hours, least_hours: int) -> Counts:
    first = _first_recent(hours, least_hours)
    return _total(counts for hour, counts in hours.items() if hour >= first)


def _first_recent(hours: Hours, least_hours: int) -> int:
    this_hour = int(time.time() // 3600)
    rows = {hour: _rows(counts) for hour, counts in hours.items()}
    return first_recent(rows, this_hour - least_hours + 1, ENOUGH_ROWS)


def _total(hours: Iterable[Counts]) -> Counts:
    total: Counts = defaultdict(Counter)
    for counts in hours:
        traffic.merge(total, counts)
    return total


def _gaps(counts: Counts) -> Counter[str]:
    return counts["gaps"] | counts["missing"]  # the hours that 0.2.0 stored have only the second


def _rows(counts: Counts) -> int:
    return counts["totals"].get("rows", 0) if "totals" in counts else 0


def _feature(tree: Tree, test: int) -> str:
    return tree.features[int(tree.feature[test])].name
