"""Choosing each column's type, and converting its cells to that type."""
