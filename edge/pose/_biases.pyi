from collections.abc import Sequence

from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.firmware_bridge.frames import Floats

def with_biases(
    table: TrackTable,
    forecasts: Forecasts,
    sensor_m: Floats,
    local_axes: Floats,
    position_variance: float,
    angle_variances: Sequence[float],
) -> tuple[Floats, Floats]: ...
