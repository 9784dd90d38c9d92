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
    click.echo(
        f"Version {version} would change {changed:,} of {counted(rows, 'logged answer')} "
        f"({changed / rows:.1%})."
    )
    if result["moves"]:
        head = ("FROM", "TO", "ROWS", "WITH OUTCOME", "LOG RIGHT", f"VERSION {version} RIGHT")
        counts = ("rows", "rows_with_outcome", "from_right", "to_right")
        lines = [
            (move["from"], move["to"], *(f"{move[n]:,}" for n in counts), ", ".join(move["ids"]))
            for move in result["moves"]
        ]
        click.echo()
        show_table([(*head, "SUCH AS"), *lines])
    click.echo()
    if result["paired"] is None:
        return click.echo("No row has an outcome yet, so which is right is unknown.")
    click.echo(_verdict(result["paired"], version, "with an outcome"))
    if result["paired_unseen"]:
        click.echo(_verdict(result["paired_unseen"], version, "that it did not learn from"))
    return None


def _verdict(paired: Json, version: int, which: str) -> str:
    figures = (
        f"On {counted(paired['rows'], 'row')} {which}, version {version} is right on "
        f"{paired['to_accuracy']:.1%}, and the logged answers on {paired['from_accuracy']:.1%}."
    )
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
