from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.forecasting._gate import Gate
from noctule.edge.forecasting._site import Site
from noctule.firmware_bridge.frames import Floats

class Engine:
    own_forecast: tuple[int, Callable[[float, int], Floats]] | None
    def __init__(self, gate: Gate, site: Site | None, steps: int, step_s: float, least_step_s: float) -> None: ...
    def step(self, t: float, ids: NDArray[np.int64], measured: Floats) -> Forecasts: ...
    def follow(self, t: float, table: TrackTable) -> Forecasts: ...
