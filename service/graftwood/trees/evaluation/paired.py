"""Whether one set of answers is better than another for the same rows, beyond chance."""

import math
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

SIGNIFICANCE = 0.05


class PairedTest(TypedDict):
    """The result of McNemar's test. `better` is the side right more often, by any margin."""

    rows: int
    both_right: int
    only_from_right: int
    only_to_right: int
    better: Literal["from", "to"] | None
    p_value: float
    could_be_chance: bool


def paired_test(from_right: NDArray[np.bool_], to_right: NDArray[np.bool_]) -> PairedTest:
    """McNemar's exact test, given whether each side got each row right. A row counts once."""
    only_from, only_to = int((from_right & ~to_right).sum()), int((to_right & ~from_right).sum())
    return paired_counts(len(from_right), int((from_right & to_right).sum()), only_from, only_to)


def paired_counts(rows: int, both_right: int, only_from: int, only_to: int) -> PairedTest:
    """The same test, given how many rows each side got right."""
    p_value = mcnemar(only_from, only_to)
    return {
        "rows": rows,
        "both_right": both_right,
        "only_from_right": only_from,
        "only_to_right": only_to,
        "better": None if only_from == only_to else "from" if only_from > only_to else "to",
        "p_value": p_value,
        "could_be_chance": p_value >= SIGNIFICANCE,
    }


def mcnemar(wins: int, losses: int) -> float:
    """The chance that a fair coin splits `wins + losses` tosses at least this unevenly."""
    tosses, fewer = wins + losses, min(wins, losses)
    if abs(wins - losses) <= 1:
        return 1.0
    log_ways = math.lgamma(tosses + 1) - math.lgamma(wins + 1) - math.lgamma(losses + 1)
    exactly = math.exp(log_ways - tosses * math.log(2))
    # Each more uneven split's chance, as a share of this one's, so that nothing overflows.
    heads = np.arange(fewer, 0, -1)
    rarer = np.cumprod(heads / (tosses - heads + 1))
    return min(1.0, 2 * exactly * (1 + float(rarer.sum())))
