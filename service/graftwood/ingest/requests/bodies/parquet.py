from graftwood.ingest.requests.bodies.arrow import read_parquet

__all__ = ["read_parquet"]
