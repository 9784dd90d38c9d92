"""The slider that goes through a version's smaller and larger trees: its stops and its plot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from flask import render_template

from graftwood.registry.evaluations import evaluator_of
from graftwood.registry.records import Version
from graftwood.trees.evaluation.metrics import Evaluator, Metric
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.pruning.records import PathJson
from graftwood.trees.wording import in_full, shortest
from graftwood.versions.edits.request import is_edited
from graftwood.web.access import requires
from graftwood.web.context import service
from graftwood.web.dashboard.plot import Line, Plot, Point
from graftwood.web.dashboard.version.viewer import find_version, without_lost_test

Step = Mapping[str, Any]
"""A `PathStep`, read by keys that depend on the path and the target."""
Legend = list[tuple[str, str]]
"""The style and the name of each line in a plot."""
VALIDATED = (
    "Cross-validated figures are held out, but optimistic for a size that is chosen by them."
)
NOT_VALIDATED = "Training {} flatters larger trees. Train with folds for held-out figures."


class Slider(NamedTuple):
    """The slider through a version's smaller and larger trees.

    Each stop has its `text`, the `view` that draws its tree, and the `request` that saves it.
    """

    title: str
    ends: tuple[str, str]
    stops: list[dict[str, Any]]
    start: int
    plot: Plot
    legend: Legend
    note: str


def slider_of(version: Version, path: PathJson) -> Slider:
    """The slider for a pruning path, set at the version's own tree."""
    leaves, evaluator = version.metrics["size"]["pruned"]["leaves"], evaluator_of(version)
    # A path's training figures are weighted as the pruner saw them, and the heading's are not.
    weighted = "class-weighted " if version.options.get("class_weights") else ""
    trained = f"{weighted}training {evaluator.loss.title}"
    if path["method"] == "size":
        ranks = version.options["growth"].get("objective") == "log_loss"
        return _by_size(path, leaves, version.options.get("max_leaves"), evaluator, ranks, trained)
    steps: Sequence[Step] = path["steps"]
    settings = [step[path["parameter"]] for step in steps]
    if path["parameter"] == "alpha":
        settings = list(map(_short_alpha, settings, [*settings[1:], math.inf]))
    own = version.options["pruning"].get(path["parameter"])
    return _by_pruning(path, list(map(in_full, settings)), leaves, own, evaluator.loss, trained)


def _short_alpha(alpha: float, next_alpha: float) -> float:
    """The shortest decimal that gives the same tree, since it may be typed in."""
    return shortest(alpha, lambda each: alpha <= each < next_alpha - TIE) if alpha else alpha


def _by_pruning(
    path: PathJson, settings: list[str], leaves: int, own: float | None, loss: Metric, trained: str
) -> Slider:
    steps: Sequence[Step] = path["steps"]
    parameter = path["parameter"]
    start = min(steps, key=lambda step: (step[parameter] != own, abs(step["leaves"] - leaves)))

    def points(rate: str) -> list[Point]:
        return [
            Point(s["leaves"], s[rate], f"{parameter} {setting}: {loss.written(s[rate])}")
            for s, setting in zip(steps, settings, strict=True)
        ]

    dots, training = points(f"estimated_{loss.key}"), points(f"training_{loss.key}")
    stops = [
        {
            "text": f"{setting} gives {_leaves(step)}",
            "view": {parameter: step[parameter]},
            "request": {"pruning": step["pruning"]},
        }
        for step, setting in zip(steps, settings, strict=True)
    ]
    plot = _plot(loss, dots, training)
    lines = [("main", "pessimistic estimate"), ("faint", trained)]
    legend = lines if path["method"] == "ebp" else []
    title, ends = parameter.capitalize(), ("prune lightly", "prune hard")
    return Slider(title, ends, stops, steps.index(start), plot, legend, path["note"])


def _by_size(
    path: PathJson, leaves: int, budget: int | None, own: Evaluator, ranks: bool, trained: str
) -> Slider:
    steps: list[Step] = sorted(path["steps"], key=lambda step: step["max_leaves"])
    start = min(
        steps, key=lambda step: (abs(step["leaves"] - leaves), step["max_leaves"] != budget)
    )
    stops = [
        {
            "text": _size_text(step, own, trained),
            "view": {"max_leaves": step["max_leaves"]},
            "request": {"pruning": step["pruning"], "max_leaves": step["max_leaves"]},
        }
        for step in steps
    ]
    plot, legend = _size_plot(steps, own, ranks, trained)
    ends = "fewer leaves", "more leaves"
    is_validated = any(step["cross_validation"] for step in steps)
    note = VALIDATED if is_validated else NOT_VALIDATED.format(own.loss.title)
    return Slider("Size", ends, stops, steps.index(start), plot, legend, note)


def _size_plot(steps: list[Step], own: Evaluator, ranks: bool, trained: str) -> tuple[Plot, Legend]:
    """Plot by size the metric that the tree was grown for, if the folds have it for every size."""

    def points(figures: list[float]) -> list[Point]:
        pairs = zip(steps, figures, strict=True)
        return [Point(step["leaves"], y, _size_text(step, own, trained)) for step, y in pairs]

    loss, reports = own.loss, [step["cross_validation"] for step in steps]
    training = points([step[f"training_{loss.key}"] for step in steps])
    if not all(reports):
        return _plot(loss, training), [("main", trained)]
    for score in _scores(own) if ranks else ():
        if None not in (figures := [report[score.key] for report in reports]):
            return _plot(score, points(figures)), [("main", f"cross-validated {score.title}")]
    plot = _plot(loss, points([report[loss.key] for report in reports]), training)
    return plot, [("main", f"cross-validated {loss.title}"), ("faint", trained)]


def _plot(metric: Metric, dots: list[Point], faint: list[Point] | None = None) -> Plot:
    lines = [*([Line(faint, "faint")] if faint else []), Line(dots, "main")]
    plot = Plot.by_size(dots, metric.heading, lines)
    return replace(plot, y=replace(plot.y, is_percent=metric.is_share))


def _scores(own: Evaluator) -> list[Metric]:
    """The metrics, beside the loss, for which more is better."""
    return [metric for metric in own.further if metric.higher_is_better]


def _size_text(step: Step, own: Evaluator, trained: str) -> str:
    report, loss = step["cross_validation"], own.loss
    if not report:
        training = loss.written(step[f"training_{loss.key}"])
        return f"{_leaves(step)}, {training} {trained}"
    known = (metric for metric in (loss, *_scores(own)) if metric.of(report) is not None)
    figures = (f"{metric.title} {metric.written(metric.of(report))}" for metric in known)
    return f"{_leaves(step)}, cross-validated {' and '.join(figures)}"


def _leaves(step: Step) -> str:
    return f"{step['leaves']:,} {'leaf' if step['leaves'] == 1 else 'leaves'}"


@requires("edit")
def show_slider(name: str, number: int) -> str:
    from graftwood.versions import inspecting  # it loads the kernels

    version, backend = find_version(name, number), service().backend
    path = inspecting.pruning_path(backend, name, number, None if _has_dial(version) else "size")
    if len({step["leaves"] for step in path["steps"]}) == 1:  # the pruner's setting changes nothing
        path = inspecting.pruning_path(backend, name, number, "size")
    slider, lost_test = slider_of(version, path), without_lost_test(version)
    for stop in slider.stops:
        stop["request"] |= lost_test
    return render_template(
        "version/slider.html", version=version, slider=slider, without_lost_test=lost_test
    )


def _has_dial(version: Version) -> bool:
    """Whether one setting of its pruner gave the version's tree, and others give other sizes."""
    options = version.options
    is_held = options.get("max_leaves") or is_edited(version)
    return options["pruning"]["method"] in ("ebp", "ccp") and not is_held
