"""The Use it tab: scoring a file, the note, exports and deletion."""

from typing import Any

from graftwood.log.store import logs
from graftwood.registry import datasets
from graftwood.trees.exports.formats import FORMATS, VERSION_FORMATS
from graftwood.web.context import transaction
from graftwood.web.dashboard.version.subject import VersionPage


def context(subject: VersionPage) -> dict[str, Any]:
    with transaction() as session:
        stored = datasets.list_datasets(session).items
        logged = logs.entries_of(session, subject.version.model, subject.version.number)
    return {
        "datasets": stored,
        "logged": logged,
        "formats": FORMATS,
        "version_formats": VERSION_FORMATS,
    }
