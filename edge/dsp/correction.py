"""Applies a radar's range calibration and limits to its points."""

import numpy as np

from noctule.edge.dsp.settings import RangingSettings
from noctule.firmware_bridge.frames import Floats


def correct_points(points: Floats, settings: RangingSettings) -> Floats:
    """`points` (N, 5), each moved along its line of sight, without those out of range. The input is left as it is."""
    read_m = np.sqrt(np.einsum("ij,ij->i", points[:, :3], points[:, :3]))
    true_m = settings.true_range_m(read_m)
    kept = settings.covers(true_m) & (read_m > 0)
    corrected: Floats = points[kept]
    corrected[:, :3] *= (true_m[kept] / read_m[kept])[:, None]
    return corrected
