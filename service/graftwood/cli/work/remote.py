"""Work that a server does: `train`, `edit` and `export`, and commands' uploads and jobs."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import orjson

from graftwood.cli.client import Client, path_of
from graftwood.cli.terminal import note, printable, progress, warn
from graftwood.cli.work.sources import Source
from graftwood.errors import GraftwoodError, UnavailableError
from graftwood.trees.document.validate import read_untrusted
from graftwood.trees.editing.edits import parse_edits
from graftwood.trees.tree import Tree

OUTAGE_SECONDS = 60


def train(
    url: str, model: str, source: Source, test: Path | None, request: dict[str, Any]
) -> tuple[Tree, dict[str, Any]]:
    with Client(url) as server:
        request = request | {"dataset": upload(server, source)}
        if test:
            request["test_dataset"] = upload(server, source.companion(test))
        job = server.call("POST", path_of(model, "train"), json=request)
        warn(job["warnings"])
        return _version_made(server, wait_for(server, job))


def edit(
    url: str, choice: str, source: Source | None, test: Source | None, request: dict[str, Any]
) -> tuple[Tree, dict[str, Any]]:
    parse_edits(request["edits"])  # a mistake should not leave a dataset behind
    with Client(url) as server:
        parent = server.signature(choice)
        files = {"dataset": source, "test_dataset": test}
        request = request | {name: upload(server, each) for name, each in files.items() if each}
        path = path_of(parent["model"], "versions", parent["version"], "edit")
        job = wait_for(server, server.call("POST", path, json=request), "Editing")
        return _version_made(server, job)


def _version_made(server: Client, job: dict[str, Any]) -> tuple[Tree, dict[str, Any]]:
    version = path_of(job["model"], "versions", job["result"]["version"])
    return read_untrusted(server.call("GET", f"{version}/tree")), server.call("GET", version)


def export(url: str, choice: str, options: dict[str, str]) -> bytes:
    with Client(url) as server:
        chosen = server.signature(choice)
        path = path_of(chosen["model"], "versions", chosen["version"], "export")
        answer = server.ask("GET", path, params=options)
    return answer.content


def upload(server: Client, source: Source) -> str:
    """Store a file as a dataset, and give its id."""
    form = {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in source.options.as_dict().items()
        if value
    }
    with ExitStack() as stack:
        parts = {"file": source.path, "names": source.names}
        files = {k: (p.name, stack.enter_context(p.open("rb"))) for k, p in parts.items() if p}
        dataset = server.call("POST", "/datasets", data=form, files=files)
    warn(dataset["warnings"])
    return str(dataset["id"])


def wait_for(server: Client, job: dict[str, Any], label: str = "Training") -> dict[str, Any]:
    """The job once it has succeeded. Ctrl-C cancels it, and a short outage is waited out."""
    path, heard = f"/jobs/{job['id']}", time.monotonic()
    try:
        with progress(label) as report:
            while job["state"] in ("queued", "running"):
                time.sleep(0.2)
                try:
                    job, heard = server.call("GET", path), time.monotonic()
                except UnavailableError:
                    if time.monotonic() - heard > OUTAGE_SECONDS:
                        note(f"The job {job['id']} may still finish.")
                        raise
                report(job["progress"])
    except KeyboardInterrupt:
        with suppress(GraftwoodError):
            server.call("POST", f"{path}/cancel")
            note(f"Cancelled the job {job['id']}.")
        raise
    if job["state"] != "succeeded":
        reason = job["error"]["detail"] if job["error"] else "The job was cancelled."
        raise GraftwoodError("job_failed", printable(reason))
    return job
