from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.inference._guard import Guard
from noctule.firmware_bridge.frames import Floats

OUTPUT_COUNT: int
CHECK_COUNT: int
ROUNDING: tuple[float, float]

class Site:
    guard: Guard
    samples: float
    horizon_s: float
    def __init__(
        self,
        run: Callable[[int], None],
        features: NDArray[np.float32],
        hidden: NDArray[np.float32],
        windows: Floats | None,
        guard: Guard,
        place_units: int,
        ridge: float,
        cell_m: float,
        learns: bool,
        recorded: list[Any] | None = None,
    ) -> None: ...
    def paths(self) -> Floats: ...
    def remember(self) -> dict[str, NDArray[Any]]: ...
    def recall(self, arrays: dict[str, NDArray[Any]], shortest: float, longest: float) -> None: ...
