"""The pessimistic estimate of a leaf's errors.

Plain Python, so that explaining a prediction compiles nothing. The pruning kernel compiles the
same functions.
"""

import math

C45, EXACT, WILSON = range(3)
BOUNDS = ("c45", "exact", "wilson")


def estimate(weight: float, errors: float, bound: int, confidence: float, z: float) -> float:
    """The errors expected of a leaf of `weight` that misclassifies `errors`.

    `bound` indexes `BOUNDS`, and `z` is the normal deviate of `confidence`.
    """
    if weight <= 0.0:
        return 0.0
    if bound == EXACT:
        return weight * binomial_limit(weight, errors, confidence)
    if bound == WILSON:
        return weight * wilson_limit(weight, errors, z)
    if errors >= 0.9999:
        return errors + extra_errors(weight, errors, z)
    at_none = weight * (1.0 - math.pow(confidence, 1.0 / weight))
    if errors < 1e-6:
        return errors + at_none
    return errors + at_none + errors * (extra_errors(weight, 1.0, z) - at_none)


def extra_errors(weight: float, errors: float, z: float) -> float:
    """What C4.5 adds to one error or more: the score limit, with a continuity correction."""
    if errors + 0.5 >= weight - 1e-9:
        return 0.67 * (weight - errors)
    return weight * wilson_limit(weight, errors + 0.5, z) - errors


def wilson_limit(weight: float, errors: float, z: float) -> float:
    """The upper Wilson score limit of the error rate."""
    spread = z * math.sqrt(max(errors * (1.0 - errors / weight), 0.0) + z * z / 4.0)
    return (errors + z * z / 2.0 + spread) / (weight + z * z)


def binomial_limit(weight: float, errors: float, confidence: float) -> float:
    """The error rate at which so few errors have the probability `confidence`."""
    if errors <= 0.0:
        return 1.0 - math.pow(confidence, 1.0 / weight)
    a, b = errors + 1.0, weight - errors
    if b <= 1e-9:
        return 1.0
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    low, high, rate = 0.0, 1.0, a / (a + b)
    for _ in range(200):  # Newton's method on Beta(a, b), held inside a shrinking bracket
        height = math.exp(a * math.log(rate) + b * math.log1p(-rate) - log_beta)
        if rate < (a + 1.0) / (a + b + 2.0):
            above = 1.0 - height * beta_fraction(a, b, rate) / a
        else:
            above = height * beta_fraction(b, a, 1.0 - rate) / b
        low, high = (rate, high) if above > confidence else (low, rate)
        step = (above - confidence) * rate * (1.0 - rate) / max(height, 1e-300)
        if abs(step) < 1e-13 * rate or high - low < 1e-13 * rate:
            break
        rate = rate + step if low < rate + step < high else (low + high) / 2.0
    return rate


def beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by its convergents."""
    value, numerator_before, denominator_before = 1.0, 0.0, 1.0
    for index in range(1, 100_000):
        m = index // 2
        rise = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = rise * x / ((a + index - 1.0) * (a + index))
        denominator = 1.0 + term * denominator_before
        last, value = value, (value + term * numerator_before) / denominator
        numerator_before, denominator_before = last / denominator, 1.0 / denominator
        if index % 2 and abs(value - last) <= 1e-15 * abs(value):
            break
    return value
