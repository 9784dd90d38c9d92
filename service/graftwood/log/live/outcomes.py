"""Reading outcomes (what came of logged rows) from JSON or a file, and recording them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypedDict

from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.stored import columns_of
from graftwood.declaration import Option
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.names import suggestion
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.types.columns import type_columns
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.log.ids import checked_id, grid_ids, id_name
from graftwood.log.live.grading import Texts, grader_for, model_targets
from graftwood.log.store.logs import find_log
from graftwood.log.store.outcomes import IDS_AT_ONCE, add_outcomes, note_outcome_dataset
from graftwood.registry.models import get_model
from graftwood.registry.sql.queries import PacedTransactions
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.table import Feature
from graftwood.trees.targets.target import Target
from graftwood.trees.wording import counted, shown


@dataclass(frozen=True)
class SentOutcomes:
    """Outcomes as they were sent, before a grader has read them: an id and texts for each.

    `place` turns an outcome's index into words for an error message.
    """

    ids: list[str]
    texts: list[Texts]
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


def outcomes_in_json(listed: Sequence[Any], target: Target) -> SentOutcomes:
    """Read objects that have an `id` and the target's keys. A schema is slow over so many."""
    grader = grader_for(target.task)
    keys, ids, texts = grader.keys, [], []
    needed, allowed = {"id", *grader.columns(target)}, {"id", *keys}
    for index, outcome in enumerate(listed):
        try:
            if not isinstance(outcome, dict) or not needed <= outcome.keys() <= allowed:
                rest = " and its ".join(f"`{key}`" for key in keys if key in needed)
                detail = f"It must be an object with an `id` and a {rest}, and nothing else."
                raise InputError("invalid_option", detail)
            ids.append(checked_id(outcome["id"]))
            texts.append(tuple([_text(outcome[k], k) if k in outcome else None for k in keys]))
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


def outcome_columns(target: Target, name: str | None, exposure: str | None) -> dict[str, Feature]:
    """The columns of a file of outcomes, by key. By default they are named as in training."""
    grader = grader_for(target.task)
    columns = grader.columns(target)
    if name is not None:
        columns[grader.field] = replace(columns[grader.field], name=name)
    if exposure is not None:
        if "exposure" not in grader.keys:
            raise InputError(
                "invalid_option", f"`exposure` does not go with the task {target.task}."
            )
        columns["exposure"] = Feature(exposure, "numeric")
    return columns


def outcomes_in_grid(
    grid: Grid,
    options: ReadOptions,
    limits: Limits,
    id_column: str,
    task: str,
    columns: Mapping[str, Feature],
) -> SentOutcomes:
    """A file's outcomes. A row that lacks a value has none yet, and is left out with a warning."""
    grid.require_every_row()
    cells, keys = {column.name: column for column in grid.columns}, grader_for(task).keys
    named = {"id_column": column_for("id_column", id_column, cells)}  # by option
    names = {}  # by key
    for key, column in columns.items():
        option = "target" if key == keys[0] else key
        name = column_for(option, column.name, cells)
        for other in (other for other, taken in named.items() if taken == name):
            raise InputError("invalid_option", f"`{other}` and `{option}` are both {shown(name)}.")
        named[option] = names[key] = name

    numeric = [names[key] for key, column in columns.items() if column.type == "numeric"]
    texts, missing = _numbers(grid, options, limits, numeric), {*MISSING_TEXT, *options.tokens}
    for name in set(names.values()) - texts.keys():
        written = as_text(unnamed(cells[name])).str.strip_chars(SPACES)
        texts[name] = [None if text in missing else text for text in written]
    ids = texts[id_column := named["id_column"]] = [
        None if each in missing else each for each in grid_ids(grid, named["id_column"])
    ]
    rows, warnings = list(range(len(ids))), []
    for name in (*names.values(), id_column):
        kept = [row for row in rows if texts[name][row] is not None]
        if left_out := len(rows) - len(kept):
            warnings.append(f"Left out {counted(left_out, 'row')} with no value for {shown(name)}.")
        rows = kept
    values = " and ".join(map(shown, names.values()))
    if not rows:
        detail = f"No row has a value both for {shown(id_column)} and for {values}."
        raise InputError("no_outcomes", detail)
    return SentOutcomes(
        ids=[str(ids[row]) for row in rows],
        texts=[tuple([texts[names[k]][row] if k in names else None for k in keys]) for row in rows],
        place=lambda at: f"{grid.place(rows[at])}, column{'s' * (len(names) > 1)} {values}",
        warnings=warnings,
    )


def _numbers(
    grid: Grid, options: ReadOptions, limits: Limits, names: Sequence[str]
) -> dict[str, list[str | None]]:
    """Some columns as an upload reads numbers, such as $1,200 or 1.200,5, and written plainly."""
    if not names:
        return {}
    types: dict[str, Any] = {column.name: "ignored" for column in grid.columns}
    unreadable = None if options.unreadable == "ignore" else options.unreadable
    options = replace(options, types=types | dict.fromkeys(names, "numeric"), unreadable=unreadable)
    return {
        cells.name: [None if cell is None else repr(cell) for cell in cells]
        for cells in type_columns(grid, options, limits).frame.get_columns()
        if cells.name in names
    }


def column_for(option: str, wanted: str, names: Iterable[str]) -> str:
    """The file's own name for a column, matched as a prediction's names are."""
    names = list(names)
    if (name := id_name(names, wanted)) is None:
        hint = suggestion(wanted, names) or f" Name another as `{option}`."
        raise InputError("unknown_column", f"`{option}`: there is no column {shown(wanted)}.{hint}")
    return name


class RecordedOutcomes(TypedDict):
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
        grader = grader_for(outcome_target(session, model).task)
        actuals = grader.read_outcomes(sent.texts, model_targets(session, model), sent.place)
    last = dict(zip(sent.ids, actuals, strict=True))  # an id's last one counts
    pairs = [(row_id, actual) for row_id, actual in last.items() if actual is not None]
    matched, turns = 0, PacedTransactions(backend.database)
    for start in range(0, len(pairs), IDS_AT_ONCE):
        with turns.transaction() as session:
            matched += add_outcomes(session, model, pairs[start : start + IDS_AT_ONCE], by).matched
    warnings = [*sent.warnings, *contradictions(sent.ids, actuals, grader.field)]
    if left_out := len(last) - len(pairs):
        warnings.append(f"Left out {counted(left_out, 'outcome')} with an exposure of 0.")
    return RecordedOutcomes(matched=matched, unmatched=len(pairs) - matched, warnings=warnings)


def outcomes_in_dataset(
    backend: Backend,
    model: str,
    dataset_id: str,
    id_column: str | None,
    target: str | None,
    exposure: str | None = None,
) -> SentOutcomes:
    """Read a stored dataset's outcomes.

    By default the columns are the log's id column and those of the latest version's target.
    """
    with backend.database.transaction() as session:
        newest = outcome_target(session, model)
        if (id_column := id_column or get_model(session, model).log_id_column) is None:
            raise InputError("invalid_option", "The log is off, so name the dataset's `id_column`.")
    columns = outcome_columns(newest, target, exposure)
    dataset = stored.find(backend, dataset_id)
    id_column = column_for("id_column", id_column, (each.name for each in columns_of(dataset)))
    with backend.database.transaction() as session:
        note_outcome_dataset(session, model, dataset.id, id_column)
    # From the upload, since the dataset's own column may have made 1.10 into 1.1, or ab into AB.
    grid, options = stored.original_grid(backend, dataset, text_column=id_column)
    return outcomes_in_grid(grid, options, backend.settings.limits, id_column, newest.task, columns)


def outcome_target(session: Session, model: str) -> Target:
    """The latest version's target, which says what an outcome is. The model must have a log."""
    if find_log(session, model) is None:
        detail = f"The model {model!r} has no log to join outcomes to. Turn it on first."
        raise ConflictError("log_off", detail)
    if (target := next(model_targets(session, model), None)) is None:
        raise ConflictError("no_version", f"The model {model!r} has no version, and so no target.")
    return target
