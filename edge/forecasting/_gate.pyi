import numpy as np
from numpy.typing import NDArray

LAYERS: tuple[int, int]
LEAD_TABLE: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
CONSTANTS: tuple[float, float, float, float, float, float]

class Gate:
    def __init__(self, weights: NDArray[np.float32]) -> None: ...
