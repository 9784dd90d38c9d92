"""Predictions as tables: CSV, xlsx, Parquet and Arrow."""
