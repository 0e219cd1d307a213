"""Medians with confidence intervals that assume nothing about the distribution of the samples."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float
    high: float


def estimate(samples: Sequence[float]) -> Estimate:
    """The interval lies between two of the samples. Under six samples, even their range is less sure."""
    ordered, count = sorted(samples), len(samples)
    trimmed = 0
    # The true median is below sample k only if at most k samples fell below it, each as a coin falls.
    while 2 * sum(math.comb(count, k) for k in range(trimmed + 2)) / 2**count <= 1 - CONFIDENCE:
        trimmed += 1
    return Estimate(statistics.median(ordered), ordered[trimmed], ordered[-1 - trimmed])


def estimate_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """Pairs the samples of each round, which cancels drift between rounds."""
    return estimate([a / b for a, b in zip(numerators, denominators, strict=True)])


def geometric_mean(parts: Sequence[Estimate]) -> Estimate:
    """Its interval has every part at its low end and then at its high end, so it errs on the wide side."""
    columns = zip(*((part.median, part.low, part.high) for part in parts), strict=True)
    return Estimate(*map(statistics.geometric_mean, columns))
