"""Recording what came of a model's answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.upload import columns_of
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.wording import shown
from graftwood.registry import versions
from graftwood.registry.log.erasure import note_outcome_dataset
from graftwood.registry.log.logs import find_log
from graftwood.registry.log.outcomes import IDS_AT_ONCE, add_outcomes
from graftwood.registry.models import get_model
from graftwood.registry.sql.bulk import Turns
from graftwood.trees.reading.categories import CategoryRule
from graftwood.versions.live.sent_outcomes import SentOutcomes, column_for, outcomes_in_grid

SHOWN_CLASSES = 10


@dataclass(frozen=True)
class Recorded:
    """How many ids had an entry for their outcome, and how many must wait for one."""

    matched: int
    unmatched: int
    warnings: list[str]


def record_outcomes(
    backend: Backend, model: str, sent: SentOutcomes, by: str | None = None
) -> Recorded:
    """Check all the outcomes, then store them.

    They go in many short transactions, since each holds up the entries that are being shipped.
    """
    _check_has_log(backend, model)
    spellings = _known_classes(backend, model, sent)
    sent = replace(sent, classes=[spellings[text] for text in sent.classes])
    pairs = list(dict(zip(sent.ids, sent.classes, strict=True)).items())  # an id's last one counts
    matched, turns = 0, Turns(backend.database)
    for start in range(0, len(pairs), IDS_AT_ONCE):
        with turns.transaction() as session:
            matched += add_outcomes(session, model, pairs[start : start + IDS_AT_ONCE], by).matched
    return Recorded(matched, len(pairs) - matched, [*sent.warnings, *sent.contradictions()])


def outcomes_in_dataset(
    backend: Backend, model: str, dataset_id: str, id_column: str | None, target: str | None
) -> SentOutcomes:
    """By default the columns are the log's id column and the latest version's target."""
    _check_has_log(backend, model)
    with backend.database.transaction() as session:
        id_column = id_column or get_model(session, model).log_id_column
    if id_column is None:
        raise InputError("invalid_option", "The log is off, so name the dataset's `id_column`.")
    if target is None:
        target, _ = next(_signatures(backend, model))
    dataset = stored.find(backend, dataset_id)
    id_column = column_for("id_column", id_column, (each.name for each in columns_of(dataset)))
    with backend.database.transaction() as session:
        note_outcome_dataset(session, model, dataset.id, id_column)
    # From the upload, since the dataset's own column may have made 1.10 into 1.1, or ab into AB.
    grid, options = stored.original_grid(backend, dataset, text_column=id_column)
    return outcomes_in_grid(grid, options, id_column, target)


def _check_has_log(backend: Backend, model: str) -> None:
    with backend.database.transaction() as session:
        if find_log(session, model) is None:
            detail = f"The model {model!r} has no log to join outcomes to. Turn it on first."
            raise ConflictError("log_off", detail)


def _signatures(backend: Backend, model: str) -> Iterator[tuple[str, list[str]]]:
    """Each version's target and classes, newest first. There is at least one."""
    with backend.database.transaction() as session:
        ids = [version.id for version in versions.every_version(session, model)]
    if not ids:
        raise ConflictError("no_version", f"The model {model!r} has no version, and so no classes.")
    for version_id in ids:
        with backend.database.transaction() as session:
            signature = versions.read_document(session, version_id, "signature")
        yield signature["target"], signature["classes"]


def _known_classes(backend: Backend, model: str, sent: SentOutcomes) -> dict[str, str]:
    """For each class as it was sent, its spelling in the newest version that has it."""
    wanted, spellings = set(sent.classes), dict[str, str]()
    known: dict[str, None] = {}
    for _, classes in _signatures(backend, model):
        rule = CategoryRule(classes)
        places = {text: rule(text) for text in wanted - spellings.keys()}
        spellings |= {text: classes[int(at)] for text, at in places.items() if at >= 0}
        if len(spellings) == len(wanted):
            return spellings
        known |= dict.fromkeys(classes)
    at = next(at for at, text in enumerate(sent.classes) if text not in spellings)
    listed = [*map(shown, list(known)[:SHOWN_CLASSES])]
    if len(known) > SHOWN_CLASSES:
        listed.append("...")
    raise InputError(
        "unknown_class",
        f"{sent.place(at)}: {shown(sent.classes[at])} is not a class of any version. "
        f"The classes are {', '.join(listed)}.",
    )
