"""What a column is, and the one set of rules for what a cell means."""
