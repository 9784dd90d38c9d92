from tests.jobs.conftest import backend, dataset, do, queue

__all__ = ["backend", "dataset", "do", "queue"]
