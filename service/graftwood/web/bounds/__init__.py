"""Bounds and deadlines, so that no caller and no kind of work can stop the others."""
