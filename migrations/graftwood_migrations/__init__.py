"""Upgrades of what earlier releases stored: the database, by Alembic, and pickled estimators."""
