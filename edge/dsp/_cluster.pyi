import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

def label_points(points: Floats, reach_m: float, doppler_reach_mps: float, labels: NDArray[np.intc]) -> None: ...
