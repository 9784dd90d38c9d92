"""A table in which a missing value says more than any value does."""

import numpy as np


def telling_gaps_csv(rows=600):
    random = np.random.default_rng(0)
    debt, age = random.integers(10, 60, rows), random.integers(20, 70, rows)
    gap = random.random(rows) < 0.25
    bad = random.random(rows) < np.where(
        gap, np.where(age < 55, 0.9, 0.2), 0.03 + 0.8 * (debt > 52)
    )
    lines = (f"{'' if g else d},{a},{b:d}" for g, d, a, b in zip(gap, debt, age, bad, strict=True))
    return "\n".join(["debt,age,bad", *lines]).encode()
