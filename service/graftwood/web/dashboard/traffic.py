"""What a version's Traffic tab loads for a period."""

from collections import Counter
from datetime import UTC, datetime

from flask import Blueprint, render_template

from graftwood.serving.traffic import TrafficHour, TrafficJson
from graftwood.web.access import requires
from graftwood.web.api.arguments import read_query
from graftwood.web.api.log import TrafficQuery, get_traffic
from graftwood.web.context import service
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point, class_style
from graftwood.web.dashboard.wording import percent

pages = Blueprint("traffic", __name__)
MOST_LABELS, MOST_MARKS = 7, 200


@pages.get("/models/<name>/versions/<int:number>/traffic/counts")
@requires("edit")
def show_traffic(name: str, number: int) -> str:
    report = get_traffic(name, number, read_query(TrafficQuery))
    tree = service().catalog.choose(name, number)[1].tree
    commonest = dict(Counter(report["classes"]).most_common(MOST_LABELS))
    labels = [each for each in enumerate(tree.target.outputs[0].labels) if each[1] in commonest]
    return render_template(
        "version/traffic_counts.html",
        url=f"/models/{name}/versions/{number}",
        report=report,
        labels=labels,
        marks=_marks(report),
        plots=_plots(report, labels) if report["rows"] else [],
    )


def _marks(report: TrafficJson) -> dict[int, str]:
    """The words to show on the tree, by node."""
    fell_back = Counter[int]()
    for place in report["fallbacks_by_node"]:
        fell_back[place["node"]] += place["rows"]
    marks = {node: f"{rows:,} fell back" for node, rows in fell_back.most_common(MOST_MARKS // 2)}
    for each in report["departures"]:
        node, shift = each["node"], f"{each['training_share']:.0%} → {each['share']:.0%}"
        marks[node] = f"{shift}; {marks[node]}" if node in marks else shift
    return marks


def _plots(report: TrafficJson, labels: list[tuple[int, str]]) -> list[Plot]:
    now, hours = datetime.now(UTC).timestamp() // 3600, report["hours"]
    unit, word = (1, "Hours") if hours <= 48 else (24, "Days")
    series = [
        ((each["hour"].timestamp() // 3600 - now) / unit, each)
        for each in report["series"]
        if each["rows"]
    ]
    x = Axis.covering(f"{word} from now", [-hours / unit, 0])
    rows = [Point(at, each["rows"], f"{each['rows']:,} rows", "main") for at, each in series]
    lines = [
        Line(
            [
                _share(at, each["classes"].get(name, 0), each, class_style(label))
                for at, each in series
            ],
            class_style(label),
        )
        for label, name in labels
    ]
    lines.append(
        Line([_share(at, each["fallbacks"], each, "faint") for at, each in series], "faint")
    )
    return [
        Plot(x, Axis.covering("Rows an hour", [0, *(dot.y for dot in rows)]), rows),
        Plot(
            x,
            Axis.covering("Share of rows", [0, 1], True),
            [line.points[-1] for line in lines],
            lines,
        ),
    ]


def _share(at: float, rows: int, hour: TrafficHour, style: str) -> Point:
    return Point(at, rows / hour["rows"], percent(rows / hour["rows"]), style)
