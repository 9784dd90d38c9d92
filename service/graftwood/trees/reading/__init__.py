"""The one set of rules for what a cell means, and the record of how a feature was written.

The Python export copies these modules, so they use the standard library of Python 3.9 alone. A
rule is a callable that gives a cell, NaN if it is missing, or raises a ValueError that says what
the value is not.
"""
