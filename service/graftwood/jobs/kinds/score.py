"""The work of a score job: a stored dataset's predictions, as a file to download."""

from pathlib import Path
from tempfile import TemporaryDirectory

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.ingest.requests.files import cells_to_predict
from graftwood.jobs.kinds.table import Store
from graftwood.output.scores import answer_columns, write_scores
from graftwood.registry import versions
from graftwood.registry.records import Job
from graftwood.trees.monitor import Monitor
from graftwood.trees.predictor import Predictor
from graftwood.versions import cases


def score(backend: Backend, job: Job, monitor: Monitor) -> Store:
    request = job.request
    with backend.database.transaction() as session:
        version = versions.get_version(session, job.model, request["version"])
        tree = versions.read_tree(session, version.id)
    dataset = stored.find(backend, request["dataset"])
    grid, options = stored.original_grid(backend, dataset)
    monitor.report(0.3)
    training = cases.reading_of(backend, version.dataset)
    cells = cells_to_predict(grid, options, tree.features, training)
    answers = Predictor(tree).predict(cells, request["missing"])
    monitor.report(0.6)
    with TemporaryDirectory(prefix="graftwood-scores-") as folder:
        path = Path(folder, "scores")
        write_scores(grid, answer_columns(tree, answers), options, request["format"], path)
        digest = backend.storage.scores_of(dataset.id).put(path)
    result = {
        "model": job.model,
        "version": version.number,
        "rows": len(answers.labels),
        "fallbacks": int((answers.fallback_nodes >= 0).sum()),
        "sha256": digest,
    }
    return lambda _session: result
