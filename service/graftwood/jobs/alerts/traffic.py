"""Finding drift and fallbacks in a version's traffic counts.

A finding names nodes and features, but no value: a branch's condition would quote cells.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlalchemy.orm import Session

from graftwood.jobs.alerts.recent import FEWEST_ROWS, first_recent
from graftwood.registry.serving import traffic
from graftwood.registry.serving.traffic import Counts
from graftwood.registry.webhooks.alerts import Finding
from graftwood.trees.inspection.departures import arrivals, departures
from graftwood.trees.tree import Tree

ENOUGH_ROWS, MOST_HOURS = 1000, 168
DRIFT_HOURS = 24  # a whole day, since the night's rows may always differ from the noon's
FALLBACK_HOURS = 2
# Among a large tree's hundreds of branches, some small one has always shifted.
LEAST_SHARE_MOVED = 0.05
LEAST_SHARE_FALLING_BACK = 0.05

Hours = Mapping[int, Counts]


def read_hours(session: Session, version_id: str) -> Hours:
    """A version's counts by the hour, as far back as any check needs them."""
    hours = dict(traffic.read_counts(session, version_id, DRIFT_HOURS))
    if sum(map(_rows, hours.values())) < ENOUGH_ROWS:
        hours = dict(traffic.read_counts(session, version_id, MOST_HOURS))
    return hours


def find_drift(tree: Tree, hours: Hours, strictness: float) -> Finding | None:
    """The departure from training that moves the most rows, if those are many."""
    counts = _recent(hours, DRIFT_HOURS)
    rows = _rows(counts)
    if rows < FEWEST_ROWS * strictness:
        return None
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
    this_hour = int(time.time() // 3600)
    rows = {hour: _rows(counts) for hour, counts in hours.items()}
    first = first_recent(rows, this_hour - least_hours + 1, ENOUGH_ROWS)
    total: Counts = defaultdict(Counter)
    for hour, counts in hours.items():
        if hour >= first:
            traffic.merge(total, counts)
    return total


def _rows(counts: Counts) -> int:
    return counts["totals"].get("rows", 0) if "totals" in counts else 0


def _feature(tree: Tree, test: int) -> str:
    return tree.features[int(tree.feature[test])].name
