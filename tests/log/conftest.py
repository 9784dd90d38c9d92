from tests.jobs.conftest import backend, do

__all__ = ["backend", "do"]
