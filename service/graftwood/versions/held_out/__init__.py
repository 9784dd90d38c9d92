"""Evaluating a version on test rows, and checking that it was not trained on them."""
