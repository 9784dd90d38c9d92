"""Figures for Prometheus. They come from the database, so any server gives those of all."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from flask import Response

from graftwood.jobs import figures
from graftwood.registry.traffic import read_counters
from graftwood.serving.traffic.recorder import BUCKETS
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.context import service, transaction

routes = RouteGroup("Metrics", "For Prometheus.", prefix="")
COUNTERS = {
    "requests": ("http_requests_total", "Requests answered.", ("route", "status")),
    "rows": ("predicted_rows_total", "Rows predicted over HTTP.", ("model",)),
    "fallbacks": ("fallbacks_total", "Rows that fell back.", ("model", "reason")),
}


@routes.add("GET", "/metrics", role="edit", also_returns={"text/plain": {"type": "string"}})
def get_metrics() -> Response:
    """Requests, latency, fallbacks, the queue and job times"""
    service().recorder.flush()
    with transaction() as session:
        counters, durations = read_counters(session), figures.durations(session)
        jobs = {state: figures.count_jobs(session, state) for state in ("queued", "running")}
    lines = list(_requests(counters))
    for state, number in jobs.items():
        lines += [
            *_head(f"jobs_{state}", "gauge", f"Jobs {state} now."),
            _sample(f"jobs_{state}", {}, number),
        ]
    lines += _head(name := "job_duration_seconds", "histogram", "From a job's start to its end.")
    for kind, state, seconds, number, *within in durations:
        buckets = zip((*figures.BUCKETS, "+Inf"), (*within, number), strict=True)
        lines += _histogram(name, {"kind": kind, "state": state}, buckets, seconds)
    return Response(
        "\n".join(lines) + "\n", content_type="text/plain; version=0.0.4; charset=utf-8"
    )


def _requests(counters: Mapping[tuple[str, ...], int]) -> Iterator[str]:
    for kind, (name, about, labels) in COUNTERS.items():
        yield from _head(name, "counter", about)
        for key, number in counters.items():
            if key[0] == kind:
                yield _sample(name, dict(zip(labels, key[1:], strict=True)), number)
    yield from _head(
        name := "http_request_duration_seconds", "histogram", "Time in the application."
    )
    edges = [*map(str, BUCKETS), "+Inf"]
    for (kind, route, *_), microseconds in counters.items():
        if kind == "microseconds":
            within = accumulate(counters.get(("bucket", route, edge), 0) for edge in edges)
            buckets = zip(edges, within, strict=True)
            yield from _histogram(name, {"route": route}, buckets, microseconds / 1e6)


def _head(name: str, kind: str, about: str) -> list[str]:
    return [f"# HELP graftwood_{name} {about}", f"# TYPE graftwood_{name} {kind}"]


def _histogram(
    name: str, labels: dict[str, str], buckets: Iterable[tuple[object, int]], seconds: float
) -> Iterator[str]:
    for edge, number in buckets:
        yield _sample(f"{name}_bucket", labels | {"le": str(edge)}, number)
    yield _sample(f"{name}_count", labels, number)
    yield _sample(f"{name}_sum", labels, seconds)


def _sample(name: str, labels: Mapping[str, str], value: float) -> str:
    # RouteGroup and model names hold nothing that needs escaping.
    listed = ",".join(f'{label}="{text}"' for label, text in labels.items())
    return f"graftwood_{name}{f'{{{listed}}}' if labels else ''} {value}"
