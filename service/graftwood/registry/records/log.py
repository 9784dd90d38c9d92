"""The tables of the prediction log and its outcomes."""
