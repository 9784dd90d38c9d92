"""The kinds of work, the bound on each, and which route does which."""

from functools import lru_cache

from flask import Request

from graftwood.errors import UnavailableError
from graftwood.settings import Settings
from graftwood.web.bounds.bulkhead import Bulkhead

SMALL_BYTES = 2**14
"""A prediction request up to this size never waits behind larger ones."""

# By endpoint, or by the group that an endpoint is in. Any other route is a database route.
UNBOUNDED = {"Health", "docs", "dashboard.static_file"}
UPLOADS = {"Datasets.upload", "Datasets.read_again"}
TAKE_FILES = {"Jobs.score", "Log.send_outcomes"}  # uploads, if they are sent a form
PREDICTIONS = {"Predictions", "MLflow", "Open Inference"}
HEAVY = {
    "Datasets.get_profile",
    "Datasets.list_rows",
    "Edits.preview_edit",
    "Exports",
    "Inspection.compare_versions",
    "Inspection.explain_split",
    "Inspection.get_pruning_path",
    "Inspection.preview_pruning",
    "Log.erase_entries",
    "Log.get_performance",
    "Log.list_entries",
    "Log.send_outcomes",
    "Models.get_tree",
    "dashboard.challenger",
    "dashboard.datasets.list_classes",
    "dashboard.datasets.show_dataset",
    "dashboard.log",
    "dashboard.models.show_diff",
    "dashboard.performance",
    "dashboard.version",
}


class Bulkheads:
    """One process's bounds. All that may work or wait must fit well within the server's threads."""

    def __init__(self, settings: Settings) -> None:
        self.uploads = Bulkhead(
            "uploads", places=settings.concurrent_uploads, queue=64, seconds=120
        )
        self.heavy = Bulkhead("heavy pages and exports", places=4, queue=64, seconds=30)
        self.database = Bulkhead(
            "requests to the database", places=8, queue=128, seconds=10, refusal=UnavailableError
        )
        self._batches = Bulkhead("large prediction requests", places=8, queue=128, seconds=30)
        # One for each model, so that callers who wait for a tree to load hold up no other tree's.
        self._of_model = lru_cache(4096)(_model_bulkhead)

    def for_prediction(self, model: str, size: int) -> Bulkhead:
        return self._of_model(model) if size <= SMALL_BYTES else self._batches

    def for_request(self, request: Request, size: int) -> Bulkhead | None:
        """`size` is that of the body."""
        if request.endpoint is None:
            return None
        names = {request.endpoint, request.endpoint.rpartition(".")[0]}
        if names & UNBOUNDED:
            return None
        if names & PREDICTIONS:
            model = (request.view_args or {}).get("name")
            return self.for_prediction(model, size) if model else None
        if names & UPLOADS or (request.mimetype == "multipart/form-data" and names & TAKE_FILES):
            return self.uploads
        return self.heavy if names & HEAVY else self.database


def _model_bulkhead(_model: str) -> Bulkhead:
    return Bulkhead("predictions from this model", places=64, queue=128, seconds=10)
