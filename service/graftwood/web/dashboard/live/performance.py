"""How a model's logged answers turned out: by version, over time, and leaf by leaf."""

from typing import Any, get_args

from flask import Blueprint, render_template, request
from marshmallow import Schema, fields, validate

from graftwood.registry import datasets
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.evaluations import best_reports
from graftwood.registry.log import shipping, switch
from graftwood.registry.webhooks.alerts import list_alerts
from graftwood.versions.live.figures import LivePerformance, Period, VersionFigures, standing
from graftwood.versions.live.performance import measure
from graftwood.web.access import requires
from graftwood.web.api.arguments import load
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.guards import guards_for
from graftwood.web.dashboard.live.charts import over_time
from graftwood.web.dashboard.live.leaves import FEWEST_PLOTTED, live_leaves, promised_against_real
from graftwood.web.dashboard.version.subject import find_version, outline_of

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
        log, gaps = switch.state(session, name), shipping.read_gaps(session, name)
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
    """Unless one is asked for: production if it has outcomes, or else the newest that has."""
    if wanted is not None:
        return next((each for each in live.versions if each.version == wanted), None)
    return max(
        live.versions,
        key=lambda each: (each.rows_with_outcome > 0, each.version == production, each.version),
        default=None,
    )


def _against_promises(model: str, shown: VersionFigures) -> dict[str, Any]:
    """What a page needs to set a version's live figures beside its held-out ones and its tree."""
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
