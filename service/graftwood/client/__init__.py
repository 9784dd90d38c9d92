"""A Python client of a Graftwood server."""
