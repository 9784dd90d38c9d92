"""`graftwood edit`, locally or on a server. Each returns the tree and its version's fields."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import note
from graftwood.cli.work.remote import upload, wait_for
from graftwood.cli.work.sources import Source, load_tree
from graftwood.errors import InputError
from graftwood.ingest.requests.files import cases_to_refit, labelled_by_model
from graftwood.jobs.compiling import prepare_kernels
from graftwood.registry.contents import DatasetAssessment, Metrics, shown_metrics
from graftwood.trees.decision import parse_decision
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.editing.edits import parse_edits
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import as_cases

Edited = tuple[Tree, dict[str, Any]]


def on_server(
    url: str, choice: str, source: Source | None, test: Source | None, request: dict[str, Any]
) -> Edited:
    parse_edits(request["edits"])  # a mistake should not leave a dataset behind
    with Client(url) as server:
        parent = server.signature(choice)
        files = {"dataset": source, "test_dataset": test}
        request = request | {name: upload(server, each) for name, each in files.items() if each}
        path = path_of(parent["model"], "versions", parent["version"], "edit")
        job = wait_for(server, server.call("POST", path, json=request), "Editing")
        version = path_of(parent["model"], "versions", job["result"]["version"])
        return read_untrusted(server.call("GET", f"{version}/tree")), server.call("GET", version)


def locally(
    path: Path,
    source: Source | None,
    test: Source | None,
    request: dict[str, Any],
    weight: str | None,
) -> Edited:
    # Late, so that working on a server loads no kernels.
    from graftwood.trees.editing.steering import decided_by, default_recipe, steer
    from graftwood.versions.cases import seen_rows
    from graftwood.versions.edits.editing import add_row_figures, measure_edited
    from graftwood.versions.held_out.assessing import assess

    tree, edits = load_tree(path), parse_edits(request["edits"])
    if "decision" in request:
        tree = decided_by(tree, parse_decision(request["decision"], tree.classes))
    if source is None:
        return tree, _version(request, *measure_edited(tree, None))
    labelled = cases_to_refit(*source.read(), tree, weight)
    table = as_cases(labelled.table)
    prepare_kernels(note)
    tree, edits = steer(tree, edits, table, default_recipe(tree), refit=True)
    metrics, warnings = measure_edited(tree, table)
    add_row_figures(metrics, labelled, len(table))
    if test:
        try:
            tested = labelled_by_model(*test.read(), tree, weight)
        except InputError as error:
            raise InputError(error.code, f"--test: {error.detail}") from error
        # A saved tree does not say which rows chose its tests, so no file is known to be held out.
        report, cautions = assess(tree, tested, seen_rows(labelled, np.arange(0), None), None)
        assessment = cast(DatasetAssessment, {**report, "dataset": test.path.name})
        metrics["test"] = assessment
        warnings += [f"--test: {caution}" for caution in cautions]
    return tree, _version(request | {"edits": edits}, metrics, [*labelled.warnings, *warnings])


def _version(options: dict[str, Any], metrics: Metrics, warnings: list[str]) -> dict[str, Any]:
    shown = {"size": metrics["size"], "metrics": shown_metrics(metrics)}
    return {"options": options, **shown, "warnings": warnings}
