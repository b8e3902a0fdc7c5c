"""The world frame: east, north and up in metres from an origin on the WGS84 ellipsoid. It is Cartesian.

Altitudes are above mean sea level, as receivers and autopilots give them: over a site the geoid is level.
The tests hold this to pymap3d, whose inverse takes 65 µs a call and whose import would slow the node's start.
"""

from functools import lru_cache

from libc.math cimport M_PI, atan2, cos, hypot, isnan, sin, sqrt

from noctule.edge.estimation._space cimport dot, into_frame, out_of_frame
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, new_doubles

cdef double MAJOR_M = 6378137.0
cdef double MINOR_M = MAJOR_M * (1 - 1 / 298.257223563)
cdef double FOCAL_M2 = MAJOR_M**2 - MINOR_M**2
cdef double RAD_PER_DEG = M_PI / 180


cdef class WorldFrame:
    """Converts through Earth-centred coordinates, with the origin's share of the work done once."""

    def __init__(self, origin):
        lat, lon, alt = self.origin = tuple(origin)
        set_local_axes(lat, lon, self.axes)
        set_earth_centred(self.axes + 6, alt, self.origin_m)

    def __reduce__(self):
        return WorldFrame, (self.origin,)

    def to_local(self, double lat, double lon, double alt):
        """An unknown (NaN) altitude is taken as the origin's."""
        cdef double axes[9]
        cdef double earth_m[3]
        cdef double* local
        local_m = new_doubles(&local, 3)
        set_local_axes(lat, lon, axes)
        set_earth_centred(axes + 6, self.origin[2] if isnan(alt) else alt, earth_m)
        into_frame(self.axes, earth_m, self.origin_m, local)
        return local_m

    def to_geodetic(self, positions_m):
        """(N, 3) positions to (N, 3) latitude, longitude and altitude."""
        positions_m = as_doubles(positions_m)
        cdef Py_ssize_t row, count = len(positions_m)
        cdef const double* positions = doubles(positions_m, count, 3)
        cdef double earth_m[3]
        cdef double* places
        geodetic = new_doubles(&places, count, 3)
        for row in range(count):
            out_of_frame(self.axes, positions + 3 * row, self.origin_m, earth_m)
            _set_geodetic(earth_m, places + 3 * row)
        return geodetic

    def axes_at(self, double lat, double lon):
        """East, north and up at that place, as columns in this frame. `vector @ axes` is a vector's local form."""
        cdef double local[9]
        cdef double* columns
        cdef int i
        axes = new_doubles(&columns, 3, 3)
        set_local_axes(lat, lon, local)
        for i in range(9):
            columns[i] = dot(self.axes + 3 * (i // 3), local + 3 * (i % 3))
        return axes

    def placing_of(self, other):
        """The rotation and offset that carry the other frame's positions into this one."""
        return self.axes_at(*other.origin[:2]), self.to_local(*other.origin)


@lru_cache(maxsize=1024)
def world_at(origin):
    return WorldFrame(origin)


cdef void set_local_axes(double lat, double lon, double* axes) noexcept nogil:
    cdef double sin_lat = sin(lat * RAD_PER_DEG), cos_lat = cos(lat * RAD_PER_DEG)
    cdef double sin_lon = sin(lon * RAD_PER_DEG), cos_lon = cos(lon * RAD_PER_DEG)
    axes[0], axes[1], axes[2] = -sin_lon, cos_lon, 0
    axes[3], axes[4], axes[5] = -sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat
    axes[6], axes[7], axes[8] = cos_lat * cos_lon, cos_lat * sin_lon, sin_lat


cdef void set_earth_centred(const double* up, double alt, double* earth_m) noexcept nogil:
    """From the ellipsoid's normal, the n-vector, which unlike latitude and longitude has no poles."""
    cdef double radius_m = sqrt(MAJOR_M**2 - FOCAL_M2 * up[2] ** 2)
    cdef int i
    for i in range(3):
        earth_m[i] = ((MINOR_M if i == 2 else MAJOR_M) ** 2 / radius_m + alt) * up[i]


cdef void set_radii(double lat, double* radii_m) noexcept nogil:
    """The radii of curvature towards east and north."""
    cdef double radius_m = sqrt(MAJOR_M**2 - FOCAL_M2 * sin(lat * RAD_PER_DEG) ** 2)
    radii_m[0], radii_m[1] = MAJOR_M**2 / radius_m, (MAJOR_M * MINOR_M) ** 2 / radius_m**3


cdef void _set_geodetic(const double* earth_m, double* place) noexcept nogil:
    """Bowring's formula."""
    cdef double axial_m = hypot(earth_m[0], earth_m[1]), z = earth_m[2]
    cdef double reduced = atan2(z * MAJOR_M, axial_m * MINOR_M)
    cdef double lat = atan2(z + FOCAL_M2 / MINOR_M * sin(reduced) ** 3, axial_m - FOCAL_M2 / MAJOR_M * cos(reduced) ** 3)
    place[0], place[1] = lat / RAD_PER_DEG, atan2(earth_m[1], earth_m[0]) / RAD_PER_DEG
    place[2] = axial_m * cos(lat) + z * sin(lat) - hypot(MAJOR_M * cos(lat), MINOR_M * sin(lat))
