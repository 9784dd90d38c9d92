"""Listing a server's models, moving their aliases, and importing trees and bundles."""

from pathlib import Path

import click

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import show_json, show_table


def list_models(url: str, as_json: bool) -> None:
    with Client(url) as server:
        models = list(server.items("/models"))
    if as_json:
        return show_json(models)
    rows = [(m["name"], ", ".join(f"{a}={n}" for a, n in m["aliases"].items())) for m in models]
    return show_table([("MODEL", "ALIASES"), *rows])


def list_versions(url: str, model: str, as_json: bool) -> None:
    with Client(url) as server:
        versions = list(server.items(path_of(model, "versions")))
    if as_json:
        return show_json(versions)
    rows = [("VERSION", "CREATED", "LEAVES", "HELD-OUT ERROR", "ALIASES")]
    for each in versions:
        fair = each.get("held_out")
        error = f"{fair['error_rate']:.1%}" if fair and not fair["optimistic"] else "-"
        if error != "-" and "origin" in each["metrics"]:
            error += " (imported)"
        leaves, aliases = each["size"]["pruned"]["leaves"], ", ".join(each["aliases"])
        rows.append((each["version"], each["created_at"][:10], leaves, error, aliases))
    return show_table(rows)


def move_alias(url: str, model: str, alias: str, version: int | None, as_json: bool) -> None:
    """Point an alias at a version or, with no `version`, roll it back."""
    with Client(url) as server:
        if version is None:
            moved = server.call("POST", path_of(model, "aliases", alias, "rollback"))
        else:
            moved = server.call("PUT", path_of(model, "aliases", alias), json={"version": version})
    if as_json:
        return show_json(moved)
    return click.echo(f"{model}@{alias} is now version {moved['version']}.")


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
