"""A table with a price, and a count over time."""

import numpy as np


def homes_csv():
    """Large homes cost about 300,000, and have 0.6 claims a year; others 100,000 and 0.1."""
    chance, lines = np.random.default_rng(0), ["size,town,years,claims,price"]
    for row in range(800):
        size, years = 50 + 100 * (row % 2) + int(chance.integers(20)), 1 + row % 3
        claims = chance.poisson(years * (0.6 if size > 100 else 0.1))
        price = (300_000 if size > 100 else 100_000) + 20_000 * (row % 5 == 0)
        lines.append(f"{size},{'ab'[row % 5 == 0]},{years},{claims},{price + chance.integers(999)}")
    return "\n".join(lines).encode()
