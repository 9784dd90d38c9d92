"""`serve --demo`: a model trained as a user's would be, and a request to try on it."""

import json
import shlex
import tempfile
from pathlib import Path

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


class Demo:
    """Trains the demo model, picking up wherever an earlier start left off."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._job_id: str | None = None
        with backend.database.transaction() as session:
            if PRODUCTION in aliases_of(session, [DEMO_MODEL])[DEMO_MODEL]:
                return
            jobs = list_jobs(session, model=DEMO_MODEL).items
        click.echo("Training the demo model.")
        self._job_id = next((job.id for job in jobs if job.state in UNFINISHED_STATES), None)
        self._job_id = self._job_id or self._submit()

    def is_trained(self) -> bool:
        if self._job_id is None:
            return True
        with self._backend.database.transaction() as session:
            job = get_job(session, self._job_id)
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

    def _submit(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, demo_table.FILE_NAME)
            file.write_bytes(demo_table.demo_csv())
            dataset = upload_dataset(self._backend, file, file.name)
        request = {"dataset": dataset.id, "folds": 10, "promote": PRODUCTION}
        return submit(self._backend, "train", DEMO_MODEL, request).id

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
