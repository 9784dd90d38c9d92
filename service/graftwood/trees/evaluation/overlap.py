"""Detecting test rows that are also training rows, allowing for rows that repeat by chance.

The overlap is too large if it lies far above what chance gives, or if too many of the rows that
occur just twice lie one on each side. docs/evaluation.md says what that can miss.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graftwood.trees.table import Flags, Floats, Ints, Table

MIXER = np.uint64(0x9E3779B97F4A7C15)
FALSE_ALARMS = 0.001
DEVIATIONS = 4
LEAST_EXCESS = 0.01
"""Excess overlap below this share of the smaller table is ignored, as it moves no figure."""
FEW_ROWS, FEW_SHARE = 3, 0.05
"""If no training row repeats, this many shared rows, and this share, count as overlap."""

Hashes = NDArray[np.uint64]


class CaseOverlap(NamedTuple):
    """The overlap between test and training cases.

    `cases` flags the test cases that equal a training case, `expected` is how many would by chance,
    and `beyond_chance` says whether there are significantly more.
    """

    cases: Flags
    expected: float
    beyond_chance: bool


def case_hashes(table: Table) -> Hashes:
    """A hash of each case's features and target."""
    columns: Iterable[Floats] = table.cells
    if table.y.dtype.kind == "f":
        hashes, columns = np.full(len(table), MIXER), chain(np.atleast_2d(table.y.T), columns)
    else:  # stored fingerprints begin with the label itself
        hashes = table.y.astype(np.uint64) + MIXER
    for cells in columns:
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)  # one NaN, one zero
        hashes = _mixed(hashes) ^ bits
    return _mixed(hashes)


def _mixed(hashes: Hashes) -> Hashes:
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(32))) * MIXER
    return hashes


def shared_cases(measured: Table, learned: Sequence[Table]) -> CaseOverlap:
    """Compare cases with each of the tables that a version learned from."""
    return shared_hashes(case_hashes(measured), [case_hashes(table) for table in learned])


def shared_hashes(hashes: Hashes, learned: Sequence[Hashes]) -> CaseOverlap:
    """As `shared_cases`, given the cases' hashes."""
    found = [_shared(hashes, each) for each in learned]
    new_to_all = math.prod(1 - each.expected / len(hashes) for each in found)
    return CaseOverlap(
        np.any([each.cases for each in found], axis=0),
        len(hashes) * (1 - new_to_all),
        any(each.beyond_chance for each in found),
    )


def _shared(measured: Hashes, learned: Hashes) -> CaseOverlap:
    distinct, which = np.unique(np.concatenate([measured, learned]), return_inverse=True)
    here = np.bincount(which[: len(measured)], minlength=len(distinct))
    there = np.bincount(which[len(measured) :], minlength=len(distinct))
    cases = there[which[: len(measured)]] > 0
    # A new row equals a learned one about as often as a learned row equals another (Good-Turing).
    expected = len(measured) * float(there[there > 1].sum()) / len(learned)
    least = LEAST_EXCESS * min(len(measured), len(learned))
    beyond = _too_many_rows(here, there, expected, least) or _too_many_pairs(here, there, least)
    return CaseOverlap(cases, expected, beyond)


def _too_many_rows(here: Ints, there: Ints, expected: float, least: float) -> bool:
    """Whether more rows are shared than chance explains.

    `here` and `there` count each distinct row among the test and the training cases.
    """
    measured, learned, shared = int(here.sum()), int(there.sum()), int(here[there > 0].sum())
    distinct = int(((here > 0) & (there > 0)).sum())
    if not expected and (shared == measured or distinct >= max(FEW_ROWS, FEW_SHARE * measured)):
        return True
    once, twice = int((there == 1).sum()), int((there == 2).sum())
    rate = (learned - once + 1) / (learned + 2)
    rate_variance = rate * (1 - rate) / learned + 2 * (twice + 1) / learned**2
    deviation = math.sqrt(measured * rate * (1 - rate) + measured**2 * rate_variance)
    return shared - expected > max(least, DEVIATIONS * deviation)


def _too_many_pairs(here: Ints, there: Ints, least: float) -> bool:
    """Whether rows that occur just twice lie on both sides more often than a random split allows.

    Copies of rare rows show here even when common rows make most of the overlap.
    """
    pairs = here + there == 2
    total, parted = int(pairs.sum()), int((pairs & (here == 1)).sum())
    measured, learned = int(here.sum()), int(there.sum())
    by_chance = 2 * int((pairs & (here == 0)).sum()) * measured / learned
    chance = 2 * measured * learned / (measured + learned) ** 2
    return parted - by_chance > least and _binomial_tail(parted, total, chance) < FALSE_ALARMS


def _binomial_tail(successes: int, trials: int, chance: float) -> float:
    """The probability of at least so many successes."""
    counts = np.arange(1, trials + 1)
    steps = np.log((trials - counts + 1) / counts * chance / (1 - chance))
    logs = trials * math.log1p(-chance) + np.cumsum(steps)
    return float(np.exp(logs[successes - 1 :]).sum())
