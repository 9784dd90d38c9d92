"""Talking to SQLite and PostgreSQL alike: connections, the clock, pages and migrations."""
