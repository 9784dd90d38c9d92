"""Error-based pruning with grafting."""
