"""The base of every section of the settings file, and the sensor's own section."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

# The upper bounds refuse TOML's inf, as the lower ones do its nan.
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e18)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e18)]
Finite = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]

URAD_BAND_END_MHZ = 24245


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file. A `Path` field is relative to the file that sets it."""


class UradSettings(Section, frozen=True):
    """The triangular sweep that a uRAD is told to make, or made for a recording."""

    start_mhz: Annotated[int, msgspec.Meta(ge=24005, le=24195)] = 24005
    bandwidth_mhz: Annotated[int, msgspec.Meta(ge=50, le=240)] = 240
    samples: Annotated[int, msgspec.Meta(ge=50, le=200)] = 200  # a ramp

    def __post_init__(self) -> None:
        if self.start_mhz + self.bandwidth_mhz > URAD_BAND_END_MHZ:
            raise ValueError(f"The sweep must end at or below {URAD_BAND_END_MHZ} MHz")


class Ld2450Settings(Section, frozen=True):
    """Two signs that the maker's document leaves open."""

    flip_x: bool = False
    flip_speed: bool = False


class GatewaySettings(Section, frozen=True):
    """A radio that reports the strength of the packets it hears."""

    id: str = "gateway"
    role: Literal["tag", "anchor"] = "tag"  # a tag hears anchors, an anchor hears tags
    valid_dbm: tuple[Finite, Finite] = (-150.0, -1.0)  # many radios send 0 for "no reading"
    pattern: str | None = None  # a regular expression with named groups, for any other text
    columns: tuple[str, ...] | None = None  # of CSV lines without a header

    def __post_init__(self) -> None:
        if self.valid_dbm[0] >= self.valid_dbm[1]:
            raise ValueError("Give valid_dbm as [lowest, highest]")


class SensorSettings(Section, frozen=True):
    port: str | None = None
    protocol: str | None = None  # recognised from the frames if unset
    baud: Annotated[int, msgspec.Meta(gt=0)] | None = None
    command_port: str | None = None
    cfg: Path | None = None
    rate_hz: Positive | None = None  # frames a second, for captures without time
    silence_s: Positive = 3.0  # without a new frame for this long, a radar or receiver counts as stopped
    urad: UradSettings = UradSettings()
    ld2450: Ld2450Settings = Ld2450Settings()
    gateway: GatewaySettings = GatewaySettings()
