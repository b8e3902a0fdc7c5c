"""Groups a radar's points into objects."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.edge.dsp._cluster import label_points
from noctule.edge.dsp.signals import as_numbers
from noctule.firmware_bridge.errors import NoctuleError


def cluster_points(points: ArrayLike, reach_m: float = 0.5, doppler_reach_mps: float = math.inf) -> NDArray[np.intc]:
    """Labels rows of x, y, z, Doppler and more, from 0. A point without a finite position gets -1.

    A cluster is a chain of points, each within both reaches of the next. Differences of height count half.
    """
    rows = as_numbers(points, "points").astype(np.float64, copy=False)
    if rows.ndim != 2 or rows.shape[1] < 4:
        raise NoctuleError(f"points need rows of x, y, z and Doppler; got shape {rows.shape}")
    finite = np.isfinite(rows[:, :3]).all(axis=1)
    labels, found = np.full(len(rows), -1, np.intc), np.empty(finite.sum(), np.intc)
    label_points(np.ascontiguousarray(rows[finite]), reach_m, doppler_reach_mps, found)
    labels[finite] = found
    return labels
