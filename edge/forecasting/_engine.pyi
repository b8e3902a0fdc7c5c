import numpy as np
from numpy.typing import NDArray

from noctule.edge.forecasting._corrector import Corrector
from noctule.firmware_bridge.frames import Floats

class Engine:
    def __init__(self, table: Floats, steps: int, step_s: float, corrector: Corrector | None = None) -> None: ...
    @property
    def step_s(self) -> float: ...
    def step(
        self,
        t: float,
        ids: NDArray[np.int64],
        measured: Floats,
        dimensions: int = 3,
        states: Floats | None = None,
        covariances: Floats | None = None,
    ) -> tuple[Floats, Floats]: ...
