from graftwood.ingest.names import folded, match_names

__all__ = ["folded", "match_names"]
