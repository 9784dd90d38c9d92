"""`graftwood log outcomes`. The file is read here, so that the server keeps no copy of it."""

from collections.abc import Iterator
from dataclasses import replace

import click

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import progress, show_json, warn
from graftwood.cli.work.sources import Source
from graftwood.errors import InputError
from graftwood.ingest.wording import counted
from graftwood.log.live.outcomes import SentOutcomes, outcomes_in_grid

OUTCOMES_AT_ONCE = 2000
"""The outcomes in one request. This many fit its size limit even with the longest ids."""


def send_outcomes(
    url: str, model: str, source: Source, id_column: str | None, target: str | None, as_json: bool
) -> None:
    with Client(url) as server:
        id_column = id_column or _id_column(server, model)
        target = target or server.signature(f"{model}@latest")["target"]
        as_written = replace(source.options, types={**source.options.types, id_column: "ignored"})
        grid, options = replace(source, options=as_written).read()
        sent = outcomes_in_grid(grid, options, id_column, target)
        warn(warnings := [*grid.warnings, *sent.warnings, *sent.contradictions()])
        matched = unmatched = 0
        with progress("Sending") as report:
            for piece, done in _pieces(sent):
                answer = server.call("POST", path_of(model, "outcomes"), json={"outcomes": piece})
                matched += answer["matched"]
                unmatched += answer["unmatched"]
                report(done)
    if as_json:
        return show_json({"matched": matched, "unmatched": unmatched, "warnings": warnings})
    return click.echo(
        f"Of {counted(matched + unmatched, 'outcome')}, {matched:,} found an entry "
        f"and {unmatched:,} did not."
    )


def _id_column(server: Client, model: str) -> str:
    if (name := server.call("GET", path_of(model, "log"))["id_column"]) is None:
        raise InputError("invalid_option", f"The log of {model} is off, so give --id-column.")
    return str(name)


def _pieces(sent: SentOutcomes) -> Iterator[tuple[list[dict[str, str]], float]]:
    """Split the outcomes into requests. Each comes with the share sent so far, for progress.

    One outcome of each class goes first, so that a wrong class is refused before any is stored.
    """
    classes = dict(zip(sent.ids, sent.classes, strict=True))  # an id's last one counts
    first = {class_name: row_id for row_id, class_name in reversed(classes.items())}
    ids = list(dict.fromkeys([*reversed(first.values()), *classes]))
    for start in range(0, len(ids), OUTCOMES_AT_ONCE):
        some = ids[start : start + OUTCOMES_AT_ONCE]
        piece = [{"id": row_id, "class": classes[row_id]} for row_id in some]
        yield piece, (start + len(some)) / len(ids)
