"""The Use it tab: scoring a file, the note, exports and deletion."""

from typing import Any

from graftwood.registry import datasets
from graftwood.registry.log import switch
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS
from graftwood.trees.exports.sql.blending import can_blend
from graftwood.trees.exports.stopping import stopping_warning
from graftwood.versions.stopping import stopping_count
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version.subject import Subject


def context(subject: Subject) -> dict[str, Any]:
    with transaction() as session:
        stored = datasets.list_datasets(session).items
        logged = switch.entries_of(session, subject.version.model, subject.version.number)
    stopped = stopping_count(service().backend, subject.version)
    return {
        "datasets": stored,
        "logged": logged,
        "formats": FORMATS,
        "version_formats": VERSION_FORMATS,
        "stopping": stopping_warning(subject.tree, stopped),
        "can_blend": can_blend(subject.tree),
    }
