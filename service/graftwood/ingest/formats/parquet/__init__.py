"""Parquet files."""

from graftwood.ingest.formats.parquet.read import read_parquet

__all__ = ["read_parquet"]
