"""What sensors report, in SI units. Sensor axes are x right, y forward, z up; NaN marks an unknown value.

Frames carry no host time: readers yield `(t, frame)`, with `t` in seconds on the input's own clock.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Samples: TypeAlias = NDArray[np.float64] | NDArray[np.complex128]


@dataclass(slots=True)
class PointFrame:
    """One radar frame of detected points."""

    number: int | None  # the sensor's own frame counter
    points: Floats  # (N, 5): x, y, z in m, Doppler in m/s (positive away), SNR in dB


@dataclass(frozen=True, slots=True)
class Sweep:
    """The frequency ramp behind a beat signal."""

    sample_rate_hz: float
    slope_hz_per_s: float
    start_hz: float


@dataclass(slots=True)
class BeatFrame:
    """The beat signal of one sweep. A complex echo lies at a positive frequency in `up`, a negative one in `down`."""

    number: int | None
    sweep: Sweep
    up: Samples  # (antennas, samples)
    down: Samples | None = None  # the falling ramp of a triangular sweep


Frame: TypeAlias = PointFrame | BeatFrame
