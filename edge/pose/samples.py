"""What an autopilot says of itself, on the node's clock and in its axes."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from noctule.firmware_bridge.frames import Floats


@dataclass(slots=True)
class AutopilotMessage:
    """A pymavlink message, not yet read."""

    message: Any


@dataclass(slots=True)
class Attitude:
    rotation: Floats  # the vehicle's right, forward, up to east, north, up
    rates_rad_per_s: Floats  # about the vehicle's own axes


@dataclass(slots=True)
class GlobalPosition:
    geodetic: tuple[float, float, float]  # latitude, longitude, metres above mean sea level
    velocity_mps: Floats  # east, north, up
    sigma_m: float | None


@dataclass(slots=True)
class PoseLost:
    """Earlier samples no longer tell where the vehicle is."""

    reason: str


PoseSample: TypeAlias = Attitude | GlobalPosition | PoseLost
