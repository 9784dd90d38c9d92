"""From an answer to the database: making entries, spooling them and shipping them."""
