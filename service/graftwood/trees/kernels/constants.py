"""Figures that the kernels and the code around them share."""

TIE = 1e-9
"""Gains or weights this close are equal, so that no tree depends on the order of a sum."""

EPSILON = 0.001
"""C4.5's allowance in choosing a test and in collapsing a subtree."""

POSITIVE = 0x7FFFFFFF
"""Masking an index with this tells the compiler that it is not negative, which saves a check."""

LEAF, THRESHOLD, VALUE, SUBSET = range(4)
TESTS = ("leaf", "threshold", "value", "subset")

KEEP, PRUNE, GRAFT = range(3)
ACTIONS = ("keep", "prune", "graft")

UNSEEN_VALUE, NO_BRANCH, MISSING_VALUE = range(3)
REASONS = ("unseen_value", "no_branch", "missing_value")

BLEND, STOP, MOST_COMMON = range(3)
MISSING_RULES = ("blend", "stop", "most_common")

LOG_LOSS, SQUARED_ERROR, POISSON = range(3)
