"""The traffic section of a version's page."""

from datetime import UTC, datetime
from typing import Any

from flask import Blueprint, render_template

from graftwood.web.access import requires
from graftwood.web.api.arguments import read_query
from graftwood.web.api.traffic import TrafficQuerySchema, read_traffic
from graftwood.web.context import service
from graftwood.web.dashboard.plot import Axis, Line, Plot, Point
from graftwood.web.dashboard.wording import percent

pages = Blueprint("traffic", __name__)
MOST_CLASSES, MOST_MARKS = 7, 200


@pages.get("/models/<name>/versions/<int:number>/traffic")
@requires("edit")
def show_traffic(name: str, number: int) -> str:
    report = read_traffic(name, number, **read_query(TrafficQuerySchema()))
    tree = service().catalog.choose(name, number)[1].tree
    commonest = sorted(report["classes"], key=report["classes"].get, reverse=True)[:MOST_CLASSES]
    classes = [(label, each) for label, each in enumerate(tree.classes) if each in commonest]
    marks = {each["node"]: "fell back" for each in report["fallbacks_by_node"][: MOST_MARKS // 2]}
    marks |= {
        each["node"]: f"{each['training_share']:.0%} → {each['share']:.0%}"
        for each in report["departures"]
    }
    return render_template(
        "traffic.html",
        url=f"/models/{name}/versions/{number}",
        report=report,
        classes=classes,
        marks=marks,
        plots=_plots(report, classes) if report["rows"] else [],
    )


def _plots(report: dict[str, Any], classes: list[tuple[int, str]]) -> list[Plot]:
    now, hours = datetime.now(UTC).timestamp() // 3600, report["hours"]
    unit, word = (1, "Hours") if hours <= 48 else (24, "Days")
    series = [
        ((datetime.fromisoformat(each["hour"]).timestamp() // 3600 - now) / unit, each)
        for each in report["series"]
        if each["rows"]
    ]
    x = Axis.covering(f"{word} from now", [-hours / unit, 0])
    rows = [Point(at, each["rows"], f"{each['rows']:,} rows", "main") for at, each in series]
    lines = [
        Line(
            [
                _share(at, each["classes"].get(name, 0), each, f"c{label % 8}")
                for at, each in series
            ],
            f"c{label % 8}",
        )
        for label, name in classes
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


def _share(at: float, rows: int, hour: dict[str, Any], style: str) -> Point:
    return Point(at, rows / hour["rows"], percent(rows / hour["rows"]), style)
