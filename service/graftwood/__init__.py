"""Graftwood turns a table into a small decision tree that a person can read, and serves it."""
