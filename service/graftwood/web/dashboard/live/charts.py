"""Live figures over time, as charts."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from graftwood.versions.live.figures import LivePerformance, PeriodFigures, VersionFigures
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.wording import figure, percent

MOST_VERSIONS, MOST_TICKS = 6, 4
MOST_INTERVALS = 60  # periods; more bars than this would hide the line


class Chart(NamedTuple):
    """`legend` has a style and a label for each line."""

    caption: str
    plot: Plot
    legend: list[tuple[str, str]]


def over_time(live: LivePerformance) -> list[Chart]:
    """Each chart that there are figures for. A single period makes none."""
    if len(live.periods) < 2:
        return []
    days = _days([period.start for period in live.periods], live.period)
    versions = [each for each in live.versions if each.rows_with_outcome][:MOST_VERSIONS]
    has_bars = len(live.periods) <= MOST_INTERVALS
    charts = [_accuracy(days, versions, has_bars), _auc(days, versions), _volume(days, live)]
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


def _accuracy(days: Axis, versions: Sequence[VersionFigures], has_bars: bool) -> Chart | None:
    lines, legend = _by_version(versions, lambda period: period.accuracy, percent)
    bars = [
        Line([Point(period.start.toordinal(), end) for end in interval], f"{_style(each)} thin")
        for each in versions
        for period in each.periods
        if has_bars and (interval := period.accuracy_interval)
    ]
    if not lines:
        return None
    rates = [point.y for line in (*bars, *lines) for point in line.points]
    y = Axis.covering("Accuracy", [min(*rates, 0.95), *rates], True)
    caption = "Accuracy, with 95% intervals" if has_bars else "Accuracy"
    return Chart(caption, Plot(days, y, _dots(lines), [*bars, *lines]), legend)


def _auc(days: Axis, versions: Sequence[VersionFigures]) -> Chart | None:
    lines, legend = _by_version(versions, lambda period: period.auc, figure)
    if not lines:
        return None
    dots = _dots(lines)
    is_above_chance = min(dot.y for dot in dots) >= 0.5
    ticks = (0.5, 0.6, 0.7, 0.8, 0.9, 1) if is_above_chance else (0, 0.25, 0.5, 0.75, 1)
    return Chart("AUC: how well it ranks", Plot(days, Axis("AUC", ticks), dots, lines), legend)


def _by_version(
    versions: Sequence[VersionFigures],
    measure: Callable[[PeriodFigures], float | None],
    show: Callable[[float], str],
) -> tuple[list[Line], list[tuple[str, str]]]:
    lines, legend = [], []
    for each in versions:
        points = [
            _point(period, found, f"{show(found)} on {period.rows_with_outcome:,}", _style(each))
            for period in each.periods
            if (found := measure(period)) is not None
        ]
        if points:
            lines.append(Line(points, _style(each)))
            label = f"version {each.version} ({each.rows_with_outcome:,} with an outcome)"
            legend.append((_style(each), label))
    return lines, legend


def _volume(days: Axis, live: LivePerformance) -> Chart:
    answers = [_point(each, each.rows, f"{each.rows:,}", "faint") for each in live.periods]
    known = [
        _point(each, each.rows_with_outcome, f"{each.rows_with_outcome:,}", "main")
        for each in live.periods
    ]
    lines = [Line(answers, "faint"), Line(known, "main")]
    y = Axis.covering("Answers", [0, *(point.y for point in answers)])
    legend = [
        ("faint", f"all {live.rows:,}"),
        ("main", f"the {live.rows_with_outcome:,} with an outcome"),
    ]
    return Chart("Answers of all versions", Plot(days, y, _dots(lines), lines), legend)


def _point(period: PeriodFigures, y: float, text: str, style: str) -> Point:
    return Point(period.start.toordinal(), y, f"{period.start}: {text} answers", style)


def _dots(lines: Sequence[Line]) -> list[Point]:
    return [point for line in lines for point in line.points]


def _style(version: VersionFigures) -> str:
    return class_style(version.version - 1)
