"""How a model's logged answers turned out: by version, over time, and leaf by leaf."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NamedTuple, get_args

import numpy as np
from flask import Blueprint, render_template, request
from marshmallow import Schema, fields, validate

from graftwood.log.live.figures import (
    IntervalSide,
    LeafFigures,
    LivePerformance,
    Period,
    PeriodFigures,
    VersionFigures,
    standing,
)
from graftwood.log.live.performance import measure
from graftwood.log.store import logs, shipping
from graftwood.registry import datasets
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.evaluations import best_reports
from graftwood.trees.conditions import Condition, conditions
from graftwood.trees.tree import Tree
from graftwood.web.access import requires
from graftwood.web.api.arguments import load
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.version.subject import find_version, outline_of
from graftwood.web.dashboard.wording import figure, percent
from graftwood.webhooks.alerts import list_alerts

# Live figures over time, as charts.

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


# A version's leaves on live rows: each one's predicted ("promised") rate against the real one.

FEWEST_PLOTTED = 10  # outcomes; with fewer, a leaf's interval fills the plot
FALSE_ALARMS = 0.025
"""The significance level, over all leaves together, for saying that a leaf fell short."""
ROUNDING = 1e-6  # so that a promise of 0% or 100% has a logarithm


class LiveLeaf(NamedTuple):
    """A row of the table of leaves.

    `standing` says whether the real rate is clearly above or below the predicted one. The row for
    blended answers has no `rule`.
    """

    figures: LeafFigures
    standing: IntervalSide
    rule: Sequence[Condition] = ()
    segment: str | None = None
    is_test: bool = False
    cases: float | None = None  # the training cases that its predicted rate comes from


def live_leaves(leaves: Sequence[LeafFigures], tree: Tree | None) -> list[LiveLeaf]:
    """The table of leaves: first those that fell short, and then the busiest.

    `tree` is None for a deleted version.
    """
    judged = sum(leaf.rows_with_outcome > 0 for leaf in leaves)
    described = [_describe(leaf, _standing(leaf, judged), tree) for leaf in leaves]
    return sorted(
        described, key=lambda leaf: (leaf.standing != "below", -leaf.figures.rows_with_outcome)
    )


def _standing(leaf: LeafFigures, judged: int) -> IntervalSide:
    """Whether a leaf's real rate is clearly above or below its predicted one.

    This is the exact binomial test, with Bonferroni's correction for the `judged` leaves.
    """
    if leaf.rate is None or leaf.promised is None:
        return None
    rows, right = leaf.rows_with_outcome, leaf.outcomes.get(leaf.label, 0)
    promised = min(max(leaf.promised, ROUNDING), 1 - ROUNDING)
    if leaf.rate < promised:
        return "below" if _at_most(right, rows, promised) < FALSE_ALARMS / judged else None
    return "above" if _at_most(rows - right, rows, 1 - promised) < FALSE_ALARMS / judged else None


def _at_most(hits: int, rows: int, chance: float) -> float:
    """The binomial probability of no more than `hits`, which must not be above the mean."""
    ways = math.lgamma(rows + 1) - math.lgamma(hits + 1) - math.lgamma(rows - hits + 1)
    exactly = math.exp(ways + hits * math.log(chance) + (rows - hits) * math.log1p(-chance))
    # Each smaller count's probability, as a share of this one's, so that nothing overflows.
    fewer = np.arange(hits, 0, -1)
    return exactly * (1 + float(np.cumprod(fewer / (rows - fewer + 1) * (1 / chance - 1)).sum()))


def _describe(leaf: LeafFigures, found: IntervalSide, tree: Tree | None) -> LiveLeaf:
    node = leaf.node
    if tree is None or node is None:
        return LiveLeaf(leaf, found)
    rule, is_test = conditions(tree, node), not tree.is_leaf[node]
    return LiveLeaf(leaf, found, rule, tree.names.get(node), is_test, float(tree.weight[node]))


def promised_against_real(leaves: Sequence[LiveLeaf]) -> Plot | None:
    dots, lines = [], []
    for leaf in reversed(leaves):  # so that those that fell short are drawn on top
        each, style = leaf.figures, "short" if leaf.standing == "below" else "main"
        if each.rows_with_outcome < FEWEST_PLOTTED:
            continue
        if each.promised is None or each.rate is None or each.interval is None:
            continue
        text = (
            f"{'Blends' if each.node is None else f'Node {each.node}'}: promised "
            f"{percent(each.promised)}, right on {percent(each.rate)} of {each.rows_with_outcome:,}"
        )
        dots.append(Point(each.promised, each.rate, text, style))
        lines.append(Line([Point(each.promised, end) for end in each.interval], f"{style} thin"))
    if not dots:
        return None
    lowest = min(min(line.points[0].x, line.points[0].y) for line in lines)
    ticks = Axis.covering("", [min(lowest, 0.9), 1], True).ticks
    diagonal = Line([Point(ticks[0], ticks[0]), Point(1, 1)], "faint")
    axes = Axis("Promised", ticks, True), Axis("Really right", ticks, True)
    return Plot(*axes, dots, [diagonal, *lines])


# The page itself.

pages = Blueprint("performance", __name__)
MOST_PERIOD_LINES = 400


class ShownQuerySchema(Schema):
    version = fields.Integer(load_default=None)
    period = fields.String(load_default="week", validate=validate.OneOf(get_args(Period)))
    since = fields.Date(load_default=None)


@pages.get("/models/<name>/performance")
@requires("edit")
def show_performance(name: str) -> str:
    given = {key: value for key, value in request.args.items() if value}
    query = load(ShownQuerySchema(), given, "query")
    service().shipper.catch_up()
    with transaction() as session:
        log, gaps = logs.state(session, name), shipping.read_gaps(session, name)
        alerts = list_alerts(session, name)
        live = measure(session, name, query["period"], query["since"])
        guards, stored = guards_for(session, name), datasets.list_datasets(session).items
    shown = _chosen(live, query["version"], guards.aliases.get(PRODUCTION))
    periods = [(each.version, period) for each in live.versions for period in each.periods]
    periods.sort(key=lambda line: line[1].start, reverse=True)
    return render_template(
        "live/performance.html",
        name=name,
        log=log,
        gaps=gaps,
        alerts=alerts,
        guards=guards,
        datasets=stored,
        live=live,
        wanted=query["version"],
        shown=shown,
        charts=over_time(live),
        periods=periods[:MOST_PERIOD_LINES],
        periods_left_out=len(periods[MOST_PERIOD_LINES:]),
        **(_against_promises(name, shown) if shown and shown.rows_with_outcome else {}),
    )


def _chosen(
    live: LivePerformance, wanted: int | None, production: int | None
) -> VersionFigures | None:
    """The `wanted` version, else production if it has outcomes, else the newest that has."""
    if wanted is not None:
        return next((each for each in live.versions if each.version == wanted), None)
    return max(
        live.versions,
        key=lambda each: (each.rows_with_outcome > 0, each.version == production, each.version),
        default=None,
    )


def _against_promises(model: str, shown: VersionFigures) -> dict[str, Any]:
    """Template variables that compare a version's live figures with its held-out ones and tree."""
    tree, held_out = None, None
    if not shown.deleted:
        version = find_version(model, shown.version)
        tree = outline_of(version, "pruned").tree
        with transaction() as session:
            held_out = best_reports(session, [version])[version.id]
    expected = held_out.report["accuracy_interval"] if held_out else None
    leaves = live_leaves(shown.leaves, tree)
    return {
        "held_out": held_out,
        "standing": standing(shown.accuracy_interval, expected),
        "leaves": leaves,
        "leaf_plot": promised_against_real(leaves),
        "fewest_plotted": FEWEST_PLOTTED,
    }
