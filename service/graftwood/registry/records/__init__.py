"""The database's tables. A change here needs a migration; a test compares the two."""

from graftwood.registry.records import log, shipping, webhooks
from graftwood.registry.records.access import Event, Key, SignIn
from graftwood.registry.records.base import JobError, Record
from graftwood.registry.records.datasets import Dataset
from graftwood.registry.records.jobs import Job
from graftwood.registry.records.models import (
    Alias,
    Evaluation,
    Model,
    Revision,
    Version,
    VersionPart,
)
from graftwood.registry.records.traffic import Total, Traffic

__all__ = [
    "Alias",
    "Dataset",
    "Evaluation",
    "Event",
    "Job",
    "JobError",
    "Key",
    "Model",
    "Record",
    "Revision",
    "SignIn",
    "Total",
    "Traffic",
    "Version",
    "VersionPart",
    "log",
    "shipping",
    "webhooks",
]
