"""`graftwood train` with no server."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from graftwood.cli.terminal import note, progress, warn
from graftwood.cli.work.sources import Source, limits
from graftwood.errors import InputError
from graftwood.ingest.labelled import training_table
from graftwood.ingest.requests.files import labelled_by_model
from graftwood.ingest.types.columns import type_columns
from graftwood.jobs.compiling import prepare_kernels
from graftwood.registry.contents import VersionOptions, recipe_options, shown_metrics
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.comparison import FOLDS
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions.measuring import learn_and_measure


def train(
    source: Source, test: Path | None, request: dict[str, Any]
) -> tuple[Tree, dict[str, Any]]:
    """The pruned tree, and the fields that a server's version would have."""
    weight, folds = request.get("weight"), request["folds"]
    if not isinstance(weight, str | None):
        raise InputError("invalid_option", f"weight must be a column's name, as in '\"{weight}\"'.")
    parse_recipe(request)  # a mistake should not wait for the file to be read
    data = type_columns(*source.read(), limits())
    warn(data.warnings)
    labelled = training_table(data, request["target"], request["ignore"], limits(), weight)
    table, held_out = labelled.table, None
    if test:
        try:
            held_out = labelled_by_model(*source.companion(test).read(), table, weight)
        except InputError as error:
            raise InputError(error.code, f"--test: {error.detail}") from error
    recipe = parse_recipe(request, table.classes)
    options: VersionOptions = {
        "target": table.target,
        "ignore": request["ignore"],
        "weight": weight,
        **recipe_options(recipe),
        "pruning_dataset": None,
        "folds": folds and FOLDS.check("--folds", folds),
        "test_dataset": test.name if test else None,
    }

    prepare_kernels(note)
    monitor = Monitor()
    # On a thread, since a kernel would hold up both the bar and Ctrl-C.
    with ThreadPoolExecutor(1) as pool, progress("Training") as report:
        work = pool.submit(learn_and_measure, labelled, options, monitor, held_out)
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
