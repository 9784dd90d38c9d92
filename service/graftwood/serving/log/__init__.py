"""The prediction log's way from an answer to the database."""
