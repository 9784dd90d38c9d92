"""Steering a stored version: what is asked, the rows it needs, and the figures of the result."""
