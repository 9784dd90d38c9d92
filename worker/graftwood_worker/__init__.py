"""The Celery worker, which runs the jobs that `graftwood.jobs` defines."""
