from collections.abc import Sequence

from noctule.edge.core.tracks import TrackTable
from noctule.edge.gnss._bank import NoiseBank
from noctule.edge.gnss.noise import Colour
from noctule.firmware_bridge.frames import Floats

UNKNOWN: FixEstimate

class FixEstimate:
    position: complex
    velocity: complex
    position_variance: float
    cross_covariance: float
    velocity_variance: float
    def moved_to(self, position: complex) -> FixEstimate: ...

class FixFilter:
    bank: NoiseBank
    t: float
    fixes: int
    measured: complex | None
    predicted: complex
    expected_fix: complex
    jump: complex
    def __init__(self, axes: int, colours: Sequence[Colour], jump_hold_s: float) -> None: ...
    def step(self, t: float, fix: complex, hdop: float, error_m: float) -> FixEstimate: ...
    def at(self, t: float) -> FixEstimate: ...
    def displacements(self, step_s: float, steps: int) -> Floats: ...

def as_table(
    horizontal: FixEstimate, height: FixEstimate, measured_m: Sequence[float], coasting_s: float
) -> TrackTable: ...
