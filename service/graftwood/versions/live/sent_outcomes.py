"""Outcomes as they were sent, in JSON or in a file, before their classes are checked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from graftwood.errors import InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.types.convert import as_text, unnamed
from graftwood.ingest.wording import counted, shown, suggestion
from graftwood.registry.log.ids import id_text
from graftwood.serving.log.sent_ids import grid_ids, id_name
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES


@dataclass(frozen=True)
class SentOutcomes:
    """An id and a class for each outcome. `place` names one, by its index, in a refusal."""

    ids: list[str]
    classes: list[str]
    place: Callable[[int], str]
    warnings: list[str] = field(default_factory=list)

    def contradictions(self) -> list[str]:
        """A warning, if any id came with two classes."""
        last = dict(zip(self.ids, self.classes, strict=True))
        pairs = zip(self.ids, self.classes, strict=True)
        if not (torn := [row_id for row_id, name in pairs if name != last[row_id]]):
            return []
        return [
            f"{counted(len(set(torn)), 'id')}, such as {shown(torn[0])}, came with more than one "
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
