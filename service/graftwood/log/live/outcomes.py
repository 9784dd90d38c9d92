"""Reading outcomes (what came of logged rows) from JSON or a file, and recording them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.stored import columns_of
from graftwood.declaration import Option
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import suggestion
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.log.ids import checked_id, grid_ids, id_name
from graftwood.log.live.grading import grader_for, model_targets
from graftwood.log.store.logs import find_log
from graftwood.log.store.outcomes import IDS_AT_ONCE, add_outcomes, note_outcome_dataset
from graftwood.registry.models import get_model
from graftwood.registry.sql.queries import PacedTransactions
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.targets.target import Target
from graftwood.trees.wording import counted, shown


@dataclass(frozen=True)
class SentOutcomes:
    """Outcomes as they were sent, before a grader has read them: an id and a text for each.

    `place` turns an outcome's index into words for an error message.
    """

    ids: list[str]
    texts: list[str]
    place: Callable[[int], str]
    warnings: list[str] = field(default_factory=list)


def contradictions(ids: Sequence[str], outcomes: Sequence[object], key: str) -> list[str]:
    """A warning, if any id came with two outcomes. `key` is the grader's word for one."""
    last = dict(zip(ids, outcomes, strict=True))
    if not (mixed := [id for id, each in zip(ids, outcomes, strict=True) if each != last[id]]):
        return []
    return [
        f"{counted(len(set(mixed)), 'id')}, such as {shown(mixed[0])}, came with more than one "
        f"{key}. The last counts."
    ]


def outcomes_in_json(listed: Sequence[Any], key: str) -> SentOutcomes:
    """Read objects that have an `id` and the grader's `key`. A schema is slow over so many."""
    ids, texts = [], []
    for index, outcome in enumerate(listed):
        try:
            if not isinstance(outcome, dict) or outcome.keys() != {"id", key}:
                detail = f"It must be an object with an `id` and a `{key}`, and nothing else."
                raise InputError("invalid_option", detail)
            ids.append(checked_id(outcome["id"]))
            texts.append(_text(outcome[key], key))
        except InputError as error:
            raise InputError(error.code, f"outcomes[{index}]: {error.detail}") from None
    return SentOutcomes(ids, texts, lambda at: f"The outcome of the id {shown(ids[at])}")


def _text(value: object, key: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return format_number(value)
    if isinstance(value, int):
        return str(value).lower()  # which also spells a boolean as JSON does
    raise InputError("invalid_option", f"The {key} must be text, a number or a boolean.")


def outcomes_in_grid(grid: Grid, options: ReadOptions, id_column: str, target: str) -> SentOutcomes:
    """A file's outcomes. A row with no value has none yet, and is left out with a warning."""
    grid.require_every_row()
    columns = {column.name: column for column in grid.columns}
    id_column = column_for("id_column", id_column, columns)
    target = column_for("target", target, columns)
    if id_column == target:
        raise InputError("invalid_option", f"`id_column` and `target` are both {shown(target)}.")
    ids = grid_ids(grid, id_column)
    texts = as_text(unnamed(columns[target])).str.strip_chars(SPACES).to_list()
    missing = {None, *MISSING_TEXT, *options.tokens}

    with_value = [row for row, text in enumerate(texts) if text not in missing]
    rows = [row for row in with_value if ids[row] not in missing]
    if not rows:
        detail = f"No row has a value both for {shown(id_column)} and for {shown(target)}."
        raise InputError("no_outcomes", detail)
    left_out = {target: len(texts) - len(with_value), id_column: len(with_value) - len(rows)}
    return SentOutcomes(
        ids=[str(ids[row]) for row in rows],
        texts=[texts[row] for row in rows],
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


@dataclass(frozen=True)
class RecordedOutcomes:
    matched: Annotated[int, Option("Outcomes that found an entry.")]
    unmatched: Annotated[int, Option("The rest, which are kept until an entry arrives.")]
    warnings: list[str]


def record_outcomes(
    backend: Backend, model: str, sent: SentOutcomes, by: str | None = None
) -> RecordedOutcomes:
    """Check all the outcomes, then store them.

    They go in many short transactions, since each holds up the entries that are being shipped.
    """
    with backend.database.transaction() as session:
        _check_has_log(session, model)
        grader = grader_for(_newest_target(session, model).task)
        actuals = grader.read_outcomes(sent.texts, model_targets(session, model), sent.place)
    pairs = list(dict(zip(sent.ids, actuals, strict=True)).items())  # an id's last one counts
    matched, turns = 0, PacedTransactions(backend.database)
    for start in range(0, len(pairs), IDS_AT_ONCE):
        with turns.transaction() as session:
            matched += add_outcomes(session, model, pairs[start : start + IDS_AT_ONCE], by).matched
    warnings = [*sent.warnings, *contradictions(sent.ids, actuals, grader.field)]
    return RecordedOutcomes(matched, len(pairs) - matched, warnings)


def outcomes_in_dataset(
    backend: Backend, model: str, dataset_id: str, id_column: str | None, target: str | None
) -> SentOutcomes:
    """Read a stored dataset's outcomes.

    By default the columns are the log's id column and the latest version's target.
    """
    with backend.database.transaction() as session:
        _check_has_log(session, model)
        if (id_column := id_column or get_model(session, model).log_id_column) is None:
            raise InputError("invalid_option", "The log is off, so name the dataset's `id_column`.")
        if target is None:
            target = _newest_target(session, model).name
    dataset = stored.find(backend, dataset_id)
    id_column = column_for("id_column", id_column, (each.name for each in columns_of(dataset)))
    with backend.database.transaction() as session:
        note_outcome_dataset(session, model, dataset.id, id_column)
    # From the upload, since the dataset's own column may have made 1.10 into 1.1, or ab into AB.
    grid, options = stored.original_grid(backend, dataset, text_column=id_column)
    return outcomes_in_grid(grid, options, id_column, target)


def _check_has_log(session: Session, model: str) -> None:
    if find_log(session, model) is None:
        detail = f"The model {model!r} has no log to join outcomes to. Turn it on first."
        raise ConflictError("log_off", detail)


def _newest_target(session: Session, model: str) -> Target:
    if (target := next(model_targets(session, model), None)) is None:
        raise ConflictError("no_version", f"The model {model!r} has no version, and so no target.")
    return target
