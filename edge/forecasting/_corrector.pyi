from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from noctule.edge.forecasting._learner import Learner

class Corrector:
    rows: int
    windows: memoryview
    bases: memoryview
    unfamiliar: float
    learner: Learner | None
    def __init__(
        self,
        run: Callable[[int], None],
        features: NDArray[np.float32],
        answers: NDArray[np.float32],
        hidden: NDArray[np.float32],
        low: NDArray[np.float32],
        high: NDArray[np.float32],
        learner: Learner | None = None,
    ) -> None: ...
    def share(self) -> float: ...
