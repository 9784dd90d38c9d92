"""What `graftwood train` and `edit` print: the tree, then how well it does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from graftwood.cli.terminal import note, printable, show_json, show_table, warn
from graftwood.registry.contents import Assessment, ShownMetrics
from graftwood.trees.document.format import to_document
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.evaluation.report import (
    Breakdown,
    GroupClass,
    GroupPerformance,
    Report,
    Sizes,
    TrainingErrors,
)
from graftwood.trees.exports import text
from graftwood.trees.options.request import CLASSIFICATION
from graftwood.trees.targets.classes.metrics import class_for_groups, class_of_interest
from graftwood.trees.tree import Tree
from graftwood.trees.wording import amount

MOST_CLASSES = 20


def show_training(tree: Tree, version: dict[str, Any], output: Path | None, as_json: bool) -> None:
    tree = tree.without_untested_values()
    if output:
        output.write_bytes(text.document(tree))
    warn(version["warnings"])
    if as_json:
        show_json(version | {"tree": to_document(tree)})
        return
    click.echo(text.listing(tree))
    size: Sizes = version["size"]
    leaves, grown = size["pruned"]["leaves"], size["grown"]["leaves"]
    rows = [("Leaves", f"{leaves:,}" + (f", pruned from {grown:,}" if leaves < grown else ""))]
    if together := version["options"].get("keep_together"):
        rows.append(("Rows kept together by", together))
    if tree.target.task == CLASSIFICATION:
        _show_classes(tree, version["metrics"], rows, version["options"].get("favourable"))
    else:
        _show_numbers(tree, version["metrics"], rows)
    for remedy in dict.fromkeys(
        _remedy(each["request"], version) for each in version.get("advice", [])
    ):
        note(f"\nTo follow the advice above, {remedy}")
    if "version" in version:
        note(f"\nStored as {version['model']}@{version['version']}.")
    if output:
        note(f"\nSaved the tree in {output}.")


def _show_numbers(tree: Tree, metrics: ShownMetrics, rows: list[tuple[str, str]]) -> None:
    evaluator = evaluator_for(tree.target.task)
    figures = evaluator.loss, evaluator.headline, *evaluator.further
    validation, test = metrics["cross_validation"], metrics["test"]
    sources: dict[str, Mapping[str, Any]] = {"training": metrics["training"]}
    if validation:
        sources[f"in {validation['folds']} folds"] = validation
    if test:
        sources["test" if test["held_out"] else "test (not held out)"] = test
        rows += _overlap(test)
    show_table(rows)
    click.echo()
    table = [(m.heading, *(m.written(m.of(each)) for each in sources.values())) for m in figures]
    show_table([("", *sources), *table])
    report = test or validation
    for breakdown in report["groups"] if report else ():
        groups = [
            (
                _group_name(each),
                f"{each['rows']:,}",
                _amount(each["predicted"]),
                _amount(each["actual"]),
            )
            for each in breakdown["groups"]
        ]
        click.echo()
        show_table([(breakdown["column"], "rows", "predicted", "actual"), *groups])
        _show_proxies(breakdown)


def _amount(figure: float | None) -> str:
    return "-" if figure is None else amount(figure)


def _show_classes(
    tree: Tree, metrics: ShownMetrics, rows: list[tuple[str, str]], favourable: str | None
) -> None:
    training, validation, test = metrics["training"], metrics["cross_validation"], metrics["test"]
    rows.append(("Training errors", _errors(training)))
    rows.append(("Pessimistic estimate", f"{training['pessimistic_error_rate']:.1%}"))
    if validation:
        label = f"Errors in {validation['folds']} folds"
        rows.append((label, _errors(validation, validation["accuracy_interval"])))
    if test:
        label = "Test errors" if test["held_out"] else "Test errors (not held out)"
        rows.append((label, _errors(test, test["accuracy_interval"])))
        rows += _overlap(test)
    if report := test or validation:
        rows += _headlines(tree, report, "Test" if test else "Cross-validated")
    show_table(rows)
    if report and len(report["classes"]) <= MOST_CLASSES:
        click.echo()
        by_class = zip(report["classes"], report["confusion"], strict=True)
        confusion = [(name, *map(_count, counts)) for name, counts in by_class]
        show_table([("actual \\ answered", *report["classes"]), *confusion])
    if report:
        usual = report["classes"][class_of_interest(tree, report)]
        _show_groups(report, class_for_groups(report, favourable, usual))


def _group_name(group: GroupPerformance) -> str:
    name = "(all others)" if group["group"] is None else group["group"]
    return f"{name} (small)" if group["small"] else name


def _overlap(test: Assessment) -> list[tuple[str, str]]:
    overlap = test.get("overlap")
    if overlap is None:
        return [("Overlap with training", "unknown")]
    return [("Overlap with training", f"{overlap['rows']:,} ({overlap['share']:.1%})")]


def _returning(test: Assessment) -> list[tuple[str, str]]:
    if not (returning := test.get("returning")):
        return []
    column, new = returning["column"], returning["new"]
    rows = [(f"Test rows of a known {column}", f"{returning['rows']:,} ({returning['share']:.1%})")]
    if returning["rows"] and new:
        rows.append((f"Errors for a new {column}", f"{new['error_rate']:.1%} of {new['rows']:,}"))
    return rows


def _headlines(tree: Tree, report: Report, source: str) -> list[tuple[str, str]]:
    """The main figures of a report, less those that could not be measured on its rows."""
    each = report["per_class"][class_of_interest(tree, report)]
    lift = next((gain["lift"] for gain in each["gains"] or [] if gain["share"] == 0.1), None)
    figures = (
        ("AUC", report["auc"], ""),
        ("Brier score", report["brier"], ""),
        ("KS", each["ks"], f" for class {each['class']}"),
        ("lift", lift, f" for class {each['class']}, in the likeliest tenth"),
        ("stability index", report["stability"], ""),
    )
    return [
        (f"{source} {name}", f"{figure:.3f}{of}")
        for name, figure, of in figures
        if figure is not None
    ]


def _show_groups(report: Report, name: str) -> None:
    for breakdown in report["groups"]:
        head = "rows", f"answered {name}", "ratio", "errors", "false positives", "false negatives"
        found = [
            (group, each)
            for group in breakdown["groups"]
            for each in group["per_class"]
            if each["class"] == name
        ]
        click.echo()
        show_table([(breakdown["column"], *head), *(_group(*pair) for pair in found)])
        click.echo()
        further = breakdown["column"], "AUC", f"probability of {name}", "observed"
        show_table([further, *(_calibration(*pair) for pair in found)])
        _show_proxies(breakdown)


def _group(group: GroupPerformance, each: GroupClass) -> tuple[str, ...]:
    rates = group["error_rate"], each["false_positive_rate"], each["false_negative_rate"]
    return (
        _group_name(group),
        f"{group['rows']:,}",
        f"{each['share']:.1%}",
        _estimate(each["ratio"], each.get("ratio_interval"), ".3f"),
        *(_estimate(rate, None, ".1%") for rate in rates),
    )


def _calibration(group: GroupPerformance, each: GroupClass) -> tuple[str, ...]:
    return (
        _group_name(group),
        _estimate(each.get("auc"), each.get("auc_interval"), ".3f"),
        _estimate(each.get("predicted"), None, ".1%"),
        _estimate(each.get("observed"), each.get("observed_interval"), ".1%"),
    )


def _show_proxies(breakdown: Breakdown) -> None:
    rows = [
        (each["feature"], each["group"], _estimate(each["auc"], each["interval"], ".2f"))
        for each in breakdown.get("proxies", [])
    ]
    if rows:
        click.echo()
        show_table([(f"best predicts {breakdown['column']}", "group", "AUC"), *rows])


def _estimate(figure: float | None, ends: list[float] | None, form: str) -> str:
    if figure is None:
        return "-"
    return f"{figure:{form}}" + (f" ({ends[0]:{form}} to {ends[1]:{form}})" if ends else "")


def _remedy(request: dict[str, Any], version: Mapping[str, Any]) -> str:
    """The flags of `train` that would follow the request in a piece of advice."""
    weights = " --set class_weights=balanced" * (request.get("class_weights") == "balanced")
    if version["options"]["growth"]["algorithm"] == "compact":
        return f"add these flags:{weights}"
    changes = request["growth"] | {"max_leaves": request["max_leaves"]}
    flags = " ".join(f"--{name.replace('_', '-')} {to}" for name, to in changes.items())
    return f"grow and prune with just these flags: {printable(flags)}{weights}"


def _errors(report: TrainingErrors | Report, accuracy_interval: list[float] | None = None) -> str:
    figures = f"{report['error_rate']:.1%}"
    if accuracy_interval:
        low, high = accuracy_interval
        figures += f"; 95% interval {1 - high:.1%} to {1 - low:.1%}"
    return f"{_count(report['errors'])} of {_count(report['cases'])} ({figures})"


def _count(weight: float) -> str:
    return f"{weight:,.1f}".removesuffix(".0")
