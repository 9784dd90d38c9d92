"""Parsing a prediction request's body into columns: CSV, Arrow, Parquet or tensors."""
