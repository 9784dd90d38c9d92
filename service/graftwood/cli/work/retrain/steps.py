"""`graftwood retrain`: train, measure both versions on the same rows, and promote if no worse."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import printable, warn
from graftwood.cli.work.remote import upload, wait_for
from graftwood.cli.work.retrain.incumbent import Incumbent
from graftwood.cli.work.retrain.verdict import Rule, Verdict, check_same_rows, judge, measured
from graftwood.cli.work.sources import Source
from graftwood.errors import GraftwoodError, InputError
from graftwood.registry.contents import Assessment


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
        current = Incumbent.find(server, model, rule.alias)
        warn(current.warnings())
        metric = rule.metric or current.metric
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


def _upload(server: Client, current: Incumbent, rows: Rows) -> tuple[str, str | None]:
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
    server: Client, current: Incumbent, dataset: str, holdout: Mapping[str, Any] | None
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
        "expected": verdict.old.version,  # it has beaten no other
        "reason": f"{reason}\n{verdict.summary}".strip(),
    }
    try:
        server.call("PUT", path_of(verdict.model, "aliases", verdict.alias), json=move)
    except GraftwoodError as error:
        detail = f"{verdict.summary} But promoting it failed. {error.detail}"
        raise type(error)(error.code, detail) from error.__cause__
