"""One-to-one pairs of targets and tracks, in the level plane."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from noctule.edge.estimation._assignment import best_columns
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

Pairs = list[tuple[int, int]]


def distances_m(first_m: Floats, second_m: Floats) -> Floats:
    """(N, M), by x and y."""
    return np.hypot(first_m[:, None, 0] - second_m[:, 0], first_m[:, None, 1] - second_m[:, 1])


def best_pairs(gains: Floats) -> Pairs:
    """The rows and columns of greatest total gain. Only a positive gain makes a pair."""
    rows, columns = (each.tolist() for each in np.nonzero(gains > 0))
    if len(set(rows)) == len(set(columns)) == len(rows):
        return list(zip(rows, columns, strict=True))
    try:
        return [(row, column) for row, column in enumerate(best_columns(np.ascontiguousarray(gains))) if column >= 0]
    except ValueError as error:
        raise NoctuleError(f"{len(gains)} targets and {gains.shape[1]} tracks are too many to match: {error}") from None


def gospa_m(gaps_m: Floats, cutoff_m: float) -> float:
    """With p = 2 and alpha = 2 (Rahmathullah et al., 2017). A pair saves what a missed and a false one would cost."""
    savings = cutoff_m**2 - gaps_m**2
    pairs = best_pairs(savings)
    single = sum(gaps_m.shape) - 2 * len(pairs)
    return float((sum(gaps_m[pair] ** 2 for pair in pairs) + single * cutoff_m**2 / 2) ** 0.5)


def most_pairs(gaps_m: Floats, within_m: float, kept: Floats | float = 0.0) -> Pairs:
    """As many pairs as can be had; of those, the most that are marked in `kept`; of those, the nearest."""
    outweighs = min(gaps_m.shape) + 1
    return best_pairs(np.where(gaps_m < within_m, outweighs * (outweighs + kept) - gaps_m / within_m, 0.0))


def pair_up(first: Mapping[Any, Any], second: Mapping[Any, Any], within_m: float) -> list[tuple[Any, Any, float]]:
    """For positions by name: each pair's two names and its distance."""
    gaps_m, names, others = distances_m(level(first), level(second)), list(first), list(second)
    return [(names[row], others[column], gaps_m[row, column]) for row, column in most_pairs(gaps_m, within_m)]


def level(places: Mapping[Any, Any]) -> Floats:
    """(N, 2) from positions by name."""
    return np.array([place[:2] for place in places.values()], float).reshape(-1, 2)
