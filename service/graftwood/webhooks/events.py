"""What a webhook can be told. No event holds a cell, or any text that might quote one.

This module imports nothing heavy, so that the command line can list the events.
"""

from typing import TypedDict

EVENTS = {
    "job.succeeded": "A job succeeded",
    "job.failed": "A job failed",
    "job.cancelled": "A job was cancelled",
    "alias.moved": "An alias or its canary changed",
    "alert.fired": "An alert fired",
    "alert.cleared": "An alert cleared",
}
TEST_EVENT = "webhook.test"  # sent on request, whatever the webhook's events are


class JobData(TypedDict):
    """`error` is the code alone, since the detail may quote a cell."""

    model: str
    job: str
    kind: str
    state: str
    version: int | None
    error: str | None


class AliasData(TypedDict):
    """The move as the history has it."""

    model: str
    alias: str
    action: str
    version: int | None
    previous: int | None
    reason: str | None
    actor: str | None


class AlertData(TypedDict):
    model: str
    alert: str
    kind: str
    version: int
    detail: str
    value: float
    expected: float
    rows: int


class TestData(TypedDict):
    webhook: str


ModelData = JobData | AliasData | AlertData
