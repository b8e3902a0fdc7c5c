"""The world frame: east, north and up in metres from an origin on the WGS84 ellipsoid.

Altitudes are above mean sea level, as receivers and autopilots give them: over a site the geoid is level.
"""

import math
from functools import lru_cache

import numpy as np
import pymap3d

from noctule.firmware_bridge.frames import Floats

_WGS84 = pymap3d.Ellipsoid.from_name("wgs84")
_MAJOR_M, _MINOR_M = _WGS84.semimajor_axis, _WGS84.semiminor_axis
_FOCAL_M2 = _MAJOR_M**2 - _MINOR_M**2


class WorldFrame:
    """Converts through Earth-centred coordinates, with the origin's share of the work done once."""

    def __init__(self, origin: tuple[float, float, float]) -> None:
        self.origin = origin  # latitude, longitude, altitude
        self._centre_m = np.array(pymap3d.geodetic2ecef(*origin), dtype=float)
        self._axes = np.array(pymap3d.enu2uvw(*np.eye(3), *origin[:2]))  # east, north, up as columns

    def to_local(self, lat: float, lon: float, alt: float) -> Floats:
        """An unknown (NaN) altitude is taken as the origin's."""
        earth_m = pymap3d.geodetic2ecef(lat, lon, self.origin[2] if math.isnan(alt) else alt)
        local_m: Floats = (np.array(earth_m) - self._centre_m) @ self._axes
        return local_m

    def to_geodetic(self, positions_m: Floats) -> Floats:
        """(N, 3) positions to (N, 3) latitude, longitude and altitude."""
        earth_m = positions_m @ self._axes.T + self._centre_m
        return np.array([_geodetic(*each) for each in earth_m.tolist()]).reshape(-1, 3)

    def placing_of(self, other: "WorldFrame") -> tuple[Floats, Floats]:
        """The rotation and offset that carry the other frame's positions into this one."""
        return self._axes.T @ other._axes, (other._centre_m - self._centre_m) @ self._axes


def _geodetic(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Bowring's formula. pymap3d's inverse takes 65 µs a call, as long as tracking and forecasting a frame."""
    level_m = math.hypot(x, y)
    reduced = math.atan2(z * _MAJOR_M, level_m * _MINOR_M)
    lat = math.atan2(
        z + _FOCAL_M2 / _MINOR_M * math.sin(reduced) ** 3, level_m - _FOCAL_M2 / _MAJOR_M * math.cos(reduced) ** 3
    )
    cosine, sine = math.cos(lat), math.sin(lat)
    alt = level_m * cosine + z * sine - math.hypot(_MAJOR_M * cosine, _MINOR_M * sine)
    return math.degrees(lat), math.degrees(math.atan2(y, x)), alt


@lru_cache(maxsize=1024)
def world_at(origin: tuple[float, float, float]) -> WorldFrame:
    return WorldFrame(origin)
