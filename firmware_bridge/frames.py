"""What sensors report, in SI units. Sensor axes are x right, y forward, z up; NaN marks an unknown value.

Frames carry no host time: readers yield `(t, frame)`, with `t` in seconds on the input's own clock.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from noctule.firmware_bridge.radar_profile import RadarProfile

FrameT = TypeVar("FrameT")

NO_SENSOR = -1  # for what came over a link from another node

Floats: TypeAlias = NDArray[np.float64]
Samples: TypeAlias = NDArray[np.float64] | NDArray[np.complex128]


@dataclass(frozen=True, slots=True)
class Sweep:
    """The frequency ramp behind a beat signal."""

    sample_rate_hz: float
    slope_hz_per_s: float
    start_hz: float


@dataclass(slots=True)
class BeatFrame:
    """The beat signal of one sweep. A complex echo lies at a positive frequency in `up`, a negative one in `down`."""

    number: int | None
    sweep: Sweep
    up: Samples  # (antennas, samples)
    down: Samples | None = None  # the falling ramp of a triangular sweep
    in_a_row: bool = True  # otherwise only the settings can say where the antennas lie


@dataclass(slots=True)
class FirmwareTracks:
    """What a radar's own tracker reports. Noctule tracks from the points, and passes these on for comparison."""

    ids: NDArray[np.int64]  # (M,)
    states: Floats  # (M, 6): position in m, velocity in m/s; z is 0 from a 2-D tracker


@dataclass(slots=True)
class PointFrame:
    """One radar frame of detected points."""

    number: int | None  # the sensor's own frame counter
    points: Floats  # (N, 5): x, y, z in m, Doppler in m/s (positive away), SNR in dB
    tracks: FirmwareTracks | None = None
    point_track_ids: NDArray[np.uint8] | None = None  # for the points of the frame before; 250 and up mean no track
    beat: BeatFrame | None = None  # ADC samples sent beside the points
    # The sensor's traits, as far as its decoder knows them.
    profile: "RadarProfile | None" = None
    measures_elevation: bool | None = None


@dataclass(slots=True)
class RssiReading:
    """The strength of one packet between an anchor and a tag, whichever of them sent it."""

    anchor: str
    tag: str
    dbm: float
    anchor_position: tuple[float, float, float] | None = None  # a moving anchor's east, north, up (NaN if unknown)
    anchor_geodetic: tuple[float, float, float] | None = None  # or its latitude and longitude in degrees, and altitude

    def fields(self) -> dict[str, str | float]:
        """Its one JSON form: in `noctule decode`, in recordings, from gateways and between nodes."""
        dbm = int(self.dbm) if self.dbm % 1 == 0 else self.dbm
        fields: dict[str, str | float] = {"anchor": self.anchor, "tag": self.tag, "dbm": dbm}
        if place := self.anchor_position or self.anchor_geodetic:
            fields.update(zip(("x", "y", "z") if self.anchor_position else ("lat", "lon", "alt"), place, strict=False))
        return fields


@dataclass(slots=True)
class Fix:
    """One epoch of a satellite receiver."""

    lat: float  # degrees north, WGS 84
    lon: float  # degrees east
    alt: float = nan  # above mean sea level
    quality: int = 1  # as in NMEA GGA: 1 single, 2 differential, 4 RTK fixed, 5 RTK float, 6 dead reckoning
    satellites: int | None = None
    hdop: float = nan
    geoid_separation_m: float = nan  # add it to `alt` for the height above the ellipsoid
    utc_s: float = nan  # the epoch's time of day
    speed_mps: float = nan  # over the ground, as the receiver last measured it: at this epoch or the one before
    course_deg: float = nan  # clockwise from north
    accuracy_m: float = nan  # the receiver's own estimate of its horizontal error, as one sigma
    unix_s: float = nan  # the epoch's date and time, once the receiver has told the date
    vertical_accuracy_m: float = nan  # as `accuracy_m`, of the height


class SensorFrame(tuple[float, FrameT]):
    """A `(t, frame)` that also knows which of a node's sensors it came from."""

    sensor: int
    context: tuple[tuple[float, Any], ...] = ()  # what the node had learnt of itself since the frame before

    def __new__(cls, t: float, frame: FrameT, sensor: int) -> "SensorFrame[FrameT]":
        self = super().__new__(cls, (t, frame))
        self.sensor = sensor
        return self


def sensor_of(timed: tuple[Any, ...]) -> int:
    """The sensor of a `SensorFrame` or a `(t, frame, sensor)`. That of a plain `(t, frame)` is the first."""
    return int(timed[2] if len(timed) > 2 else getattr(timed, "sensor", 0))


Frame: TypeAlias = PointFrame | BeatFrame | RssiReading | Fix


def of_one_sensor(inputs: Iterable[tuple[float, Any]], *kinds: type[FrameT]) -> Iterator[tuple[float, FrameT]]:
    """The frames of these kinds from one sensor: the first that gives any."""
    first = None
    for each in inputs:
        if isinstance(each[1], kinds):
            first = sensor_of(each) if first is None else first
            if sensor_of(each) == first:
                yield each
