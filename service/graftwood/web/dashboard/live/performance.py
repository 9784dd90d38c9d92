"""How a model's logged answers turned out: by version, over time, and leaf by leaf."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from flask import Blueprint, render_template, request

from graftwood.log.live.figures import (
    LivePerformance,
    LivePeriod,
    LiveVersion,
    standing,
)
from graftwood.log.live.grading import grader_of
from graftwood.log.live.performance import measure
from graftwood.log.store import logs, shipping
from graftwood.registry import datasets
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.evaluations import best_reports
from graftwood.trees.evaluation.metrics import Metric
from graftwood.web.access import requires
from graftwood.web.api.arguments import load
from graftwood.web.api.log import PerformanceQuery
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.live import classes, numbers
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.version.viewer import find_version, outline_of

# Live figures over time, as charts.

MOST_VERSIONS, MOST_TICKS = 6, 4
MOST_INTERVALS = 60  # periods; more bars than this would hide the line


class Chart(NamedTuple):
    """`legend` has a style and a label for each line."""

    caption: str
    plot: Plot
    legend: list[tuple[str, str]]


def over_time(live: LivePerformance, metrics: Sequence[Metric]) -> list[Chart]:
    """Each chart that there are figures for. A single period makes none."""
    if len(live["periods"]) < 2:
        return []
    days = _days([period["start"] for period in live["periods"]], live["period"])
    versions = [each for each in live["versions"] if each["rows_with_outcome"]][:MOST_VERSIONS]
    has_bars = len(live["periods"]) <= MOST_INTERVALS
    further = [_further(days, versions, metric) for metric in metrics[1:]]
    charts = [_headline(days, versions, metrics[0], has_bars), *further, _volume(days, live)]
    return [chart for chart in charts if chart]


def _days(starts: Sequence[date], period: str) -> Axis:
    """An axis whose ticks are the starts of periods, evenly apart."""
    first, last = starts[0], starts[-1]
    if period == "month":
        months = _spread(12 * first.year + first.month - 1, 12 * last.year + last.month - 1, 1)
        ticks = [date(month // 12, month % 12 + 1, 1) for month in months]
    else:
        days = _spread(first.toordinal(), last.toordinal(), 7 if period == "week" else 1)
        ticks = [date.fromordinal(day) for day in days]
    labels = {
        tick.toordinal(): f"{tick:%b %y}" if period == "month" else f"{tick.day} {tick:%b}"
        for tick in ticks
    }
    years = " to ".join(dict.fromkeys((str(first.year), str(last.year))))
    return Axis(f"{period.capitalize()} of the answer, {years}", list(labels), labels=labels)


def _spread(first: int, last: int, unit: int) -> range:
    step = unit * math.ceil((last - first) / unit / MOST_TICKS)
    return range(first, last + step, step)


def _headline(
    days: Axis, versions: Sequence[LiveVersion], metric: Metric, has_bars: bool
) -> Chart | None:
    lines, legend = _by_version(versions, metric)
    bars = [
        Line([Point(period["start"].toordinal(), end) for end in interval], f"{_style(each)} thin")
        for each in versions
        for period in each["periods"]
        if has_bars and (interval := _interval(period, metric))
    ]
    if not lines:
        return None
    found = [point.y for line in (*bars, *lines) for point in line.points]
    y = _axis(metric, [*found, min(*found, 0.95)] if metric.is_share else found)
    caption = f"{metric.heading}, with 95% intervals" if has_bars else metric.heading
    return Chart(caption, Plot(days, y, _dots(lines), [*bars, *lines]), legend)


def _further(days: Axis, versions: Sequence[LiveVersion], metric: Metric) -> Chart | None:
    lines, legend = _by_version(versions, metric)
    if not (dots := _dots(lines)):
        return None
    found = [dot.y for dot in dots]
    caption, y = metric.heading, _axis(metric, found)
    if metric.key == "auc":  # whose axis starts at chance
        ticks = (0.5, 0.6, 0.7, 0.8, 0.9, 1) if min(found) >= 0.5 else (0, 0.25, 0.5, 0.75, 1)
        caption, y = "AUC: how well it ranks", Axis("AUC", ticks)
    return Chart(caption, Plot(days, y, dots, lines), legend)


def _axis(metric: Metric, values: Sequence[float]) -> Axis:
    if metric.is_share:
        return Axis.covering(metric.heading, values, True)
    return Axis.of_amounts(metric.heading, values)


def _interval(figures: Mapping[str, Any], metric: Metric) -> list[float] | None:
    return figures.get(f"{metric.key}_interval")


def _by_version(
    versions: Sequence[LiveVersion], metric: Metric
) -> tuple[list[Line], list[tuple[str, str]]]:
    lines, legend = [], []
    for each in versions:
        style = _style(each)
        points = [
            _point(
                period, found, f"{metric.written(found)} on {period['rows_with_outcome']:,}", style
            )
            for period in each["periods"]
            if (found := metric.of(period)) is not None
        ]
        if points:
            lines.append(Line(points, style))
            label = f"version {each['version']} ({each['rows_with_outcome']:,} with an outcome)"
            legend.append((style, label))
    return lines, legend


def _volume(days: Axis, live: LivePerformance) -> Chart:
    answers = [_point(each, each["rows"], f"{each['rows']:,}", "faint") for each in live["periods"]]
    known = [
        _point(each, each["rows_with_outcome"], f"{each['rows_with_outcome']:,}", "main")
        for each in live["periods"]
    ]
    lines = [Line(answers, "faint"), Line(known, "main")]
    y = Axis.covering("Answers", [0, *(point.y for point in answers)])
    legend = [
        ("faint", f"all {live['rows']:,}"),
        ("main", f"the {live['rows_with_outcome']:,} with an outcome"),
    ]
    return Chart("Answers of all versions", Plot(days, y, _dots(lines), lines), legend)


def _point(period: LivePeriod, y: float, text: str, style: str) -> Point:
    return Point(period["start"].toordinal(), y, f"{period['start']}: {text} answers", style)


def _dots(lines: Sequence[Line]) -> list[Point]:
    return [point for line in lines for point in line.points]


def _style(version: LiveVersion) -> str:
    return class_style(version["version"] - 1)


# The page itself.

pages = Blueprint("performance", __name__)
pages.add_app_template_global(classes.live_leaves)
pages.add_app_template_global(classes.promised_against_real)
pages.add_app_template_global(numbers.numeric_leaves)
pages.add_app_template_global(numbers.predicted_against_actual, "live_leaf_plot")
MOST_PERIOD_LINES = 400


@dataclass(frozen=True, kw_only=True)
class ShownQuery(PerformanceQuery):
    version: int | None = None


@pages.get("/models/<name>/performance")
@requires("edit")
def show_performance(name: str) -> str:
    given = {key: value for key, value in request.args.items() if value}
    query = load(ShownQuery, given, "query")
    service().shipper.catch_up()
    with transaction() as session:
        log, gaps = logs.state(session, name), shipping.read_gaps(session, name)
        live = measure(session, name, query.period, query.since)
        grader = grader_of(session, name)
        guards, stored = guards_for(session, name), datasets.list_datasets(session).items
    shown = _chosen(live, query.version, guards.aliases.get(PRODUCTION))
    periods = [(each["version"], period) for each in live["versions"] for period in each["periods"]]
    periods.sort(key=lambda line: line[1]["start"], reverse=True)
    return render_template(
        "live/performance.html",
        name=name,
        log=log,
        gaps=gaps,
        guards=guards,
        datasets=stored,
        live=live,
        wanted=query.version,
        shown=shown,
        grader=grader,
        charts=over_time(live, grader.metrics),
        periods=periods[:MOST_PERIOD_LINES],
        periods_left_out=len(periods[MOST_PERIOD_LINES:]),
        **(
            _as_trained(name, shown, grader.metrics[0])
            if shown and shown["rows_with_outcome"]
            else {}
        ),
    )


def _chosen(
    live: LivePerformance, wanted: int | None, production: int | None
) -> LiveVersion | None:
    """The `wanted` version, else production if it has outcomes, else the newest that has."""
    if wanted is not None:
        return next((each for each in live["versions"] if each["version"] == wanted), None)
    return max(
        live["versions"],
        key=lambda each: (
            each["rows_with_outcome"] > 0,
            each["version"] == production,
            each["version"],
        ),
        default=None,
    )


def _as_trained(model: str, shown: LiveVersion, headline: Metric) -> dict[str, Any]:
    """Template variables that set a version's live figures against its tree and its report."""
    if shown["deleted"]:
        return {"tree": None, "held_out": None}
    version = find_version(model, shown["version"])
    with transaction() as session:
        held_out = best_reports(session, [version])[version.id]
    expected = _interval(held_out.report, headline) if held_out else None
    return {
        "tree": outline_of(version, "pruned").tree,
        "held_out": held_out,
        "standing": standing(_interval(shown, headline), expected, headline.higher_is_better),
    }
