"""Commands for a model's prediction log, its outcomes and its live performance."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from graftwood.cli import flags
from graftwood.cli.terminal import (
    note,
    printable,
    progress,
    show_json,
    show_result,
    show_table,
    warn,
)
from graftwood.cli.work.remote import pass_server
from graftwood.client import Client
from graftwood.client.transport import path_of
from graftwood.errors import InputError, NotFoundError
from graftwood.log.live.figures import CanaryFigures, LivePerformance, Period, Replay
from graftwood.trees.wording import amount, counted, shown

if TYPE_CHECKING:
    from graftwood.jobs.kinds.log_dataset import LogDatasetResult
    from graftwood.log.erasure import Erasure
    from graftwood.log.live.grading import Texts
    from graftwood.log.live.lookup import EntryJson
    from graftwood.log.store.shipping import Gap, LogJson

SHOWN_PATHS, OUTCOME_DIGITS = 3, 10
Json = Mapping[str, Any]
"""An object that is sent to the API, or that it answers."""
OUTCOMES_AT_ONCE = 2000
"""The outcomes in one request. This many fit its size limit even with the longest ids."""

model = click.argument("model")
row_id = click.argument("row_id", metavar="ID")


@click.group()
def log() -> None:
    """Log a model's answers, and measure them by their outcomes."""


@log.command("on")
@model
@click.option("--id-column", required=True, help="The column that names a row.")
@click.option("--days", type=int, help="How long entries are kept. By default as before, or 90.")
@pass_server
@flags.as_json
def turn_on(server: Client, model: str, id_column: str, days: int | None, as_json: bool) -> None:
    """Start logging a model's answers, or change how."""
    body = {"id_column": id_column} | ({} if days is None else {"days": days})
    _show_state(server.call("PUT", path_of(model, "log"), json=body), as_json)


@log.command("off")
@model
@pass_server
@flags.as_json
def turn_off(server: Client, model: str, as_json: bool) -> None:
    """Stop logging. Entries stay until they expire."""
    server.ask("DELETE", path_of(model, "log"))
    _show_state(server.call("GET", path_of(model, "log")), as_json)


@log.command()
@model
@pass_server
@flags.as_json
def status(server: Client, model: str, as_json: bool) -> None:
    """Say whether the log is on, what it holds, and if it has gaps."""
    _show_state(server.call("GET", path_of(model, "log")), as_json)


def _show_state(state: "LogJson", as_json: bool) -> None:
    if as_json:
        return show_json(state)
    how = f"on, with ids from {shown(state['id_column'])}" if state["on"] else "off"
    click.echo(f"The log of {state['model']} is {how}.")
    if state["days"]:
        kept = counted(state["days"], "day")
        click.echo(f"It holds {_entries(state['entries'])}, and keeps each for {kept}.")
    if waiting := state["waiting_outcomes"]:
        click.echo(f"{counted(waiting, 'outcome')} found no entry yet.")
    return warn(map(_gap, state["gaps"]))


def _gap(gap: "Gap") -> str:
    until = f"to {_time(gap['until'])}" if gap["until"] else "on"
    lost = "" if gap["entries"] is None else f" of {_entries(gap['entries'])}"
    return f"A gap{lost} from {_time(gap['since'])} {until}. {gap['detail']}"


@log.command()
@model
@row_id
@click.option(
    "--limit",
    type=click.IntRange(1, 1000),
    default=10,
    show_default=True,
    help="The most entries to show.",
)
@pass_server
@flags.as_json
def show(server: Client, model: str, row_id: str, limit: int, as_json: bool) -> None:
    """Show what was answered for an id and why, newest first."""
    query = {"id": row_id, "limit": limit}
    page = server.call("GET", path_of(model, "log", "entries"), params=query)
    if as_json:
        show_json(page["items"])
    elif page["items"]:
        for index, entry in enumerate(page["items"]):
            if index:
                click.echo()
            show_table(_entry_lines(entry))
    else:
        raise NotFoundError("no_entries", f"The log of {model} has no entry for {shown(row_id)}.")
    if page["next"]:
        note("There are earlier entries. A higher --limit shows more.")


def _entry_lines(entry: "EntryJson") -> list[tuple[str, str]]:
    decider = "a blend of leaves" if entry["node"] is None else f"node {entry['node']}"
    exposure = f", over an exposure of {amount(entry['exposure'])}" if "exposure" in entry else ""
    lines = {
        "time": [_time(entry["time"])],
        "request": [entry["request_id"] or "-"],
        "answer": [f"{_answer(entry)}, from {decider} of version {entry['version']}"],
        "outcome": [f"{_written(entry['outcome'], OUTCOME_DIGITS)}{exposure}"],
        "row": [f"{name}: {_cell(cell)}" for name, cell in entry["row"].items()],
    }
    if entry["path"] is None:
        lines["path"] = ["not known, since the version has been deleted"]
    else:
        lines["path"] = [step["text"] for step in entry["path"]]
        if entry["node"] is None and entry["explain"]:
            lines["blend"] = _blend(entry["explain"])
        lines["reasons"] = [
            f"{reason['text']} ({_contribution(reason['contribution'], entry)})"
            for reason in entry["reasons"] or ()
        ]
    return [
        ("" if index else title, text)
        for title, texts in lines.items()
        for index, text in enumerate(texts)
    ]


def _written(answer: str | float | None, digits: int = 4) -> str:
    """A class or a number."""
    return "-" if answer is None else answer if isinstance(answer, str) else amount(answer, digits)


def _answer(entry: "EntryJson") -> str:
    if "class" in entry:
        return f"{entry['class']} ({entry['probabilities'][entry['class']]:.1%})"
    return amount(entry["value"]) + (
        f" (80% from {_ends(entry['range'])})" if "range" in entry else ""
    )


def _contribution(size: float, entry: "EntryJson") -> str:
    return f"{100 * size:+.1f} points" if "class" in entry else "+" * (size >= 0) + amount(size)


def _blend(explanation: Json) -> list[str]:
    heaviest = explanation["nodes"][:SHOWN_PATHS]
    lines = [
        f"{part['share']:.1%} from node {part['node']}, which answers "
        f"{_written(part.get('class', part.get('value')))}: "
        + ", ".join(step["text"] for step in part["path"])
        for part in heaviest
    ]
    if others := len(explanation["nodes"]) - len(heaviest) + explanation["left_out"]["nodes"]:
        lines.append(f"the rest from {counted(others, 'other node')}")
    return lines


def _cell(cell: object) -> str:
    if cell is None:
        return "(missing)"
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


@log.command()
@model
@row_id
@pass_server
@flags.as_json
def erase(server: Client, model: str, row_id: str, as_json: bool) -> None:
    """Erase an id from the log and its copies, for good."""
    path = path_of(model, "log", "entries")
    answer: Erasure = server.call("DELETE", path, params={"id": row_id})
    if as_json:
        return show_json(answer)
    erased, copies = answer["erased"], answer["copies"]
    if not erased and not copies:
        return click.echo(
            f"Nothing was erased: neither the log of {model} nor its copies hold "
            f"{printable(row_id)}. An id must match exactly."
        )
    click.echo(f"Erased {_entries(erased)} of {printable(row_id)}{', and:' if copies else '.'}")
    for copy in copies:
        click.echo(f"  {printable(copy['detail'])}")
    return None


@log.command()
@model
@flags.table(required=True)
@click.option("--id-column", help="The column of ids. By default, the log's.")
@click.option("--target", help="The column of outcomes. By default, the latest version's target.")
@click.option("--exposure", help="For counts, the column of exposures. By default, as in training.")
@pass_server
@flags.as_json
def outcomes(
    server: Client,
    model: str,
    file: flags.Table,
    id_column: str | None,
    target: str | None,
    exposure: str | None,
    names: Path | None,
    reading: flags.Assignments,
    as_json: bool,
) -> None:
    """Send a file of outcomes: the true class or value for each id.

    Only its ids and outcomes leave the machine.
    """
    from graftwood.cli.work.sources import Source, limits
    from graftwood.log.live.grading import grader_for
    from graftwood.log.live.outcomes import contradictions, outcome_columns, outcomes_in_grid
    from graftwood.trees.document.format import target_of

    source = Source.of(file, names, dict(reading))
    if not (id_column := id_column or server.call("GET", path_of(model, "log"))["id_column"]):
        raise InputError("invalid_option", f"The log of {model} is off, so give --id-column.")
    latest = target_of(server.signature(f"{model}@latest"))
    as_written = replace(source.options, types={**source.options.types, id_column: "ignored"})
    grid, options = replace(source, options=as_written).read()
    grader, columns = grader_for(latest.task), outcome_columns(latest, target, exposure)
    sent = outcomes_in_grid(grid, options, limits(), id_column, latest.task, columns)
    if not latest.outputs[0].labels:  # only the server knows the classes of earlier versions
        grader.read_outcomes(sent.texts, [latest], sent.place)
    mixed = contradictions(sent.ids, sent.texts, grader.field)
    warnings, matched, unmatched = [*grid.warnings, *sent.warnings, *mixed], 0, 0
    warn(warnings)
    with progress("Sending") as report:
        for piece, done in _pieces(dict(zip(sent.ids, sent.texts, strict=True)), grader.keys):
            answer = server.call("POST", path_of(model, "outcomes"), json={"outcomes": piece})
            matched += answer["matched"]
            unmatched += answer["unmatched"]
            report(done)
    if left_out := len(set(sent.ids)) - matched - unmatched:
        warnings.append(f"Left out {counted(left_out, 'outcome')} with an exposure of 0.")
        warn(warnings[-1:])
    show_result(
        {"matched": matched, "unmatched": unmatched, "warnings": warnings},
        as_json,
        f"Of {counted(matched + unmatched, 'outcome')}, {matched:,} found an entry "
        f"and {unmatched:,} did not.",
    )


def _pieces(
    texts: Mapping[str, "Texts"], keys: Sequence[str]
) -> Iterator[tuple[list[dict[str, str]], float]]:
    """Split outcomes, given by id, into requests. Each comes with the share sent so far.

    One of each distinct outcome goes first, so that a wrong one is refused before any is stored.
    """
    first = {text: row_id for row_id, text in reversed(list(texts.items()))}
    ids = list(dict.fromkeys([*reversed(first.values()), *texts]))
    for start in range(0, len(ids), OUTCOMES_AT_ONCE):
        some = ids[start : start + OUTCOMES_AT_ONCE]
        piece = [
            {"id": row_id}
            | {k: v for k, v in zip(keys, texts[row_id], strict=True) if v is not None}
            for row_id in some
        ]
        yield piece, (start + len(some)) / len(ids)


@log.command()
@model
@click.option(
    "--period",
    type=click.Choice(get_args(Period)),
    default="week",
    show_default=True,
    help="Give figures for each such period.",
)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The first day to count, in UTC.",
)
@click.option("--leaves", is_flag=True, help="Add what each leaf promised, and what came.")
@pass_server
@flags.as_json
def performance(
    server: Client, model: str, period: str, since: datetime | None, leaves: bool, as_json: bool
) -> None:
    """Show how good the answers were, by version and over time."""
    day = since.date().isoformat() if since else None
    query = {"period": period} | ({"since": day} if day else {})
    report: LivePerformance = server.call("GET", path_of(model, "performance"), params=query)
    if as_json:
        return show_json(report)
    if not report["rows"]:
        return click.echo(f"The log of {model} has no entries{f' since {day}' if day else ''}.")
    versions = report["versions"]
    _show_figures(
        ["VERSION"], [*(([each["version"]], each) for each in versions), (["all"], report)]
    )
    click.echo()
    _show_figures([period.upper()], [([each["start"]], each) for each in report["periods"]])
    if report["canary"]:
        click.echo(f"\n{_canary_verdict(report['canary'])}")
    if leaves:
        click.echo()
        listed = [
            ([each["version"], "blends" if leaf["node"] is None else leaf["node"]], leaf)
            for each in versions
            for leaf in each["leaves"]
        ]
        _show_figures(["VERSION", "NODE"], listed)
        if left_out := sum(each["leaves_left_out"] for each in versions):
            note(f"The {left_out:,} least busy leaves are left out.")
    return None


def _interval(ends: list[float]) -> str:
    return f"{ends[0]:.1%} to {ends[1]:.1%}"


def _ends(ends: Sequence[float]) -> str:
    return " to ".join(map(amount, ends))


COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "class": ("CLASS", str),
    "rows": ("ROWS", "{:,}".format),
    "rows_with_outcome": ("WITH OUTCOME", "{:,}".format),
    "accuracy": ("ACCURACY", "{:.1%}".format),
    "accuracy_interval": ("95% INTERVAL", _interval),
    "auc": ("AUC", "{:.3f}".format),
    "promised": ("PROMISED", "{:.1%}".format),
    "rate": ("REAL", "{:.1%}".format),
    "interval": ("95% INTERVAL", _interval),
    "rmse": ("RMSE", amount),
    "rmse_interval": ("95% INTERVAL", _ends),
    "mae": ("MAE", amount),
    "r2": ("R2", "{:.3f}".format),
    "deviance": ("DEVIANCE", amount),
    "deviance_interval": ("95% INTERVAL", _ends),
    "deviance_explained": ("EXPLAINED", "{:.1%}".format),
    "predicted": ("PREDICTED", amount),
    "actual": ("ACTUAL", amount),
    "actual_interval": ("95% INTERVAL", _ends),
    "range_held": ("IN RANGE", "{:.1%}".format),
    "events": ("EVENTS", partial(amount, digits=7)),
    "actual_to_expected": ("ACTUAL/EXPECTED", "{:.3f}".format),
}
"""The title of each live figure, and how it is written."""
HEADLINES = {"accuracy": "is right on", "rmse": "has an RMSE of", "deviance": "has a deviance of"}
"""What is said of a version by each task's main figure."""


def _compared(figures: Json, own: str, other: str) -> tuple[str, str] | None:
    """Both sides' main figure in words, given the prefixes of their keys. None if it is unknown."""
    key = next(key for key in HEADLINES if own + key in figures)
    if figures[own + key] is None:
        return None
    write, words = COLUMNS[key][1], HEADLINES[key]
    return (
        f"{words} {write(figures[own + key])}",
        f"{words.split()[-1]} {write(figures[other + key])}".removeprefix("of "),
    )


def _show_figures(titles: list[str], rows: Sequence[tuple[Sequence[object], Json]]) -> None:
    """A table in which each row has its own first cells, and then the figures that it holds."""
    columns = {key: column for key, column in COLUMNS.items() if key in rows[0][1]}
    lines = [
        [
            *first,
            *("-" if row[key] is None else write(row[key]) for key, (_, write) in columns.items()),
        ]
        for first, row in rows
    ]
    show_table([[*titles, *(title for title, _ in columns.values())], *lines])


def _canary_verdict(canary: CanaryFigures) -> str:
    if (both := _compared(canary, "", "against_")) is None:
        return "The canary cannot be compared with production until both have outcomes."
    verdicts = {"above": "It is clearly more accurate.", "below": "It is clearly less accurate."}
    return (
        f"Since it began, the canary, version {canary['version']}, {both[0]}, "
        f"and version {canary['against']} {both[1]}. "
        + verdicts.get(canary["standing"] or "", "Neither is clearly more accurate.")
    )


# Commands that read a server's prediction log to find a better version.

since = click.option(
    "--since", metavar="TIME", help="Only entries from this time on, such as 2024-03-31 (UTC)."
)
until = click.option("--until", metavar="TIME", help="Only entries before this time.")


@click.command()
@model
@click.argument("version", type=int)
@click.option(
    "--against", type=int, metavar="VERSION", help="Compare with this version, not production's."
)
@since
@until
@pass_server
@flags.as_json
def replay(
    server: Client,
    model: str,
    version: int,
    against: int | None,
    since: str | None,
    until: str | None,
    as_json: bool,
) -> None:
    """Compare a version with production's on the logged rows."""
    request = {"version": version, "against": against, "since": since, "until": until}
    result: Replay = _run(server, path_of(model, "replay"), request, "Replaying")
    if as_json:
        return show_json(result)
    warn(result["warnings"])
    version, rows, changed = result["version"], result["rows"], result["changed"]
    other = f"version {result['against']}" if result["against"] else "the log"
    click.echo(
        f"Version {version} answers otherwise than {other} on {changed:,} of "
        f"{counted(rows, 'logged row')} ({changed / rows:.1%})."
    )
    if changed and "mean_change" in result:
        mean, distance = amount(result["mean_change"]), amount(result["mean_absolute_change"])
        click.echo(f"Its answers differ by {distance} on average, and their mean by {mean}.")
    if moves := result["moves"]:
        titles = {
            "from": "FROM",
            "to": "TO",
            "rows": "ROWS",
            "rows_with_outcome": "WITH OUTCOME",
            "from_right": f"{other.upper()} RIGHT",
            "to_right": f"VERSION {version} RIGHT",
            "actual": "ACTUAL",
        }
        keys = [key for key in titles if key in moves[0]]
        lines = [
            (*(_move_cell(move, key) for key in keys), ", ".join(move["ids"])) for move in moves
        ]
        click.echo()
        show_table([(*map(titles.get, keys), "SUCH AS"), *lines])
    click.echo()
    return click.echo(_verdict(result, other))


def _move_cell(move: Json, key: str) -> str:
    return _written(move[key]) if key in ("from", "to", "actual") else f"{move[key]:,}"


def _verdict(result: Replay, other: str) -> str:
    if (paired := result["paired_unseen"] or result["paired"]) is None:
        if result["rows_with_outcome"]:
            return "The rows with an outcome lack a tested feature, so which is right is unknown."
        return "No row has an outcome yet, so which is right is unknown."
    which = "with an outcome, less training rows" if result["paired_unseen"] else "with an outcome"
    own, others = _compared(paired, "to_", "from_") or ("", "")
    figures = (
        f"On {counted(paired['rows'], 'row')} {which}, version {result['version']} {own}, "
        f"and {other} {others}."
    )
    held_out = result["held_out"] if paired["better"] == "to" else result["against_held_out"]
    if paired["better"] and held_out is False and not result["paired_unseen"]:
        return f"{figures} The one ahead learned from these rows, so that shows nothing."
    if paired["better"] is None:
        return f"{figures} Neither is better."
    chance = "could be chance" if paired["could_be_chance"] else "is unlikely to be chance"
    return f"{figures} The difference {chance} (p = {paired['p_value']:.2g})."


@log.command()
@model
@click.option("--name", help="What to call the dataset.")
@since
@until
@pass_server
@flags.as_json
def dataset(
    server: Client,
    model: str,
    name: str | None,
    since: str | None,
    until: str | None,
    as_json: bool,
) -> None:
    """Make a dataset of the logged rows that have an outcome."""
    path, request = path_of(model, "log", "dataset"), {"name": name, "since": since, "until": until}
    result: LogDatasetResult = _run(server, path, request, "Reading the log")
    if as_json:
        return show_json(result)
    warn(result["warnings"])
    name, rows = printable(result["name"]), counted(result["rows"], "row")
    return click.echo(f"Made the dataset {result['dataset']} ({name}), with {rows}.")


def _run(server: Client, path: str, request: Json, label: str) -> Any:
    """Submit a job, and wait for its result."""
    return server.submit(path, request, label)["result"]


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def _time(iso: object) -> str:
    return f"{str(iso)[:19].replace('T', ' ')} UTC"


COMMANDS = (log, replay)
