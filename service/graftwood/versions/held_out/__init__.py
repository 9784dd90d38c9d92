"""Measuring a version on other rows, and knowing whether they are new to it."""
