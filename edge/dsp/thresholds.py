"""Detection thresholds for a stated false-alarm probability."""

import math
from functools import lru_cache

BISECTIONS = 50
MAX_LOG_RATIO = 100.0


@lru_cache(maxsize=256)
def power_threshold(probability: float, looks: int, reference_looks: float) -> float:
    """The ratio of a noise cell's power to the estimated mean that is exceeded with `probability`.

    The cell sums `looks` independent complex values, and the estimate is worth an average of `reference_looks`.
    The ratio then has an F distribution, whose tail is a finite negative binomial sum.
    """

    def tail(ratio: float) -> float:
        odds = ratio * looks / reference_looks
        log_term, total = -reference_looks * math.log1p(odds), 0.0
        for count in range(looks):
            total += math.exp(log_term)
            log_term += math.log((reference_looks + count) / (count + 1) * odds / (1 + odds))
        return total

    low, high = 0.0, MAX_LOG_RATIO
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if tail(math.exp(middle)) > probability else (low, middle)
    return math.exp(high)


def median_to_mean(looks: int) -> float:
    """The mean over the median of a noise cell's power, by Wilson and Hilferty's approximation."""
    return (1 - 1 / (9 * looks)) ** -3
