"""The pruning methods, one module each."""
