"""Settings of the signal processing."""

from typing import Annotated

import msgspec

from noctule.firmware_bridge.settings import NonNegative, Positive, Section

Probability = Annotated[float, msgspec.Meta(ge=1e-30, lt=1)]


class IsvmdSettings(Section, frozen=True):
    alpha: Positive | None = None  # weight of a mode's bandwidth (L2); chosen from the length if unset
    beta: NonNegative = 0.5  # weight of the L1 term, relative to each mode's peak
    max_modes: Annotated[int, msgspec.Meta(ge=1, le=64)] = 16
    tolerance: Positive = 1e-6  # a centre rests once it moves less than this, in cycles a sample
    false_alarm: Probability = 1e-3  # the chance that white noise adds a mode


class RangingSettings(Section, frozen=True):
    pass


class CubeSettings(Section, frozen=True):
    pass
