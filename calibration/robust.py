"""Statistics that outliers do not move."""

import numpy as np

from noctule.firmware_bridge.frames import Floats

MAD_TO_SIGMA = 1.4826


def robust_sigma(residuals: Floats) -> float:
    return MAD_TO_SIGMA * float(np.median(np.abs(residuals)))
