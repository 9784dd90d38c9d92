"""`graftwood retrain`: upload the rows as the current version's were read, and run the job."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Self

import click

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import printable, show_json, show_table, warn
from graftwood.cli.work.remote import upload, wait_for
from graftwood.cli.work.sources import Source
from graftwood.errors import GraftwoodError, InputError, UnavailableError
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.options.request import METRICS_OF
from graftwood.trees.wording import counted

if TYPE_CHECKING:
    from graftwood.jobs.kinds.retrain import RetrainResult

MEANINGS = ("missing", "keep_spellings", "unreadable")
"""Reading options that say what cells mean, in any kind of file."""
NOTATION = ("decimal", "date_order")
"""Reading options that carry over only to another file of the same kind."""
METRICS = {
    name: evaluator_for(task).metrics[name] for task, names in METRICS_OF.items() for name in names
}


@dataclass(frozen=True)
class CurrentVersion:
    """The version that an alias points at, which the retrained one must match or beat.

    `version` and `dataset` are the API's JSON. `types` maps each feature's name to its type,
    and `orders` that of each ordered one to its values, or to `ordered` if they are not given out.
    """

    model: str
    number: int
    version: Mapping[str, Any]
    types: dict[str, str]
    dataset: Mapping[str, Any] | None
    canary: int | None
    orders: Mapping[str, list[str] | str]

    @classmethod
    def find(cls, server: Client, model: str, alias: str) -> Self:
        about = server.call("GET", path_of(model))
        if alias not in about["aliases"]:
            raise InputError(
                "alias_not_found",
                f"The model {model!r} has no alias {alias!r}, so there is no version to beat. "
                "Set one with `graftwood promote`.",
            )
        number, canary = about["aliases"][alias], about["canaries"].get(alias)
        version = server.call("GET", path_of(model, "versions", number))
        features = server.signature(f"{model}@{number}")["features"]
        types = {f["name"]: f["type"] for f in features}
        orders = {f["name"]: f.get("values") or "ordered" for f in features if f.get("ordered")}
        dataset = _dataset_if_kept(server, version["dataset"])
        return cls(model, number, version, types, dataset, canary and canary["version"], orders)

    @property
    def options(self) -> Mapping[str, Any]:
        found: Mapping[str, Any] = self.version["options"]
        return found

    def reading(self, file: Path, given: Mapping[str, Any]) -> dict[str, Any]:
        """Options to read `file` as this version's dataset was read. `given` overrides them."""
        inherited, types = {}, {**self.types, **self.orders}
        if self.dataset:
            own, target = self.dataset["reading"], self.options["target"]
            is_alike = PurePath(self.dataset["origin"]["file_name"]).suffixes[-1:] == [file.suffix]
            options = (*MEANINGS, *NOTATION) if is_alike else MEANINGS
            inherited = {option: own[option] for option in options if own.get(option)}
            if target in own["types"]:
                types[target] = own["types"][target]
            # A natural order is found afresh, so that it can place a new value.
            types |= {
                name: "ordered" for name in self.orders if own["types"].get(name) == "ordered"
            }
        asked = given.get("types", {})
        return {**inherited, **given, "types": types | asked if isinstance(asked, dict) else asked}


def _dataset_if_kept(server: Client, dataset_id: str | None) -> Mapping[str, Any] | None:
    if dataset_id is None:
        return None
    try:
        found: Mapping[str, Any] = server.call("GET", f"/datasets/{dataset_id}")
    except UnavailableError:
        raise
    except GraftwoodError:  # deleted
        return None
    return found


@dataclass(frozen=True)
class Rule:
    """The conditions for moving the alias. With no `metric`, the current version's is used."""

    alias: str
    metric: str | None
    tolerance: float
    reason: str
    no_promote: bool


@dataclass(frozen=True)
class Rows:
    """What to learn from, a `file` or a `dataset`, and what to test on, a file or a `holdout`."""

    file: Path | None
    dataset: str | None
    names: Path | None
    reading: dict[str, Any]
    test: Path | None
    holdout: Mapping[str, Any] | None


def retrain(url: str, model: str, rows: Rows, rule: Rule) -> "RetrainResult":
    with Client(url) as server:
        current = CurrentVersion.find(server, model, rule.alias)
        if current.dataset is None:
            lost = f"Version {current.number}'s dataset is not stored"
            warn([f"{lost}, so give any reading options by --read."])
        dataset, test = _upload(server, current, rows)
        request = {
            "dataset": dataset,
            "test_dataset": test,
            "holdout": rows.holdout,
            "metric": rule.metric,
            "tolerance": rule.tolerance,
            "alias": rule.alias,
            "promote": not rule.no_promote,
            "reason": rule.reason,
        }
        job = server.call("POST", path_of(model, "retrain"), json=request)
        warn(job["warnings"])
        result: RetrainResult = wait_for(server, job, "Retraining")["result"]
    warn(result["warnings"])
    if result["promoted"] and current.canary:
        warn([f"Promoting has ended the canary, which was version {current.canary}."])
    return result


def _upload(server: Client, current: CurrentVersion, rows: Rows) -> tuple[str, str | None]:
    """The ids of the dataset to learn from and of any to test on."""
    if rows.file:
        source = Source.of(rows.file, rows.names, current.reading(rows.file, rows.reading))
        try:
            dataset = upload(server, source)
        except GraftwoodError as error:
            detail = f"Uploading {rows.file.name} with version {current.number}'s types: {error}"
            raise type(error)(error.code, printable(detail)) from error.__cause__
        return dataset, upload(server, source.companion(rows.test)) if rows.test else None
    assert rows.dataset is not None
    if rows.test is None:
        return rows.dataset, None
    source = Source.of(rows.test, None, current.reading(rows.test, rows.reading))
    return rows.dataset, upload(server, source)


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
