"""The longer work behind commands, which needs libraries that are slow to import."""
