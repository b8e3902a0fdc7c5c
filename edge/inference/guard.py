"""What a learned stage reports of its guard. The guard itself is `_guard.Guard`."""

from dataclasses import dataclass
from enum import Enum


class Fallback(Enum):
    """Why the classical estimate stands in for a model's."""

    OUT_OF_DISTRIBUTION = "its input is unlike its training data"
    LESS_ACCURATE = "its recent errors are no smaller than the classical estimate's"


@dataclass(frozen=True)
class GuardHealth:
    """Counts of the model's outputs so far, by what became of them."""

    used: int = 0
    out_of_distribution: int = 0
    less_accurate: int = 0
    fallback: Fallback | None = None  # of the latest output; None if it was used, or there has been none
