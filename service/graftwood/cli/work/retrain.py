"""`graftwood retrain`: train, measure both versions on the same rows, and promote if no worse."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import quote

import click

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import printable, show_json, show_table, warn
from graftwood.cli.work.remote import upload, wait_for
from graftwood.cli.work.sources import Source
from graftwood.errors import GraftwoodError, InputError, UnavailableError
from graftwood.registry.contents import Assessment
from graftwood.trees.evaluation.metrics import DEFAULT_TASK, evaluator_for
from graftwood.trees.options.request import METRICS_OF
from graftwood.trees.wording import amount, counted, shown

# The version that an alias points at, and how to train another as it was trained.

MEANINGS = ("missing", "keep_spellings", "unreadable")
"""Reading options that say what cells mean, in any kind of file."""
NOTATION = ("decimal", "date_order")
"""Reading options that carry over only to another file of the same kind."""
MOST_NAMED = 8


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

    @property
    def task(self) -> str:
        return self.options.get("task") or DEFAULT_TASK

    @property
    def metric(self) -> str:
        """The metric that this version was chosen or trained for."""
        if comparison := self.version["metrics"].get("comparison"):
            return str(comparison["metric"])
        has_costs = "costs" in (self.options.get("decision") or ())
        return "cost" if has_costs else evaluator_for(self.task).loss.name

    def warnings(self) -> list[str]:
        """Warnings about what retraining cannot repeat, since it is not stored."""
        name, found = f"Version {self.number}", []
        if "growth" not in self.options:
            found.append(f"{name} came without its options, so the defaults are used.")
        if self.dataset is None:
            found.append(f"{name}'s dataset is not stored, so give any reading options by --read.")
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

    def train_request(self, dataset: Mapping[str, Any]) -> dict[str, Any]:
        """A request to train on `dataset` with this version's options and edits.

        Columns that are not its features are ignored, so that callers need send no new field.
        """
        types = {column["name"]: column["type"] for column in dataset["columns"]}
        needed = [
            *self.types,
            *filter(None, map(self.options.get, ("target", "weight", "exposure"))),
        ]
        self._check_columns(types, needed)
        others = [name for name in types if name not in needed]
        before = {each["name"] for each in self.dataset["columns"]} if self.dataset else set()
        if new := [name for name in others if name not in before and types[name] != "ignored"]:
            warn([f"Left out, as no feature of version {self.number}: {_listed(new)}."])
        request = {"retrain": self.number, "dataset": dataset["id"]}
        groups = [name for name in self.options.get("groups") or () if name in types]
        return request | {"ignore": others, "groups": groups or None}

    def _check_columns(self, types: Mapping[str, str], needed: list[str]) -> None:
        if absent := [name for name in needed if name not in types]:
            detail = f"The dataset lacks {_listed(absent)}, which version {self.number} needs."
            raise InputError("unknown_column", detail)
        for name, wanted in self.types.items():
            if types[name] != wanted:
                raise InputError(
                    "invalid_option",
                    f"The column {shown(name)} is {types[name]}, but in version {self.number} it "
                    f"is {wanted}. Read the dataset again with that type.",
                )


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


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(shown, names[:MOST_NAMED])) + more


# Whether a new version is no worse than the current one, on the same test rows.

METRICS = {
    name: evaluator_for(task).metrics[name] for task, names in METRICS_OF.items() for name in names
}


@dataclass(frozen=True)
class Rule:
    """The conditions for moving the alias. With no `metric`, the current version's is used."""

    alias: str
    metric: str | None
    tolerance: float
    reason: str
    no_promote: bool


@dataclass(frozen=True)
class Measured:
    """A version's figures on the test rows. `held_out` is None if that is not known."""

    version: int
    leaves: int
    held_out: bool | None
    figures: dict[str, float | None]  # by metric


@dataclass(frozen=True)
class Verdict:
    """What `--json` prints. `summary` is the comparison in a sentence."""

    model: str
    alias: str
    metric: str
    rows: int
    old: Measured
    new: Measured
    no_worse: bool
    summary: str
    promoted: bool = False


def measured(version: Mapping[str, Any], report: Assessment, metric: str) -> Measured:
    task = version["options"].get("task") or DEFAULT_TASK
    figures = {str(name): METRICS[name].of(report) for name in METRICS_OF[task]}
    if figures[metric] is None:
        need = "a decision with costs" if metric == "cost" else "test rows of two classes or values"
        title = METRICS[metric].title
        detail = f"Version {version['version']} has no {title}, which needs {need}."
        raise InputError("invalid_option", detail)
    held_out = None if report.get("overlap") is None else report["held_out"]
    return Measured(version["version"], version["size"]["pruned"]["leaves"], held_out, figures)


def check_same_rows(old: Measured, new: Measured, before: int, after: int) -> None:
    if before != after:
        raise InputError(
            "rows_differ",
            f"Version {old.version} reads {counted(before, 'test row')} and version {new.version} "
            f"reads {after:,}, so they cannot be compared. Nothing was promoted.",
        )


def judge(
    model: str, rule: Rule, metric: str, report: Assessment, old: Measured, new: Measured
) -> Verdict:
    """Decide whether the new version is no worse than the old. `report` is the new one's."""
    rows = report["rows"]
    before, after = old.figures[metric], new.figures[metric]
    assert before is not None
    assert after is not None
    loss = METRICS[metric].as_loss(after) - METRICS[metric].as_loss(before)
    no_worse = loss <= rule.tolerance or math.isclose(loss, rule.tolerance, abs_tol=1e-12)
    winner = new if no_worse else old
    # Rows that a version learned from flatter it, so a loss on them stands but a win does not.
    # The exception is hand-made tests that both versions share, since those flatter both alike.
    is_shared = no_worse and report.get("held_out_from_regrowth")
    if winner.held_out is False and not is_shared:
        raise InputError(
            "not_held_out",
            f"Version {winner.version} learned from these test rows, so its figures on them prove "
            "nothing. Nothing was promoted. Test on rows that are new to both versions.",
        )
    finding = "no worse than" if no_worse else "worse than"
    allowing = f", allowing {rule.tolerance:g}" if rule.tolerance else ""
    title = METRICS[metric].title
    summary = (
        f"Version {new.version} is {finding} version {old.version}{allowing}: {title} "
        f"{_figure(new, metric)} against {_figure(old, metric)} on {counted(rows, 'test row')}."
    )
    return Verdict(model, rule.alias, metric, rows, old, new, no_worse, summary)


def show(verdict: Verdict, as_json: bool) -> None:
    if as_json:
        return show_json(asdict(verdict))
    sides = verdict.old, verdict.new
    metrics = [n for n in verdict.new.figures if all(each.figures[n] is not None for each in sides)]
    heads = ["VERSION", "LEAVES", *(METRICS[name].title.upper() for name in metrics)]
    lines = [
        [each.version, each.leaves, *(_figure(each, name) for name in metrics)] for each in sides
    ]
    show_table([heads, *lines])
    where = f"{verdict.model}@{verdict.alias}"
    if verdict.promoted:
        return click.echo(f"{verdict.summary}\nPromoted: {where} is version {verdict.new.version}.")
    return click.echo(f"{verdict.summary}\nKept: {where} is still version {verdict.old.version}.")


def _figure(side: Measured, metric: str) -> str:
    value, kind = side.figures[metric] or 0.0, METRICS[metric]
    return amount(value, 6) if kind.has_units else format(value, ".2%" if kind.is_share else ".4f")


# The command itself.


@dataclass(frozen=True)
class Rows:
    """What to learn from, a `file` or a `dataset`, and what to test on, a file or a `holdout`."""

    file: Path | None
    dataset: str | None
    names: Path | None
    reading: dict[str, Any]
    test: Path | None
    holdout: Mapping[str, Any] | None


def retrain(url: str, model: str, rows: Rows, rule: Rule) -> Verdict:
    if rule.alias == "latest":
        raise InputError("reserved_alias", "The alias 'latest' is built in, and cannot be moved.")
    with Client(url) as server:
        current = CurrentVersion.find(server, model, rule.alias)
        warn(current.warnings())
        metric = rule.metric or current.metric
        if metric not in (known := METRICS_OF[current.task]):
            detail = f"--metric must be one of {', '.join(known)} for the task {current.task}."
            raise InputError("invalid_option", detail)
        dataset, test = _upload(server, current, rows)
        request = current.train_request(server.call("GET", f"/datasets/{quote(dataset, safe='')}"))
        # The old one first, so that test rows which do not suit leave no version behind.
        before = _evaluate(server, current, test or dataset, rows.holdout)
        old = measured(current.version, before, metric)
        version = _train(server, model, request | {"test_dataset": test, "holdout": rows.holdout})
        after = version["metrics"]["test"]
        new = measured(version, after, metric)
        check_same_rows(old, new, before["rows"], after["rows"])
        verdict = judge(model, rule, metric, after, old, new)
        if not verdict.no_worse or rule.no_promote:
            return verdict
        _promote(server, verdict, rule.reason)
    if current.canary:
        warn([f"Promoting has ended the canary, which was version {current.canary}."])
    return replace(verdict, promoted=True)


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


def _evaluate(
    server: Client, current: CurrentVersion, dataset: str, holdout: Mapping[str, Any] | None
) -> Assessment:
    path = path_of(current.model, "versions", current.number)
    job = server.call("POST", f"{path}/evaluate", json={"dataset": dataset, "holdout": holdout})
    job = wait_for(server, job, f"Measuring version {current.number}")
    evaluation = server.call("GET", f"{path}/evaluations/{job['result']['evaluation']}")
    warn(f"Version {current.number}: {warning}" for warning in evaluation["warnings"])
    report: Assessment = evaluation["metrics"]
    return report


def _train(server: Client, model: str, request: Mapping[str, Any]) -> Mapping[str, Any]:
    job = server.call("POST", path_of(model, "train"), json=request)
    warn(job["warnings"])
    number = wait_for(server, job)["result"]["version"]
    version: Mapping[str, Any] = server.call("GET", path_of(model, "versions", number))
    warn(f"Version {number}: {warning}" for warning in version["warnings"])
    return version


def _promote(server: Client, verdict: Verdict, reason: str) -> None:
    move = {
        "version": verdict.new.version,
        "expected": verdict.old.version,  # fail if the alias has moved since the comparison
        "reason": f"{reason}\n{verdict.summary}".strip(),
    }
    try:
        server.call("PUT", path_of(verdict.model, "aliases", verdict.alias), json=move)
    except GraftwoodError as error:
        detail = f"{verdict.summary} But promoting it failed. {error.detail}"
        raise type(error)(error.code, detail) from error.__cause__
