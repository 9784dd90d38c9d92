"""`graftwood train` with no server."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from graftwood.cli.terminal import note, progress, warn
from graftwood.cli.work.sources import Source, limits
from graftwood.errors import InputError
from graftwood.ingest.groups import groupings, parse_groups
from graftwood.ingest.holdout import parse_holdout
from graftwood.ingest.labelled import choose_columns
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.ingest.types.columns import type_columns
from graftwood.jobs.compiling import prepare_kernels
from graftwood.registry.contents import (
    ColumnRoles,
    case_options,
    recipe_options,
    shown_metrics,
    version_options,
)
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.comparison import FOLDS
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions.cases import VersionCases, cases_in
from graftwood.versions.training.forecast import feature_columns, slow_warnings
from graftwood.versions.training.measuring import learn_and_measure


def train(
    source: Source, test: Path | None, request: dict[str, Any]
) -> tuple[Tree, dict[str, Any]]:
    """The pruned tree, and the fields that a server's version would have."""
    weight, folds = request.get("weight"), request["folds"]
    if not isinstance(weight, str | None):
        raise InputError("invalid_option", f"weight must be a column's name, as in '\"{weight}\"'.")
    recipe = parse_recipe(request)  # a mistake should not wait for the file to be read
    data = type_columns(*source.read(), limits())
    warn(data.warnings)
    chosen = choose_columns(data.columns, request["target"], request["ignore"], limits(), weight)
    target = chosen.target
    warn(slow_warnings(feature_columns(data.columns, chosen), [recipe.growth]))
    roles = ColumnRoles(target=target.name, ignore=request["ignore"], weight=weight)
    holdout = parse_holdout(request.get("holdout"), data.columns, target.name)
    groups = parse_groups(request.get("groups"), data.columns)
    options = version_options(
        case_options(roles, recipe.seed, holdout, groups),
        recipe_options(recipe),
        folds and FOLDS.check("--folds", folds),
        test.name if test else None,
    )
    found = cases_in(data, options, limits())
    if test:
        try:
            found = _with_test(found, source.companion(test))
        except InputError as error:
            raise InputError(error.code, f"--test: {error.detail}") from error
    parse_recipe(request, found.training.table.classes)  # now that the classes are known

    prepare_kernels(note)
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
    return learned.pruned, {
        "options": {**request, **options},
        "size": metrics["size"],
        "metrics": shown_metrics(metrics),
        "warnings": warnings,
        "advice": metrics.get("advice", []),
    }


def _with_test(found: VersionCases, source: Source) -> VersionCases:
    grid, reading = source.read()
    test = labelled_by_model(grid, reading, found.training.table, found.options["weight"])
    if not (names := found.options.get("groups")):
        return replace(found, test=test)
    data = type_columns(grid, replace(reading, unreadable="ignore"), limits())
    return replace(found, test=test, test_groups=groupings(data, names, test.rows))
