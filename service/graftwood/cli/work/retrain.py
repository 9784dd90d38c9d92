"""What `graftwood retrain` prints: the two versions' figures, what changed, and the verdict."""

from typing import TYPE_CHECKING

import click

from graftwood.cli.terminal import printable, show_json, show_table
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.options.request import METRICS_OF
from graftwood.trees.wording import counted

if TYPE_CHECKING:
    from graftwood.jobs.kinds.retrain import RetrainResult

METRICS = {
    name: evaluator_for(task).metrics[name] for task, names in METRICS_OF.items() for name in names
}


def show(result: "RetrainResult", as_json: bool) -> None:
    if as_json:
        return show_json(result)
    old, new = result["old"], result["new"]
    lines: list[list[object]] = [["VERSION", "LEAVES"]]
    lines += ([side["version"], side["leaves"]] for side in (old, new))
    for name, after in new["figures"].items():
        if after is not None and (before := old["figures"][name]) is not None:
            metric = METRICS[name]
            column = metric.title.upper(), metric.in_full(before), metric.in_full(after)
            for line, cell in zip(lines, column, strict=True):
                line.append(cell)
    show_table(lines)
    where = f"{result['model']}@{result['alias']}"
    outcome = (
        f"Promoted: {where} is version {new['version']}."
        if result["promoted"]
        else f"Kept: {where} is still version {old['version']}."
    )
    return click.echo("\n".join([*map(printable, _changes(result)), result["summary"], outcome]))


def _changes(result: "RetrainResult") -> list[str]:
    structure, flips = result["structure"], result["flips"]
    lines = [f"The trees differ in {counted(structure['changed'], 'place')}."]
    if added := structure["features_added"]:
        lines.append(f"Newly tested: {', '.join(added)}.")
    if dropped := structure["features_dropped"]:
        lines.append(f"No longer tested: {', '.join(dropped)}.")
    task = next(task for task, names in METRICS_OF.items() if result["metric"] in names)
    moves = (f"{move['rows']:,} from {move['from']} to {move['to']}" for move in flips["moves"][:4])
    listed = f": {', '.join(moves)}" if flips["moves"] else ""
    changed = f"The answer changes{evaluator_for(task).otherwise} on {flips['changed']:,}"
    return [*lines, f"{changed} of {counted(result['rows'], 'test row')}{listed}."]
