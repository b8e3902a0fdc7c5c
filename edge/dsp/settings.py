"""Settings of the signal processing."""

from typing import TYPE_CHECKING, Annotated

import msgspec

from noctule.firmware_bridge.raw.settings import RawSettings
from noctule.firmware_bridge.settings import Finite, NonNegative, Positive, Section

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from noctule.firmware_bridge.frames import Floats

Probability = Annotated[float, msgspec.Meta(ge=1e-30, lt=1)]


class IsvmdSettings(Section, frozen=True):
    alpha: Positive | None = None  # weight of a mode's bandwidth (L2); chosen from the length if unset
    beta: NonNegative = 0.5  # weight of the L1 term, relative to each mode's peak
    max_modes: Annotated[int, msgspec.Meta(ge=1, le=64)] = 16
    tolerance: Positive = 1e-6  # a centre has converged once it moves less than this, in cycles a sample
    false_alarm: Probability = 1e-3  # the chance that white noise adds a mode


class RangingSettings(Section, frozen=True):
    min_range_m: NonNegative = 0.0
    max_range_m: Positive = 1e18
    max_speed_mps: Positive = 70.0  # limits which tones of a triangular sweep can be a pair
    false_alarm: Probability = 1e-5  # the chance that a sweep of white noise gives a target
    leakage_cells: NonNegative = 2.5  # what is nearer than this many range resolutions is leakage
    max_tones: Annotated[int, msgspec.Meta(ge=1, le=32)] = 16  # fitted in a ramp, leakage and echoes included
    antennas: tuple[tuple[Finite, Finite], ...] = ()  # x right and z up of each, in half wavelengths
    # From `noctule calibrate radar`: the radar reads range_scale * true range + range_bias_m.
    range_bias_m: Finite = 0.0
    range_scale: Annotated[float, msgspec.Meta(ge=0.1, le=10)] = 1.0
    antenna_phases_deg: tuple[Finite, ...] = ()

    def __post_init__(self) -> None:
        if self.min_range_m >= self.max_range_m:
            raise ValueError("min_range_m must be below max_range_m")

    def true_range_m(self, read_m: "Floats") -> "Floats":
        return (read_m - self.range_bias_m) / self.range_scale

    def covers(self, ranges_m: "Floats") -> "NDArray[np.bool_]":
        return (ranges_m >= self.min_range_m) & (ranges_m <= self.max_range_m)


class CubeSettings(RawSettings, frozen=True):
    false_alarm: Probability = 1e-3  # the chance that a cube of white noise gives a point
    max_points: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 512
    remove_static: bool = False
    refined_rows: Annotated[int, msgspec.Meta(ge=0)] = 1  # Doppler rows with overlapping peaks that ISVMD resolves
