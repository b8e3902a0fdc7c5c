import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

class Learner:
    size: int
    weights: memoryview
    covariance: memoryview
    def __init__(self, size: int, prior_variance: float, memory: float) -> None: ...
    def teach(self, hidden: NDArray[np.float32], wanted: Floats) -> None: ...
