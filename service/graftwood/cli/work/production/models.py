"""Listing a server's models, moving their aliases, and importing trees and bundles."""

from pathlib import Path

import click

from graftwood.cli.client import Client, Json, path_of
from graftwood.cli.terminal import show_json, show_table


def list_models(url: str, as_json: bool) -> None:
    with Client(url) as server:
        models = list(server.items("/models"))
    if as_json:
        return show_json(models)
    return show_table([("MODEL", "ALIASES"), *((each["name"], _aliases(each)) for each in models)])


def _aliases(model: Json) -> str:
    canaries = model["canaries"]
    return ", ".join(
        f"{alias}={number}" + (f" ({_traffic(canaries[alias])})" if alias in canaries else "")
        for alias, number in model["aliases"].items()
    )


def list_versions(url: str, model: str, as_json: bool) -> None:
    with Client(url) as server:
        versions = list(server.items(path_of(model, "versions")))
    if as_json:
        return show_json(versions)
    rows = [("VERSION", "CREATED", "LEAVES", "HELD-OUT ERROR", "ALIASES")]
    for each in versions:
        held_out = each["held_out"]
        error = f"{held_out['error_rate']:.1%}" if held_out and not held_out["optimistic"] else "-"
        if error != "-" and "origin" in each["metrics"]:
            error += " (imported)"
        leaves, aliases = each["size"]["pruned"]["leaves"], ", ".join(each["aliases"])
        rows.append((each["version"], each["created_at"][:10], leaves, error, aliases))
    return show_table(rows)


def set_alias(
    url: str, model: str, alias: str, change: Json, reason: str | None, as_json: bool
) -> None:
    """`change` holds the alias's new `version`, or its `canary`."""
    with Client(url) as server:
        path = path_of(model, "aliases", alias)
        moved = server.call("PUT", path, json={**change, "reason": reason or None})
    if as_json:
        return show_json(moved)
    if "version" in change:
        return click.echo(f"{model}@{alias} is now version {moved['version']}.")
    canary = moved.get("canary")
    beside = f"and sends {_traffic(canary)}" if canary else "with no canary"
    return click.echo(f"{model}@{alias} is version {moved['version']}, {beside}.")


def roll_back(url: str, model: str, alias: str, reason: str | None, as_json: bool) -> None:
    with Client(url) as server:
        canary = server.call("GET", path_of(model))["canaries"].get(alias)
        path = path_of(model, "aliases", alias, "rollback")
        moved = server.call("POST", path, json={"reason": reason or None})
    if as_json:
        return show_json(moved)
    if canary:
        return click.echo(f"Ended the canary. {model}@{alias} stays version {moved['version']}.")
    return click.echo(f"{model}@{alias} is now version {moved['version']}.")


def _traffic(canary: Json) -> str:
    return f"{canary['share'] * 100:g}% to version {canary['version']}"


def import_tree(url: str, tree: Path, model: str, promote: str | None, as_json: bool) -> None:
    with Client(url) as server:
        version = server.call(
            "POST",
            path_of(model, "versions"),
            params={"promote": promote} if promote else {},
            content=tree.read_bytes(),
            headers={"Content-Type": "application/json"},
        )
    if as_json:
        return show_json(version)
    return click.echo(f"Imported as {model}@{version['version']}.")
