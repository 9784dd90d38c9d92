"""Replaying a version over a server's log, and making a dataset of that log."""

from typing import Any

import click

from graftwood.cli.client import Client, Json, path_of
from graftwood.cli.terminal import printable, show_json, show_table, warn
from graftwood.cli.work.remote import wait_for
from graftwood.ingest.wording import counted


def replay(url: str, model: str, request: Json, as_json: bool) -> None:
    result = _run(url, path_of(model, "replay"), request, "Replaying")
    if as_json:
        return show_json(result)
    warn(result["warnings"])
    version, rows, changed = result["version"], result["rows"], result["changed"]
    other = f"version {result['against']}" if result["against"] else "the log"
    click.echo(
        f"Version {version} answers otherwise than {other} on {changed:,} of "
        f"{counted(rows, 'logged row')} ({changed / rows:.1%})."
    )
    if result["moves"]:
        head = (
            "FROM",
            "TO",
            "ROWS",
            "WITH OUTCOME",
            f"{other.upper()} RIGHT",
            f"VERSION {version} RIGHT",
        )
        counts = ("rows", "rows_with_outcome", "from_right", "to_right")
        lines = [
            (move["from"], move["to"], *(f"{move[n]:,}" for n in counts), ", ".join(move["ids"]))
            for move in result["moves"]
        ]
        click.echo()
        show_table([(*head, "SUCH AS"), *lines])
    click.echo()
    return click.echo(_verdict(result, other))


def _verdict(result: Json, other: str) -> str:
    if (paired := result["paired_unseen"] or result["paired"]) is None:
        if result["rows_with_outcome"]:
            return "The rows with an outcome lack a tested feature, so which is right is unknown."
        return "No row has an outcome yet, so which is right is unknown."
    which = "with an outcome, less training rows" if result["paired_unseen"] else "with an outcome"
    figures = (
        f"On {counted(paired['rows'], 'row')} {which}, version {result['version']} is right on "
        f"{paired['to_accuracy']:.1%}, and {other} on {paired['from_accuracy']:.1%}."
    )
    held_out = result["held_out" if paired["better"] == "to" else "against_held_out"]
    if paired["better"] and held_out is False and not result["paired_unseen"]:
        return f"{figures} The one ahead learned from these rows, so that shows nothing."
    if paired["better"] is None:
        return f"{figures} Neither is better."
    chance = "could be chance" if paired["could_be_chance"] else "is unlikely to be chance"
    return f"{figures} The difference {chance} (p = {paired['p_value']:.2g})."


def make_dataset(url: str, model: str, request: Json, as_json: bool) -> None:
    result = _run(url, path_of(model, "log", "dataset"), request, "Reading the log")
    if as_json:
        return show_json(result)
    warn(result["warnings"])
    name, rows = printable(result["name"]), counted(result["rows"], "row")
    return click.echo(f"Made the dataset {result['dataset']} ({name}), with {rows}.")


def _run(url: str, path: str, request: Json, label: str) -> Any:
    with Client(url) as server:
        return wait_for(server, server.call("POST", path, json=request), label)["result"]
