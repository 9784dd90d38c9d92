"""Figures and options as the pages word them."""

import hashlib
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import orjson

from graftwood.registry.contents import Assessment
from graftwood.registry.evaluations import evaluator_of
from graftwood.trees.conditions import condition_of, show_threshold
from graftwood.trees.evaluation.metrics import Metric
from graftwood.trees.evaluation.report import Difference
from graftwood.trees.options.recipe import ALGORITHMS, METHODS, Growth
from graftwood.trees.tree import Tree
from graftwood.trees.wording import amount, counted

if TYPE_CHECKING:
    from graftwood.trees.growing.split_candidates import SplitCandidate

NONE = "\N{EN DASH}"
LEARNERS = {"c45": "C4.5", "id3": "ID3", "cart": "CART", "compact": "Compact tree"}
OBJECTIVES = {"log_loss": "to rank by risk", "error": "to get classes right"}
PRUNERS = {
    "ebp": "error-based pruning",
    "pep": "pessimistic pruning",
    "ccp": "cost-complexity pruning",
    "rep": "reduced-error pruning",
    "mep": "minimum-error pruning",
    "cvp": "critical-value pruning",
    "none": "no pruning",
}


def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:.1%}"


def portion(share: float) -> str:
    """A share that someone chose, with no more digits than it has."""
    return f"{100 * share:g}%"


def count(cases: float | None) -> str:
    """A number of cases, which need not be whole, since missing values divide them."""
    if cases is None:
        return NONE
    return f"{cases:.2g}" if cases < 0.1 else f"{cases:,.1f}".removesuffix(".0")


def figure(number: float | None, places: int = 3) -> str:
    if number is None:
        return NONE
    return f"{number:.3g}" if 0 < abs(number) < 10 ** (1 - places) else f"{number:,.{places}f}"


def value(given: object) -> str:
    """A cell or an option, exactly."""
    if given is None or given == []:
        return NONE
    return given if isinstance(given, str) else orjson.dumps(given).decode().removesuffix(".0")


def threshold(given: float | str | None) -> str:
    """A threshold, without the noise of a midpoint's last digits."""
    return f"{given:,.10g}" if isinstance(given, float) else value(given)


def gain(number: float | None) -> str:
    """A test's gain, which for an amount is in its units squared."""
    return amount(number) if number and number >= 100 else figure(number, 4)


def leader(difference: Difference, metric: Metric, yardstick: str) -> str:
    """Which of a tree and a yardstick is better, if their difference's interval can tell."""
    losses = [metric.as_loss(end) for end in difference["interval"] or [0.0]]
    if min(losses) <= 0 <= max(losses):
        return "could be chance" if any(losses) else "no difference"
    return f"{yardstick if max(losses) < 0 else 'the tree'} is better"


def when(time: datetime | None) -> str:
    """A time, to the minute."""
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else NONE


def moment(time: datetime) -> str:
    """A time, to the second."""
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def fingerprint(facts: object) -> str:
    """A short text that changes when the facts do."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def job_title(kind: str) -> str:
    """The start of a job's title, which the model's name follows."""
    return "Make a dataset from the log of" if kind == "log_dataset" else kind.capitalize()


def method(options: Mapping[str, Any]) -> str:
    """The learner and the pruner, each with the options that are not its defaults."""
    growth, pruning = options.get("growth"), options.get("pruning")
    if not growth or not pruning:
        return "Imported"
    usual = Growth(growth["algorithm"], **ALGORITHMS[growth["algorithm"]]).as_dict()
    weights = ", class weights" if options.get("class_weights") else ""
    learner = LEARNERS[growth["algorithm"]]
    pruner = f", {PRUNERS[pruning['method']]}{_unusual(pruning, METHODS[pruning['method']])}"
    if growth["algorithm"] == "compact":
        if objective := growth.get("objective"):  # only classes have a choice
            learner += f" {OBJECTIVES[objective]}"
        growth = {name: given for name, given in growth.items() if name != "objective"}
        pruner = "" if pruning["method"] == "none" else pruner
    leaves = options.get("max_leaves")
    budget = f", at most {leaves:,} {'leaf' if leaves == 1 else 'leaves'}" if leaves else ""
    return f"{learner}{_unusual(growth, usual)}{pruner}{budget}{weights}"


def _unusual(options: Mapping[str, Any], usual: Mapping[str, Any]) -> str:
    changed = [
        _option(name, given) for name, given in options.items() if given != usual.get(name, given)
    ]
    return f" ({', '.join(changed)})" if changed else ""


def _option(name: str, given: Any) -> str:
    if name == "monotonic":
        ways = (("only rises", given["increasing"]), ("only falls", given["decreasing"]))
        rules = [f"{way} with {', '.join(features)}" for way, features in ways if features]
        what = "value" if given.get("class") is None else f"rate of “{given['class']}”"
        return f"the {what} {' and '.join(rules)}"
    if name == "min_rows":
        return f"at least {counted(given, 'row')} a leaf"
    if name == "round":
        return "round thresholds"
    return name.replace("_", " ") + ("" if given is True else f" {_brief(given)}")


def _brief(given: object) -> str:
    return "off" if given is False else f"{given:.3g}" if isinstance(given, float) else str(given)


def missing_side(offer: "SplitCandidate") -> str:
    """Where the test that a feature offered would send the rows that have no value."""
    side = offer.missing_child
    if side is None:
        return NONE
    if offer.threshold is not None:
        return "with the higher values" if side else "with the lower values"
    if offer.groups and all(offer.groups):
        return "with the second group" if side else "with the first group"
    return "in a branch of their own"


def other_test(offer: "SplitCandidate", tree: Tree, node: int) -> str | None:
    """A node's own test, unless that is the one which its feature offered."""
    branches = [condition_of(tree, child) for child in tree.children(node).tolist()]
    first = branches[0]
    if first.up_to is not None:
        cut = None if first.is_any_value else show_threshold(first.feature, first.up_to)
        return None if offer.threshold == cut else first.without_missing().test()
    groups = [each.values or () for each in branches]
    if offer.groups is None:  # a branch for each value
        is_same = all(len(group) <= 1 for group in groups)
    else:
        is_same = set(map(frozenset, offer.groups)) == set(map(frozenset, groups))
    return None if is_same else " | ".join(", ".join(group) or "missing" for group in groups)


def step_label(step: Mapping[str, Any], tree: Tree) -> str:
    """A step of an explanation, as the picture labels its branch."""
    condition = condition_of(tree, step["child"])
    if step["missing"] and condition.or_missing and not condition.is_no_value:
        known = condition.without_missing().label()
        return f"{condition.feature.name} is missing, which goes with {known}"
    return condition.label()


def source(report: Assessment) -> str:
    """What a report was measured on, and whether that is held out."""
    split = report.get("holdout")
    where = holdout(split) if isinstance(split, Mapping) else "a test dataset"
    if report["held_out"]:
        where = f"{folds}-fold cross-validation" if (folds := report.get("folds")) else where
        return where + (", optimistic" if report["optimistic"] else "")
    if "overlap" in report and report["overlap"] is None:
        return f"{where}, not known to be held out"
    overlap = report.get("overlap")
    if overlap and overlap["share"] < 1:
        return f"rows of which {percent(overlap['share'])} equal its own, so not held out"
    return "its own rows, so not held out"


def holdout(split: Mapping[str, Any]) -> str:
    """The rows that a `holdout` sets aside."""
    if "column" in split and "last" in split:
        return f"the latest {100 * split['last']:g}% of the rows by {split['column']}"
    if "column" in split:
        return f"the rows with {split['column']} from {value(split['from'])} on"
    if "last" in split:
        return f"the last {100 * split['last']:g}% of the rows"
    return f"a random {100 * split['fraction']:g}% of the rows"


# What `keep` and `leaf` measure, for the pruners that take whichever is less.
MEASURES = {
    "pep": "the corrected error count",
    "ccp": "the error rate plus the price of the leaves",
    "rep": "the number of errors on held-out rows",
    "mep": "the expected error rate",
}


def verdict(decision: Mapping[str, Any], method: str, measure: str = "") -> str:
    """One plain sentence on why a pruning decision went as it did. `measure` names its figures."""
    keep, leaf, is_kept = decision["keep"], decision["leaf"], decision["action"] == "keep"
    if decision.get("for_budget"):
        return "Cut to a leaf to keep to the leaf budget: the leaves do more good elsewhere."
    if method == "ebp":
        return _by_errors(decision["action"], keep, leaf, decision["graft"])
    if method == "cvp":
        outcome, reach = ("Kept", "reaches") if is_kept else ("Cut to a leaf", "falls short of")
        return f"{outcome}: the best gain here or below, {figure(keep)}, {reach} {figure(leaf)}."
    measure = measure or MEASURES[method]
    show = percent if method == "mep" else figure
    if is_kept:
        return f"Kept: {measure} is {show(keep)} with the test and {show(leaf)} without."
    return f"Cut to a leaf: {measure} is {show(leaf)}, against {show(keep)} with the test."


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


FOLDERS = {"classification": "classification", "regression": "numbers", "poisson": "numbers"}
"""By task, the folder of the templates that word it."""

FILTERS: dict[str, Callable[..., str | None]] = {
    "amount": lambda number, *digits: NONE if number is None else amount(number, *digits),
    "folder": FOLDERS.get,
    "count": count,
    "counted": counted,
    "figure": figure,
    "fingerprint": fingerprint,
    "gain": gain,
    "headline_title": lambda version: evaluator_of(version).headline.title,
    "holdout": holdout,
    "job_title": job_title,
    "leader": leader,
    "method": method,
    "missing_side": missing_side,
    "moment": moment,
    "other_test": other_test,
    "percent": percent,
    "portion": portion,
    "pruner": PRUNERS.get,
    "source": source,
    "step_label": step_label,
    "threshold": threshold,
    "value": value,
    "verdict": verdict,
    "when": when,
}
