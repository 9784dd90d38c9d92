"""The report on a version: one HTML file, laid out for A4."""
