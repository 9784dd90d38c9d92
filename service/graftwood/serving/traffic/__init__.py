"""Counting what each version is asked, and reporting it."""
