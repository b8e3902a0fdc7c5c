"""Settings that place the sensor in the world."""

from typing import Annotated, Literal

from msgspec import Meta

from noctule.firmware_bridge.settings import NonNegative, Section

Degrees = Annotated[float, Meta(ge=-360, le=360)]
Metres = Annotated[float, Meta(ge=-1e7, le=1e7)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]


class PoseSettings(Section, frozen=True):
    # "auto" follows an autopilot once one is heard, unless a fixed position or heading is set.
    source: Literal["auto", "fixed", "autopilot"] = "auto"
    origin: tuple[Latitude, Longitude, Metres] | None = None  # of the world frame; the first fix if unset
    position_m: tuple[Metres, Metres, Metres] | None = None  # of a fixed node: east, north, up
    heading_deg: Degrees | None = None  # of a fixed node, clockwise from north
    position_sigma_m: NonNegative = 1.5  # of an autopilot that reports no accuracy
    tilt_sigma_deg: NonNegative = 0.5
    heading_sigma_deg: NonNegative = 2.0


class MountSettings(Section, frozen=True):
    """The sensor on its vehicle or mast. With all angles zero it looks forward, level."""

    yaw_deg: Degrees = 0.0  # to the right
    pitch_deg: Degrees = 0.0  # upward
    roll_deg: Degrees = 0.0  # right side down
    offset_m: tuple[Metres, Metres, Metres] = (0.0, 0.0, 0.0)  # right, forward, up from the autopilot
    delay_s: Annotated[float, Meta(ge=-2, le=2)] = 0.0  # from a measurement to its frame's arrival
