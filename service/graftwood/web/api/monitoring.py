"""Health checks for supervisors and load balancers, and metrics for Prometheus.

The metrics come from the database, so any one server reports for all.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from flask import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy.orm import Session

from graftwood.jobs import ledger
from graftwood.jobs.compile_lock import is_compiling
from graftwood.log.store import shipping
from graftwood.registry.records import UNFINISHED_STATES
from graftwood.registry.traffic import read_counters
from graftwood.resources import Health
from graftwood.serving.traffic import BUCKETS
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction
from graftwood.webhooks.alerts import list_alerts
from graftwood.webhooks.deliveries import count_deliveries

health = RouteGroup("Health", "Probes that need no key.", prefix="")
metrics = RouteGroup("Metrics", "For Prometheus.", prefix="")
COUNTERS = {
    "requests": ("http_requests_total", "Requests answered.", ("route", "status")),
    "rows": ("predicted_rows_total", "Rows predicted over HTTP.", ("model",)),
    "fallbacks": ("fallbacks_total", "Rows that fell back.", ("model", "reason")),
}


@health.add("GET", "/healthz", role="open", returns=Health)
def check_health() -> Health:
    """Whether the process is alive"""
    return {"status": "ok"}


@health.add("GET", "/ping", role="open", returns=Health, refuses=[503], operation="ping")
@health.add("GET", "/readyz", role="open", returns=Health, refuses=[503])
def check_readiness() -> Health:
    """Whether the process can serve

    It stays ready for as long as it may serve its last known keys and aliases, so that a database
    outage does not take every server out of a load balancer at once. The status is then
    `degraded`, as it is when the database has not answered for two seconds. It is not ready once a
    newer release has migrated the database.

    It is also `degraded`, with `spool` saying `full`, while logged models refuse to answer for
    want of room in the spool. Other models go on answering.

    It is `compiling` while a worker on this machine compiles the learner, which only
    jobs wait for.
    """
    service().spool.check_owner()
    is_current = service().catalog.is_current()
    if service().spool.is_refusing:
        return {"status": "degraded", "spool": "full"}
    if not is_current:
        return {"status": "degraded"}
    return {"status": "compiling" if is_compiling() else "ok"}


@metrics.add("GET", "/metrics", role="edit", also_returns={"text/plain": {"type": "string"}})
def get_metrics() -> Response:
    """Requests, latency, fallbacks, the queue, job times, alerts and webhooks"""
    service().recorder.flush()
    return Response(generate_latest(DatabaseCollector()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class DatabaseCollector(Collector):
    """Reads every metric from the database at each scrape."""

    def collect(self) -> Iterator[Metric]:
        with transaction() as session:
            counters, durations = read_counters(session), ledger.durations(session)
            jobs = {state: ledger.count_jobs(session, state) for state in UNFINISHED_STATES}
            gauges = [_alerts(session), *_deliveries(session), *_spools(session)]
        yield from _totals(counters)
        yield _request_durations(counters)
        for state, number in jobs.items():
            yield GaugeMetricFamily(f"graftwood_jobs_{state}", f"Jobs {state} now.", value=number)
        yield _job_durations(durations)
        yield from gauges


def _totals(counters: Mapping[tuple[str, ...], int]) -> Iterator[Metric]:
    for kind, (name, about, labels) in COUNTERS.items():
        family = CounterMetricFamily(f"graftwood_{name}", about, labels=labels)
        for key, number in counters.items():
            if key[0] == kind:
                family.add_metric(key[1:], number)
        yield family


def _request_durations(counters: Mapping[tuple[str, ...], int]) -> Metric:
    family = HistogramMetricFamily(
        "graftwood_http_request_duration_seconds", "Time in the application.", labels=["route"]
    )
    edges = _edges(BUCKETS)
    for (kind, route, *_), microseconds in counters.items():
        if kind == "microseconds":
            within = accumulate(counters.get(("bucket", route, edge), 0) for edge in edges)
            family.add_metric([route], list(zip(edges, within, strict=True)), microseconds / 1e6)
    return family


def _job_durations(durations: Sequence[Any]) -> Metric:
    family = HistogramMetricFamily(
        "graftwood_job_duration_seconds", "From a job's start to its end.", labels=["kind", "state"]
    )
    for kind, state, seconds, number, *within in durations:
        buckets = zip(_edges(ledger.BUCKETS), (*within, number), strict=True)
        family.add_metric([kind, state], list(buckets), seconds)
    return family


def _alerts(session: Session) -> Metric:
    family = GaugeMetricFamily(
        "graftwood_alert", "1 for each alert that is firing.", labels=["model", "version", "kind"]
    )
    for alert in list_alerts(session):
        family.add_metric([alert.model, str(alert.version), alert.kind], 1)
    return family


def _deliveries(session: Session) -> Iterator[Metric]:
    for state, about in (("pending", "still to be delivered"), ("failed", "that were given up")):
        number = sum(count_deliveries(session, state).values())
        yield GaugeMetricFamily(
            f"graftwood_deliveries_{state}", f"Webhook messages {about}.", value=number
        )


def _spools(session: Session) -> Iterator[Metric]:
    found = shipping.read_figures(session)
    for name, about, value in (
        ("spool_bytes", "Bytes of entries not yet in the database.", found.waiting_bytes),
        ("spool_refusing", "Server processes whose spool takes no entries.", found.refusing),
        ("log_gaps", "Gaps in the prediction logs.", found.gaps),
    ):
        yield GaugeMetricFamily(f"graftwood_{name}", about, value=value)


def _edges(buckets: Sequence[float]) -> list[str]:
    """The `le` labels. Queries match them as text, so "1" must not become "1.0"."""
    return [*map(str, buckets), "+Inf"]
