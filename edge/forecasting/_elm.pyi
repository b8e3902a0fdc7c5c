import numpy as np
from numpy.typing import NDArray

_Singles = NDArray[np.float32]
UNITS_STEP: int
MAX_UNITS: int

class HiddenLayer:
    def __init__(self, weights: _Singles, cosine_units: int, features: _Singles, hidden: _Singles) -> None: ...
    def __call__(self, rows: int) -> None: ...

class OutputLayer:
    units: int
    outputs: int
    def __init__(self, units: int, outputs: int, ridge: float) -> None: ...
    @property
    def arrays(self) -> dict[str, _Singles]: ...
    def teach(self, hidden: _Singles, wanted: _Singles, memory: float) -> None: ...
