"""From a user's file or JSON rows to a typed table: bytes, a grid of text, typed columns."""
