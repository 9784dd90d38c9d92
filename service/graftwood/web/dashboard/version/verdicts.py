"""One plain sentence on why a pruning decision went as it did."""

from collections.abc import Mapping
from typing import Any

from graftwood.web.dashboard.wording import figure, percent

# What `keep` and `leaf` measure, for the pruners that take whichever is less.
MEASURES = {
    "pep": "the corrected error count",
    "ccp": "the error rate plus the price of the leaves",
    "rep": "the number of errors on held-out rows",
    "mep": "the expected error rate",
}


def verdict(decision: Mapping[str, Any], method: str) -> str:
    keep, leaf, is_kept = decision["keep"], decision["leaf"], decision["action"] == "keep"
    if decision.get("for_budget"):
        return "Cut to a leaf to keep to the leaf budget: the leaves do more good elsewhere."
    if method == "ebp":
        return _by_errors(decision["action"], keep, leaf, decision["graft"])
    if method == "cvp":
        outcome, reach = ("Kept", "reaches") if is_kept else ("Cut to a leaf", "falls short of")
        return f"{outcome}: the best gain here or below, {figure(keep)}, {reach} {figure(leaf)}."
    show = percent if method == "mep" else figure
    if is_kept:
        return f"Kept: {MEASURES[method]} is {show(keep)} with the test and {show(leaf)} without."
    return f"Cut to a leaf: {MEASURES[method]} is {show(leaf)}, against {show(keep)} with the test."


def _by_errors(action: str, keep: float, leaf: float, graft: float | None) -> str:
    kept, alone, raised = (figure(errors, 2) for errors in (keep, leaf, graft))
    if action == "keep":
        others = f"{alone} as a leaf" + ("" if graft is None else f" or {raised} with a graft")
        return f"Kept: the test is expected to make {kept} errors, against {others}."
    if action == "graft":
        close = "" if graft is None or graft <= keep else ", close enough for the smaller tree"
        return (
            f"Grafted: its largest branch alone is expected to make {raised} errors, against "
            f"{kept} with the test{close}."
        )
    sentence = (
        f"Cut to a leaf: that is expected to make {alone} errors, against {kept} with the test"
    )
    if graft is not None and graft < min(keep, leaf) and raised != alone:
        return f"{sentence} and {raised} with a graft, close enough for the smaller tree."
    return sentence + ("." if leaf <= keep else ", close enough for the smaller tree.")
