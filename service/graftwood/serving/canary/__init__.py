"""Sending a share of an alias's rows to another version."""
