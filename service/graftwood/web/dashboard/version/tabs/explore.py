"""The tab that prunes a version again: a slider through its smaller and larger trees."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from flask import render_template

from graftwood.registry.records import Dataset, Version
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.wording import in_full, shortest
from graftwood.web.access import requires
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.plot import Line, Plot, Point
from graftwood.web.dashboard.version.subject import find_version
from graftwood.web.dashboard.wording import figure, percent

# The slider that goes through a version's smaller and larger trees: its stops and its plot.

Step = Mapping[str, Any]
VALIDATED = (
    "Cross-validated figures are held out, but optimistic for a size that is chosen by them."
)
NOT_VALIDATED = "Training error flatters larger trees. Train with folds for held-out figures."


class Slider(NamedTuple):
    """The slider through a version's smaller and larger trees.

    Each stop has its `text`, the `view` that draws its tree, and the `request` that saves it.

    legend: the style and the name of each line in the plot.
    """

    title: str
    ends: tuple[str, str]
    stops: list[dict[str, Any]]
    start: int
    plot: Plot
    legend: list[tuple[str, str]]
    note: str


def slider_of(version: Version, path: Mapping[str, Any]) -> Slider:
    """The slider for a pruning path, set at the version's own tree."""
    leaves = version.metrics["size"]["pruned"]["leaves"]
    if path["method"] == "size":
        return _by_size(path, leaves, version.options["growth"].get("objective") == "log_loss")
    settings = [step[path["parameter"]] for step in path["steps"]]
    if path["parameter"] == "alpha" and not version.options.get("max_leaves"):  # none is skipped
        settings = list(map(_short_alpha, settings, [*settings[1:], math.inf]))
    own = version.options["pruning"].get(path["parameter"])
    return _by_pruning(path, list(map(in_full, settings)), leaves, own)


def _short_alpha(alpha: float, next_alpha: float) -> float:
    """The shortest decimal that gives the same tree, since it may be typed in."""
    return shortest(alpha, lambda each: alpha <= each < next_alpha - TIE) if alpha else alpha


def _by_pruning(
    path: Mapping[str, Any], settings: list[str], leaves: int, own: float | None
) -> Slider:
    steps, parameter = path["steps"], path["parameter"]
    start = min(steps, key=lambda step: (step[parameter] != own, abs(step["leaves"] - leaves)))

    def points(rate: str) -> list[Point]:
        return [
            Point(s["leaves"], s[rate], f"{parameter} {setting}: {percent(s[rate])}")
            for s, setting in zip(steps, settings, strict=True)
        ]

    dots, training = points("estimated_error_rate"), points("training_error_rate")
    stops = [
        {
            "text": f"{setting} gives {_leaves(step)}",
            "view": {parameter: step[parameter]},
            "request": {"pruning": step["pruning"]},
        }
        for step, setting in zip(steps, settings, strict=True)
    ]
    plot = Plot.by_size(dots, "Error", [Line(training, "faint"), Line(dots, "main")])
    lines = [("main", "pessimistic estimate"), ("faint", "training error")]
    legend = lines if path["method"] == "ebp" else []
    title, ends = parameter.capitalize(), ("prune lightly", "prune hard")
    return Slider(title, ends, stops, steps.index(start), plot, legend, path["note"])


def _by_size(path: Mapping[str, Any], leaves: int, ranks: bool) -> Slider:
    steps = sorted(path["steps"], key=lambda step: step["max_leaves"])
    start = min(steps, key=lambda step: abs(step["leaves"] - leaves))
    stops = [
        {
            "text": _size_text(step),
            "view": {"max_leaves": step["max_leaves"]},
            "request": {"pruning": step["pruning"], "max_leaves": step["max_leaves"]},
        }
        for step in steps
    ]
    plot, legend = _size_plot(steps, ranks)
    ends = "fewer leaves", "more leaves"
    note = VALIDATED if any(step["cross_validation"] for step in steps) else NOT_VALIDATED
    return Slider("Size", ends, stops, steps.index(start), plot, legend, note)


def _size_plot(steps: list[Step], ranks: bool) -> tuple[Plot, list[tuple[str, str]]]:
    """Plot by size the metric that the tree was grown for, if the folds have it for every size."""

    def points(figures: list[float]) -> list[Point]:
        return [Point(s["leaves"], y, _size_text(s)) for s, y in zip(steps, figures, strict=True)]

    training = points([step["training_error_rate"] for step in steps])
    reports = [step["cross_validation"] for step in steps]
    if not all(reports):
        plot = Plot.by_size(training, "Error", [Line(training, "main")])
        return plot, [("main", "training error")]
    if ranks and all(report["auc"] is not None for report in reports):
        dots = points([report["auc"] for report in reports])
        plot = Plot.by_size(dots, "AUC", [Line(dots, "main")])
        return replace(plot, y=replace(plot.y, is_percent=False)), [("main", "cross-validated AUC")]
    dots = points([report["error_rate"] for report in reports])
    plot = Plot.by_size(dots, "Error", [Line(training, "faint"), Line(dots, "main")])
    return plot, [("main", "cross-validated error"), ("faint", "training error")]


def _size_text(step: Step) -> str:
    report = step["cross_validation"]
    if not report:
        return f"{_leaves(step)}, {percent(step['training_error_rate'])} training error"
    auc = "" if report["auc"] is None else f" and AUC {figure(report['auc'])}"
    return f"{_leaves(step)}, cross-validated error {percent(report['error_rate'])}{auc}"


def _leaves(step: Step) -> str:
    return f"{step['leaves']:,} {'leaf' if step['leaves'] == 1 else 'leaves'}"


# The tab that prunes a version again: the slider, which it loads on demand.


@requires("edit")
def show_slider(name: str, number: int) -> str:
    from graftwood.versions import inspecting

    version = find_version(name, number)
    path = inspecting.pruning_path(service().backend, name, number)
    slider, test_is_gone = slider_of(version, path), _test_is_gone(version)
    if test_is_gone:  # A prune job would otherwise inherit it, and be refused.
        for stop in slider.stops:
            stop["request"]["test_dataset"] = None
    return render_template(
        "version/slider.html", version=version, slider=slider, test_is_gone=test_is_gone
    )


def _test_is_gone(version: Version) -> bool:
    test = version.options.get("test_dataset")
    with transaction() as session:
        return test is not None and session.get(Dataset, test) is None
