"""The kinds of job. To add one, write its two functions and give each a row here."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.jobs.kinds import checks
from graftwood.jobs.tasks import Tasks
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor

# Before queueing: (session, backend, model, request) -> the request with its defaults filled in.
Check = Callable[[Session, Backend, str, Mapping[str, Any]], dict[str, Any]]
# Inside the transaction that ends the job: store what was made, and return the job's result.
Store = Callable[[Session], dict[str, Any]]
# On a worker, perhaps more than once, so it must store nothing itself.
Work = Callable[[Backend, Job, Monitor], Store | Tasks]

CHECKS: dict[str, Check] = {
    "train": checks.check_train,
    "prune": checks.check_prune,
    "evaluate": checks.check_evaluate,
    "score": checks.check_score,
    "compare": checks.check_compare,
}

# By name, so that a process which only submits never loads the kernels.
WORK = {
    "train": "graftwood.jobs.kinds.train:train",
    "prune": "graftwood.jobs.kinds.train:prune",
    "evaluate": "graftwood.jobs.kinds.evaluate:evaluate_version",
    "score": "graftwood.jobs.kinds.score:score",
    "compare": "graftwood.jobs.kinds.compare:compare",
    "fold": "graftwood.jobs.kinds.compare:score",
}


def load_work(kind: str) -> Work:
    work: Work = pkgutil.resolve_name(WORK[kind])
    return work
