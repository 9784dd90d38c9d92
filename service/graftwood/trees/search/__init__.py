"""Comparing recipes by cross-validation, to find the best tree for a table."""
