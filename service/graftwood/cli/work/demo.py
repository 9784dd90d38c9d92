"""`serve --demo`: two models trained as a user's would be, and a request to try."""

import json
import shlex
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from graftwood.backend import Backend
from graftwood.cli.work import demo_table
from graftwood.datasets.upload import upload_dataset
from graftwood.errors import ConflictError
from graftwood.jobs.ledger import get_job, list_jobs
from graftwood.jobs.submit import submit
from graftwood.registry.aliases import PRODUCTION, aliases_of
from graftwood.registry.keys import DEMO_KEY_FILE, DEMO_MODEL, callers_in_force, create_key, digest
from graftwood.registry.records import UNFINISHED_STATES

CLAIMS_MODEL = "synthetic-claims"
# Each model's file, its table, and its options. The loans come first, as the sample request does.
MODELS: dict[str, tuple[str, Callable[[], bytes], dict[str, Any]]] = {
    DEMO_MODEL: (demo_table.FILE_NAME, demo_table.demo_csv, {"folds": 10}),
    CLAIMS_MODEL: (
        "synthetic-claims.csv",
        demo_table.claims_csv,
        {"exposure": "years", "folds": 3, "growth": {"min_rows": 100}},
    ),
}


class Demo:
    """Trains the demo models, picking up wherever an earlier start left off."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        with backend.database.transaction() as session:
            aliases = aliases_of(session, list(MODELS))
            untrained = [model for model in MODELS if PRODUCTION not in aliases[model]]
            jobs = {model: list_jobs(session, model=model).items for model in untrained}
        if untrained:
            click.echo("Training the demo models.")
        self._job_ids = {
            model: next((job.id for job in own if job.state in UNFINISHED_STATES), None)
            or self._submit(model)
            for model, own in jobs.items()
        }

    def is_trained(self) -> bool:
        """Whether the sample request can be answered. The second model may take a little longer."""
        if DEMO_MODEL not in self._job_ids:
            return True
        with self._backend.database.transaction() as session:
            job = get_job(session, self._job_ids[DEMO_MODEL])
        if job.state in ("failed", "cancelled"):
            reason = job.error["detail"] if job.error else "Its job was cancelled."
            raise ConflictError("demo_failed", f"The demo model was not trained. {reason}")
        return job.state == "succeeded"

    def show_how_to_call(self, url: str) -> None:
        command = ["curl", "-sS", f"{url}/api/v1/models/{DEMO_MODEL}/predict"]
        command += ["-H", f"Authorization: Bearer {self._key()}"]
        command += ["-H", "Content-Type: application/json"]
        command += ["-d", json.dumps({"rows": [demo_table.EXAMPLE], "explain": True})]
        click.echo(f"\nThe model {DEMO_MODEL} learned from made-up loans. Ask it about one:\n")
        click.echo(f"  {shlex.join(command)}\n")
        click.echo(f"The dashboard also has {CLAIMS_MODEL}, which prices made-up motor policies.\n")

    def _submit(self, model: str) -> str:
        name, table, options = MODELS[model]
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(table())
            dataset = upload_dataset(self._backend, file, name)
        request = {"dataset": dataset.id, "promote": PRODUCTION, **options}
        return submit(self._backend, "train", model, request).id

    def _key(self) -> str:
        """The demo's key, saved as plain text so that the sample request survives a restart."""
        file = self._backend.settings.home / DEMO_KEY_FILE
        with self._backend.database.transaction() as session:
            if file.exists() and digest(file.read_text()) in callers_in_force(session):
                return file.read_text()
            _, secret = create_key(session, "demo", "predict", models=[DEMO_MODEL])
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(secret)
        return secret
