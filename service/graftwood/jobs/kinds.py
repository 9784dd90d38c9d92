"""The kinds of job. To add one, write its two functions and give it a row here."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from graftwood.jobs import checks
from graftwood.jobs.backend import Backend
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor

# Before queueing: (session, backend, model, request) -> the request with its defaults filled in.
Check = Callable[[Session, Backend, str, Mapping[str, Any]], dict[str, Any]]
# Inside the transaction that ends the job: store what was made, and return the job's result.
Store = Callable[[Session], dict[str, Any]]
# On a worker, perhaps more than once, so it must store nothing itself.
Work = Callable[[Backend, Job, Monitor], Store]


@dataclass(frozen=True)
class Kind:
    check: Check
    work_name: str  # by name, so that a process which only submits never loads the kernels

    def load(self) -> Work:
        work: Work = pkgutil.resolve_name(self.work_name)
        return work


KINDS = {
    "train": Kind(checks.check_train, "graftwood.jobs.training:train"),
    "prune": Kind(checks.check_prune, "graftwood.jobs.training:prune"),
}
