"""Kernels of the pruners that only cut: all but error-based pruning."""
