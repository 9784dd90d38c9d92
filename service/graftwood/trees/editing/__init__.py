"""Editing a tree by hand, and recounting the training rows afterwards."""
