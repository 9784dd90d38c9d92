"""Moved to `ledger`."""

from graftwood.jobs.ledger import advance, divided_jobs, tasks_of

__all__ = ["advance", "divided_jobs", "tasks_of"]
