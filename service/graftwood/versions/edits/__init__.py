"""Editing a stored version's tree by hand, and retraining a version that was edited."""
