import numpy as np
from numpy.typing import NDArray

from noctule.edge.inference.settings import FilterProperties
from noctule.firmware_bridge.frames import Floats

FEATURE_COUNT: int
MIN_WINDOW: int
MAX_WINDOW: int

def describe_windows(windows: Floats, properties: FilterProperties) -> tuple[NDArray[np.float32], Floats]:
    """Features (N, L, 16), and axes (N, L, 2, 2) such that `correction @ axes` is east and north in metres.

    A row of `windows` (N, L, 9) is the time, then east and north of the measurement, the sensor, and the filter's
    position and velocity.
    """
