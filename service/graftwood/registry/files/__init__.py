"""The files that are stored beside the database: datasets, and what jobs make."""
