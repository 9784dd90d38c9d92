"""Turning a server's prediction log on and off, looking ids up, and showing live performance."""

from datetime import date

import click

from graftwood.cli.client import Client, Json, path_of
from graftwood.cli.terminal import note, printable, show_json, show_table, warn
from graftwood.errors import NotFoundError
from graftwood.ingest.wording import counted, shown

SHOWN_PATHS = 3
FIGURES = ("ROWS", "WITH OUTCOME", "ACCURACY", "95% INTERVAL", "AUC")


def turn_on(url: str, model: str, id_column: str, days: int | None, as_json: bool) -> None:
    body = {"id_column": id_column} | ({} if days is None else {"days": days})
    with Client(url) as server:
        _show_state(server.call("PUT", path_of(model, "log"), json=body), as_json)


def turn_off(url: str, model: str, as_json: bool) -> None:
    with Client(url) as server:
        server.ask("DELETE", path_of(model, "log"))
    show_state(url, model, as_json)


def show_state(url: str, model: str, as_json: bool) -> None:
    with Client(url) as server:
        _show_state(server.call("GET", path_of(model, "log")), as_json)


def _show_state(state: Json, as_json: bool) -> None:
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


def _gap(gap: Json) -> str:
    until = f"to {_time(gap['until'])}" if gap["until"] else "on"
    lost = "" if gap["entries"] is None else f" of {_entries(gap['entries'])}"
    return f"A gap{lost} from {_time(gap['since'])} {until}. {gap['detail']}"


def show_entries(url: str, model: str, row_id: str, limit: int, as_json: bool) -> None:
    with Client(url) as server:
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


def _entry_lines(entry: Json) -> list[tuple[str, str]]:
    label = entry["class"]
    decider = "a blend of leaves" if entry["node"] is None else f"node {entry['node']}"
    lines = {
        "time": [_time(entry["time"])],
        "request": [entry["request_id"] or "-"],
        "answer": [
            f"{label} ({entry['probabilities'][label]:.1%}), "
            f"from {decider} of version {entry['version']}"
        ],
        "outcome": [entry["outcome"] or "-"],
        "row": [f"{name}: {_cell(cell)}" for name, cell in entry["row"].items()],
    }
    if entry["path"] is None:
        lines["path"] = ["not known, since the version has been deleted"]
    else:
        lines["path"] = [step["text"] for step in entry["path"]]
        if entry["node"] is None:
            lines["blend"] = _blend(entry["explain"])
        lines["reasons"] = [
            f"{reason['text']} ({100 * reason['contribution']:+.1f} points)"
            for reason in entry["reasons"]
        ]
    return [
        ("" if index else title, text)
        for title, texts in lines.items()
        for index, text in enumerate(texts)
    ]


def _blend(explanation: Json) -> list[str]:
    heaviest = explanation["nodes"][:SHOWN_PATHS]
    lines = [
        f"{part['share']:.1%} from node {part['node']}, which answers {part['class']}: "
        + ", ".join(step["text"] for step in part["path"])
        for part in heaviest
    ]
    if others := len(explanation["nodes"]) - len(heaviest) + explanation["left_out"]["nodes"]:
        lines.append(f"the rest from {counted(others, 'other node')}")
    return lines


def erase(url: str, model: str, row_id: str, as_json: bool) -> None:
    with Client(url) as server:
        answer = server.call("DELETE", path_of(model, "log", "entries"), params={"id": row_id})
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


def show_performance(
    url: str, model: str, period: str, since: date | None, leaves: bool, as_json: bool
) -> None:
    query = {"period": period} | ({"since": since.isoformat()} if since else {})
    with Client(url) as server:
        report = server.call("GET", path_of(model, "performance"), params=query)
    if as_json:
        return show_json(report)
    if not report["rows"]:
        return click.echo(f"The log of {model} has no entries{f' since {since}' if since else ''}.")
    versions = [(each["version"], *_figures(each)) for each in report["versions"]]
    show_table([("VERSION", *FIGURES), *versions, ("all", *_figures(report))])
    click.echo()
    periods = [(each["start"], *_figures(each)) for each in report["periods"]]
    show_table([(period.upper(), *FIGURES), *periods])
    if report["canary"]:
        click.echo(f"\n{_canary_verdict(report['canary'])}")
    if leaves:
        click.echo()
        _show_leaves(report["versions"])
    return None


def _canary_verdict(canary: Json) -> str:
    if canary["accuracy"] is None:
        return "The canary cannot be compared with production until both have outcomes."
    verdicts = {"above": "It is clearly more accurate.", "below": "It is clearly less accurate."}
    return (
        f"Since it began, the canary, version {canary['version']}, is right on "
        f"{canary['accuracy']:.1%}, and version {canary['against']} on "
        f"{canary['against_accuracy']:.1%}. "
        + verdicts.get(canary["standing"], "Neither is clearly more accurate.")
    )


def _figures(figures: Json) -> tuple[str, ...]:
    return (
        *_rows(figures),
        _share(figures["accuracy"]),
        _interval(figures["accuracy_interval"]),
        "-" if figures["auc"] is None else f"{figures['auc']:.3f}",
    )


def _show_leaves(versions: list[Json]) -> None:
    titles = ("VERSION", "NODE", "CLASS", *FIGURES[:2], "PROMISED", "REAL", "95% INTERVAL")
    rows = [
        (
            version["version"],
            "blends" if leaf["node"] is None else leaf["node"],
            leaf["class"],
            *_rows(leaf),
            _share(leaf["promised"]),
            _share(leaf["rate"]),
            _interval(leaf["interval"]),
        )
        for version in versions
        for leaf in version["leaves"]
    ]
    show_table([titles, *rows])
    if left_out := sum(version["leaves_left_out"] for version in versions):
        note(f"The {left_out:,} least busy leaves are left out.")


def _rows(figures: Json) -> tuple[str, str]:
    return f"{figures['rows']:,}", f"{figures['rows_with_outcome']:,}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _interval(ends: list[float] | None) -> str:
    return " to ".join(map(_share, ends)) if ends else "-"


def _entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def _time(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def _cell(cell: object) -> str:
    if cell is None:
        return "(missing)"
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
