"""A version's traffic, beside what its training would lead one to expect."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.orm import Session

from graftwood.registry.serving import traffic
from graftwood.trees.conditions import conditions
from graftwood.trees.inspection.departures import arrivals, departures
from graftwood.trees.tree import Tree

MOST_DEPARTURES = 100


def traffic_report(session: Session, version_id: str, tree: Tree, hours: int) -> dict[str, Any]:
    total: traffic.Counts = defaultdict(Counter)
    series = []
    for hour, stored in traffic.read_counts(session, version_id, hours):
        traffic.merge(total, stored)
        start = datetime.fromtimestamp(hour * 3600, UTC).isoformat()
        series.append({"hour": start, **_summary(stored)})
    arrived = arrivals(tree, total["ends"])
    fell_back = traffic.fallbacks_by_node(total)

    def path(node: int) -> list[str]:
        return [condition.label() for condition in conditions(tree, node)]

    def place(key: str, rows: int) -> dict[str, Any]:
        node, reason, *value = key.split(" ", 2)
        feature = tree.features[tree.feature[int(node)]].name
        found = {"node": int(node), "feature": feature, "reason": reason, "rows": rows}
        return found | ({"value": value[0]} if value else {"path": path(int(node))})

    return {
        "hours": hours,
        **_summary(total),
        "series": series,
        "nodes": [{"node": n, "rows": int(arrived[n])} for n in arrived.nonzero()[0].tolist()],
        "departures": [
            each | {"path": path(each["node"])}
            for each in departures(tree, arrived, fell_back)[:MOST_DEPARTURES]
        ],
        "fallbacks_by_node": [place(*each) for each in total["fallbacks"].most_common()],
        "values": [place(*each) for each in total["values"].most_common()],
    }


def _summary(counts: Mapping[str, Any]) -> dict[str, Any]:
    totals = counts.get("totals", {})
    return {
        "requests": totals.get("requests", 0),
        "rows": totals.get("rows", 0),
        "fallbacks": sum(counts.get("fallbacks", {}).values()),
        "classes": dict(counts.get("classes", {})),
        "missing": dict(counts.get("missing", {})),
    }
