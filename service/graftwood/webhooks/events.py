"""The events that a webhook can subscribe to, and their payloads, which never quote a cell.

This module imports nothing heavy, so that the command line can list the events.
"""

from typing import Annotated, Literal, TypedDict

from graftwood.declaration import Option

Event = Literal[
    "job.succeeded", "job.failed", "job.cancelled", "alias.moved", "alert.fired", "alert.cleared"
]
AlertKind = Literal["drift", "fallbacks", "accuracy"]
DeliveryState = Literal["pending", "delivered", "failed"]
EVENTS: dict[Event, str] = {
    "job.succeeded": "A job succeeded",
    "job.failed": "A job failed",
    "job.cancelled": "A job was cancelled",
    "alias.moved": "An alias or its canary changed",
    "alert.fired": "An alert fired",
    "alert.cleared": "An alert cleared",
}
TEST_EVENT = "webhook.test"  # sent on request, whatever the webhook's events are


class JobData(TypedDict):
    """The payload of a job event. `error` is only the code, since the detail may quote a cell."""

    model: str
    job: str
    kind: str
    state: str
    version: int | None
    error: str | None


class AliasData(TypedDict):
    """The payload of `alias.moved`, with the same facts as the history's event."""

    model: str
    alias: str
    action: str
    version: int | None
    previous: int | None
    reason: str | None
    actor: str | None


class AlertFacts(TypedDict):
    model: str
    version: int
    kind: AlertKind
    detail: str
    value: Annotated[
        float, Option("A branch's share of rows, the share that fell back, or a metric.")
    ]
    expected: Annotated[float, Option("What `value` is held against.")]
    rows: Annotated[int, Option("The recent rows that were looked at.")]


class AlertData(AlertFacts):
    alert: str


class TestData(TypedDict):
    webhook: str


ModelData = JobData | AliasData | AlertData
