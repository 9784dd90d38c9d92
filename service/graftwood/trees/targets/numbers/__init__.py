"""Numeric targets: an amount, or a count of events over an exposure."""
