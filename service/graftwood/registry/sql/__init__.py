"""Talking to SQLite and PostgreSQL alike: connections, bulk writes, pages and migrations."""
