"""Says how much a few cases can tell about a model, and about the difference between two."""

from math import comb, sqrt
from statistics import NormalDist

LEVEL = 0.05
"""The chance of being misled that is accepted."""
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)


def wilson_interval(solved: int, cases: int) -> tuple[float, float]:
    """Returns the 95% interval for the share of such cases that a model solves."""
    if not cases:
        return 0, 1
    middle = solved + _Z**2 / 2
    spread = _Z * sqrt(solved * (cases - solved) / cases + _Z**2 / 4)
    whole = cases + _Z**2
    return max(0, (middle - spread) / whole), min(1, (middle + spread) / whole)


def sign_test(wins: int, losses: int) -> float:
    """Returns how often two equal models would differ this much, in either direction.

    It is McNemar's exact test: only the cases that just one of them solved say anything.
    """
    differing = wins + losses
    as_uneven = sum(comb(differing, count) for count in range(min(wins, losses) + 1))
    return min(1, 2 * as_uneven / (1 << differing))


def is_significant(chance: float, models: int) -> bool:
    """Asks for more with more models, since some pair of many will differ by luck (Bonferroni)."""
    return chance * comb(models, 2) < LEVEL
