"""Reading outcomes (the true classes of logged rows) from JSON or a file, and recording them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.upload import columns_of
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.ingest.wording import counted, shown, suggestion
from graftwood.log.ids import grid_ids, id_name, id_text
from graftwood.log.store.logs import find_log
from graftwood.log.store.outcomes import IDS_AT_ONCE, add_outcomes, note_outcome_dataset
from graftwood.registry import versions
from graftwood.registry.models import get_model
from graftwood.registry.sql.queries import PacedTransactions
from graftwood.trees.reading.categories import CategoryRule, format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES


@dataclass(frozen=True)
class SentOutcomes:
    """Outcomes as they were sent, before their classes are checked: an id and a class for each.

    `place` turns an outcome's index into words for an error message.
    """

    ids: list[str]
    classes: list[str]
    place: Callable[[int], str]
    warnings: list[str] = field(default_factory=list)

    def contradictions(self) -> list[str]:
        """A warning, if any id came with two classes."""
        last = dict(zip(self.ids, self.classes, strict=True))
        pairs = zip(self.ids, self.classes, strict=True)
        if not (mixed := [row_id for row_id, name in pairs if name != last[row_id]]):
            return []
        return [
            f"{counted(len(set(mixed)), 'id')}, such as {shown(mixed[0])}, came with more than one "
            "class. The last counts."
        ]


def outcomes_in_json(listed: Sequence[Any]) -> SentOutcomes:
    ids, classes = [], []
    for index, outcome in enumerate(listed):
        try:
            if not isinstance(outcome, dict) or outcome.keys() != {"id", "class"}:
                detail = "It must be an object with an `id` and a `class`, and nothing else."
                raise InputError("invalid_option", detail)
            if (row_id := id_text(outcome["id"])) is None:
                raise InputError("invalid_id", "The id is empty.")
            ids.append(row_id)
            classes.append(_class_text(outcome["class"]))
        except InputError as error:
            raise InputError(error.code, f"outcomes[{index}]: {error.detail}") from None
    return SentOutcomes(ids, classes, lambda at: f"The outcome of the id {shown(ids[at])}")


def _class_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, int):
        return str(value).lower()  # which also spells a boolean as JSON does
    raise InputError("invalid_option", "The class must be text, a number or a boolean.")


def outcomes_in_grid(grid: Grid, options: ReadOptions, id_column: str, target: str) -> SentOutcomes:
    """A file's outcomes. A row with no class has none yet, and is left out with a warning."""
    grid.require_every_row()
    columns = {column.name: column for column in grid.columns}
    id_column = column_for("id_column", id_column, columns)
    target = column_for("target", target, columns)
    if id_column == target:
        raise InputError("invalid_option", f"`id_column` and `target` are both {shown(target)}.")
    ids = grid_ids(grid, id_column)
    texts = as_text(unnamed(columns[target])).str.strip_chars(SPACES).to_list()
    missing = {None, *MISSING_TEXT, *options.tokens}

    with_class = [row for row, text in enumerate(texts) if text not in missing]
    rows = [row for row in with_class if ids[row] not in missing]
    if not rows:
        detail = f"No row has a value both for {shown(id_column)} and for {shown(target)}."
        raise InputError("no_outcomes", detail)
    left_out = {target: len(texts) - len(with_class), id_column: len(with_class) - len(rows)}
    return SentOutcomes(
        ids=[str(ids[row]) for row in rows],
        classes=[texts[row] for row in rows],
        place=lambda at: f"{grid.place(rows[at])}, column {shown(target)}",
        warnings=[
            f"Left out {counted(count, 'row')} with no value for {shown(name)}."
            for name, count in left_out.items()
            if count
        ],
    )


def column_for(option: str, wanted: str, names: Iterable[str]) -> str:
    """The file's own name for a column, matched as a prediction's names are."""
    names = list(names)
    if (name := id_name(names, wanted)) is None:
        hint = suggestion(wanted, names) or f" Name another as `{option}`."
        raise InputError("unknown_column", f"`{option}`: there is no column {shown(wanted)}.{hint}")
    return name


SHOWN_CLASSES = 10


@dataclass(frozen=True)
class Recorded:
    """The result of recording outcomes: how many ids matched a log entry, and how many wait."""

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
    matched, turns = 0, PacedTransactions(backend.database)
    for start in range(0, len(pairs), IDS_AT_ONCE):
        with turns.transaction() as session:
            matched += add_outcomes(session, model, pairs[start : start + IDS_AT_ONCE], by).matched
    return Recorded(matched, len(pairs) - matched, [*sent.warnings, *sent.contradictions()])


def outcomes_in_dataset(
    backend: Backend, model: str, dataset_id: str, id_column: str | None, target: str | None
) -> SentOutcomes:
    """Read a stored dataset's outcomes.

    By default the columns are the log's id column and the latest version's target.
    """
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
