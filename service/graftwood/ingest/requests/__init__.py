"""Rows to predict, in each shape that they come in, read as their tree says."""
