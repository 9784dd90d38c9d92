"""`train`, `edit` and `export` with no server.

The first two return the tree, and the fields that a server's version would have. They import the
kernels late, since `export` needs none.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from graftwood.cli.terminal import note, progress, warn
from graftwood.cli.work.sources import Source, limits, load_tree
from graftwood.errors import InputError
from graftwood.ingest.groups import groupings, kept_together
from graftwood.ingest.requests.files import cases_to_refit, labelled_by_model
from graftwood.ingest.types.columns import type_columns
from graftwood.registry.contents import DatasetAssessment, Metrics, shown_metrics, version_options
from graftwood.schemas import load
from graftwood.trees.document.records import ReasonCodeChanges
from graftwood.trees.editing.edits import check_coded_features, parse_edits
from graftwood.trees.exports import formats
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.options.request import TrainingOptions
from graftwood.trees.tree import Tree
from graftwood.versions.assessment import assess
from graftwood.versions.cases import (
    VersionCases,
    cases_in,
    seen_rows,
    tested_group_warnings,
    training_data,
)


def train(
    source: Source, test: Source | None, asked: TrainingOptions
) -> tuple[Tree, dict[str, Any]]:
    from graftwood.jobs.compiling import prepare_kernels
    from graftwood.versions.training.measuring import learn_and_measure

    data = type_columns(*source.read(), limits())
    warn(data.warnings)
    checked = training_data(asked, data.columns, data.rows, lambda _: data, limits())
    recipe = parse_recipe({**asked, **checked.options}, checked.classes)
    warn(checked.check([recipe]))
    tested_on = {"test_dataset": test.path.name if test else None}
    options = version_options({**asked, **checked.options, **recipe.as_dict(), **tested_on})
    found = cases_in(data, options, limits())
    if test:
        try:
            found = _with_test(found, test)
        except InputError as error:
            raise InputError(error.code, f"--test: {error.detail}") from error

    prepare_kernels(note, recipe)
    monitor = Monitor()
    # On a thread, since a kernel would hold up both the bar and Ctrl-C.
    with ThreadPoolExecutor(1) as pool, progress("Training") as report:
        work = pool.submit(learn_and_measure, found, monitor)
        try:
            while wait([work], 0.1).not_done:
                report(monitor.progress)
        finally:
            monitor.stop()
        learned, metrics, warnings, _ = work.result()
    warnings += tested_group_warnings(options, metrics)
    shown = _version(options, metrics, warnings) | {"advice": metrics.get("advice", [])}
    return learned.pruned, shown


def _with_test(found: VersionCases, source: Source) -> VersionCases:
    grid, reading = source.read()
    test = labelled_by_model(grid, reading, found.training.table, found.options["weight"])
    names, together = found.options.get("groups"), found.options.get("keep_together")
    if not (names or together):
        return replace(found, test=test)
    data = type_columns(grid, replace(reading, unreadable="ignore"), limits())
    test = kept_together(test, data, together) if together else test
    return replace(found, test=test, test_groups=groupings(data, names or (), test.rows))


def edit(
    path: Path,
    source: Source | None,
    test: Source | None,
    request: dict[str, Any],
    weight: str | None,
) -> tuple[Tree, dict[str, Any]]:
    from graftwood.jobs.compiling import prepare_kernels
    from graftwood.trees.editing.steering import default_recipe, steer
    from graftwood.versions.edits.editing import add_row_figures, measure_edited

    tree, edits = load_tree(path), parse_edits(request["edits"])
    if "decision" in request:
        tree = tree.deciding_by(request["decision"])
    codes = load(ReasonCodeChanges, request.get("reason_codes", {}), "reason_codes")
    check_coded_features(codes or (), [feature.name for feature in tree.features])
    tree = tree.with_reason_codes(codes)
    if source is None:
        return tree, _version(request, *measure_edited(tree, None))
    labelled = cases_to_refit(*source.read(), tree, weight)
    table = labelled.table.as_cases()
    recipe = default_recipe(tree)
    prepare_kernels(note, recipe)
    tree, edits, _ = steer(tree, edits, table, recipe, refit=True)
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


def _version(options: Mapping[str, Any], metrics: Metrics, warnings: list[str]) -> dict[str, Any]:
    shown = {"size": metrics["size"], "metrics": shown_metrics(metrics)}
    return {"options": options, **shown, "warnings": warnings}


def export(path: Path, options: dict[str, str]) -> bytes:
    if options["format"] in formats.VERSION_FORMATS:
        raise InputError(
            "invalid_option",
            f"A {options['format']} holds a version's options, figures and history, which a saved "
            "tree lacks. Name a model on a server and give --url, or choose svg or json.",
        )
    return formats.export(load_tree(path), **options)
