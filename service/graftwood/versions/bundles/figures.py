"""Checking that a bundle's figures fit its trees. Their types and ranges are checked already."""

from collections.abc import Mapping, Sequence
from typing import Any

from graftwood.registry.contents import Metrics
from graftwood.trees.evaluation.report import ClassPerformance, Report
from graftwood.trees.tree import Tree
from graftwood.versions.bundles.shapes import require


def check_metrics(metrics: Metrics, grown: Tree, pruned: Tree) -> None:
    place = "bundle.metrics"
    sizes = {"grown": grown.size(), "pruned": pruned.size()}
    require(metrics["size"] == sizes, f"{place}.size", "the size of each tree")
    features = {feature.name for feature in pruned.features}
    for at, each in enumerate(metrics["importance"]):
        require(
            each["feature"] in features, f"{place}.importance[{at}].feature", "one of the features"
        )
    for name, report in (
        ("test", metrics["test"]),
        ("cross_validation", metrics["cross_validation"]),
    ):
        if report:
            check_report(report, pruned, f"{place}.{name}")
    if metrics["test"] and "holdout" in metrics["test"]:
        check_holdout(metrics["test"]["holdout"], f"{place}.test.holdout")


def check_holdout(holdout: Mapping[str, Any], place: str) -> None:
    if holdout.keys() in ({"fraction"}, {"fraction", "seed"}, {"last"}):
        share = holdout.get("fraction", holdout.get("last"))
        require(type(share) is float and 0 < share < 1, place, "a share between 0 and 1")
    else:
        is_split = holdout.keys() == {"column", "from"} and isinstance(holdout["column"], str)
        is_split = is_split and type(holdout["from"]) in (str, int, float)
        require(is_split, place, "{fraction}, {last} or {column, from}")


def check_report(report: Report, tree: Tree, place: str) -> None:
    classes = report["classes"]
    # Rows to test with may hold further classes, which the tree never saw.
    has_classes = tuple(classes[: len(tree.classes)]) == tree.classes
    require(has_classes, f"{place}.classes", "the tree's classes, and then any others")
    require(report["rows"] and report["cases"] > 0, f"{place}.rows and cases", "above 0")
    _check_interval(report["accuracy_interval"], f"{place}.accuracy_interval")
    sizes = {len(report["confusion"]), *map(len, report["confusion"])}
    require(sizes == {len(classes)}, f"{place}.confusion", "a row and a column for each class")
    named = [each["class"] for each in report["per_class"]]
    require(named == classes, f"{place}.per_class", "an entry for each class, in order")
    for at, each in enumerate(report["per_class"]):
        _check_curves(each, f"{place}.per_class[{at}]")
    _check_proof_is_whole(report, place)
    _check_leaves(report, tree, f"{place}.leaves")
    _check_groups(report, f"{place}.groups")


def _check_proof_is_whole(report: Report, place: str) -> None:
    """A report has all of these figures or, if release 0.1.0 made it, none."""
    given = [key in report for key in ("brier", "leaves", "stability", "groups")]
    given += ["ks" in each for each in report["per_class"]]
    wanted = "a report with all of brier, leaves, stability, groups and each class's ks, or none"
    require(all(given) or not any(given), place, wanted)


def _check_curves(figures: ClassPerformance, place: str) -> None:
    if roc := figures["roc"]:
        points = len(roc["cutoff"])
        is_even = points == len(roc["false_positive_rate"]) == len(roc["true_positive_rate"])
        require(points and is_even, f"{place}.roc", "three lists of one length")
    for at, each in enumerate(figures.get("calibration") or []):
        _check_interval(each["interval"], f"{place}.calibration[{at}].interval")


def _check_leaves(report: Report, tree: Tree, place: str) -> None:
    for at, leaf in enumerate(report.get("leaves") or []):
        node, classes = leaf["node"], report["classes"]
        require(node is None or node < len(tree), f"{place}[{at}].node", "a node of the tree")
        require(len(leaf["counts"]) == len(classes), f"{place}[{at}].counts", "one for each class")
        is_class = leaf["class"] in tree.classes or (leaf["class"] is None and node is None)
        require(is_class, f"{place}[{at}].class", "one of the tree's classes")
        if leaf["interval"] is not None:
            _check_interval(leaf["interval"], f"{place}[{at}].interval")


def _check_groups(report: Report, place: str) -> None:
    for column, breakdown in enumerate(report.get("groups", [])):
        for at, group in enumerate(breakdown["groups"]):
            is_known = {each["class"] for each in group["per_class"]} <= set(report["classes"])
            require(
                is_known, f"{place}[{column}].groups[{at}].per_class", "of the report's classes"
            )


def _check_interval(interval: Sequence[float], place: str) -> None:
    require(len(interval) == 2, place, "its lower and its upper end")
