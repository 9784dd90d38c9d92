"""The Pruning tab: the grown tree, and what was decided at each test."""

import heapq
from collections import Counter
from typing import Any

from graftwood.web.dashboard.version.subject import MOST_LISTED, VersionPage, outline_of


def context(subject: VersionPage) -> dict[str, Any]:
    judged = outline_of(subject.version, "grown").decisions.values()
    decisions = [decision for each in judged for decision in each]
    return {
        "actions": Counter(each["action"] for each in decisions if not each.get("for_budget")),
        "budget_cuts": sum(bool(each.get("for_budget")) for each in decisions),
        "decisions": heapq.nlargest(
            MOST_LISTED, decisions, key=lambda each: (each["action"] != "keep", each["cases"])
        ),
    }
