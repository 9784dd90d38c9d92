"""Watching the versions in use for drift, fallbacks and falling accuracy."""
