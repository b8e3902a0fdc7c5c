"""The grid in which filters follow what travels: flat and level wherever it goes, as the world frame is not.

It is an azimuthal equidistant projection of the ellipsoid's normals, with the height above the origin as its third
axis. When the places given to it have moved far from its centre, the centre follows, and the axes are carried along
without turning, as in a wander-azimuth frame. So coordinates never jump, and metres stay metres.
"""

from msgspec.structs import replace

from libc.math cimport atan2, cos, hypot, isnan, sin

from noctule.edge.estimation._space cimport dot, into_frame, out_of_frame
from noctule.edge.core.geodesy cimport WorldFrame, set_earth_centred, set_local_axes, set_radii
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, new_doubles

cdef double REACH_M = 50e3  # within which the scale errs by under a ten-thousandth
cdef int PATIENCE = 10  # places in a row beyond that; fewer may be wild
cdef double TINY = 1e-12


cdef class Projection:
    cdef WorldFrame world
    cdef double origin_alt
    cdef double axes[9]  # east, north and up at the centre, Earth-centred
    cdef double radii_m[2]
    cdef double centre_m[2]  # the centre's own grid coordinates
    cdef double sine, cosine  # of the convergence there
    cdef int far_places
    cdef readonly double convergence_rad  # of the grid's north, clockwise from true north, at the latest place

    def __init__(self, WorldFrame world not None, double lat, double lon, double alt):
        """Near this first place, east and north are those of the world frame."""
        self.world, self.origin_alt = world, world.origin[2]
        east_m, north_m, _ = world.to_local(lat, lon, alt)
        self._centre_on(lat, lon, alt, east_m, north_m)

    def project(self, double lat, double lon, double alt):
        """The grid's east, north and up. An unknown (NaN) altitude gives an unknown up."""
        cdef double local[9]
        cdef double grid[9]
        set_local_axes(lat, lon, local)
        cdef double east = dot(self.axes, local + 6), north = dot(self.axes + 3, local + 6)
        cdef double aside = hypot(east, north), angle = atan2(aside, dot(self.axes + 6, local + 6))
        east, north = (east / aside, north / aside) if aside else (0.0, 1.0)
        east, north = east * angle * self.radii_m[0], north * angle * self.radii_m[1]
        cdef double x = self.centre_m[0] + self.cosine * east - self.sine * north
        cdef double y = self.centre_m[1] + self.sine * east + self.cosine * north
        self._set_grid_axes(local + 6, grid)
        self.convergence_rad = atan2(dot(grid + 3, local), dot(grid + 3, local + 3))
        self.far_places = self.far_places + 1 if hypot(east, north) > REACH_M else 0
        if self.far_places >= PATIENCE:
            self._centre_on(lat, lon, alt, x, y)
        return x, y, alt - self.origin_alt

    def positions_in_world(self, positions_m):
        """(N, 3) grid positions in the world frame."""
        positions_m = as_doubles(positions_m)
        cdef Py_ssize_t row, count = len(positions_m)
        cdef const double* positions = doubles(positions_m, count, 3)
        cdef double rotation[9]
        cdef double* placed
        placed_m = new_doubles(&placed, count, 3)
        for row in range(count):
            self._place(positions + 3 * row, placed + 3 * row, rotation)
        return placed_m

    def axes_in_world(self, position_m):
        """The grid's axes at one of its positions, as columns in the world frame."""
        cdef double[3] position = position_m
        cdef double placed[3]
        cdef double* rotation
        axes = new_doubles(&rotation, 3, 3)
        self._place(position, placed, rotation)
        return axes

    def tracks_in_world(self, table):
        return _carried(table, self, NULL, NULL)

    cdef void _centre_on(self, double lat, double lon, double alt, double x, double y) noexcept:
        cdef int i
        set_local_axes(lat, lon, self.axes)
        set_radii(lat, self.radii_m)
        for i in range(2):
            self.radii_m[i] += self.origin_alt if isnan(alt) else alt
        self.centre_m, self.far_places = [x, y], 0
        self.sine, self.cosine = sin(self.convergence_rad), cos(self.convergence_rad)

    cdef void _set_grid_axes(self, const double* up, double* grid) noexcept:
        """The centre's, carried along the great circle to the place with this normal. Rows, Earth-centred."""
        cdef const double* centre_up = self.axes + 6
        cdef double nearness = max(1 + dot(up, centre_up), TINY), lean
        cdef int axis, i
        for i in range(3):
            grid[i] = self.cosine * self.axes[i] - self.sine * self.axes[3 + i]
            grid[3 + i] = self.sine * self.axes[i] + self.cosine * self.axes[3 + i]
            grid[6 + i] = up[i]
        for axis in range(2):
            lean = dot(grid + 3 * axis, up) / nearness
            for i in range(3):
                grid[3 * axis + i] -= lean * (up[i] + centre_up[i])

    cdef void _place(self, const double* position, double* placed, double* rotation) noexcept:
        """A grid position in the world frame, and the rotation that takes vectors at it there."""
        cdef double x = position[0] - self.centre_m[0], y = position[1] - self.centre_m[1]
        cdef double east = (self.cosine * x + self.sine * y) / self.radii_m[0]
        cdef double north = (self.cosine * y - self.sine * x) / self.radii_m[1]
        cdef double angle = hypot(east, north), shrink = sin(angle) / angle if angle else 1
        cdef double[3] normal = [shrink * east, shrink * north, cos(angle)]
        cdef double[3] zero = [0, 0, 0]
        cdef double up[3]
        cdef double earth_m[3]
        cdef double grid[9]
        cdef int i
        out_of_frame(self.axes, normal, zero, up)
        set_earth_centred(up, self.origin_alt + position[2], earth_m)
        into_frame(self.world.axes, earth_m, self.world.origin_m, placed)
        self._set_grid_axes(up, grid)
        for i in range(9):
            rotation[i] = dot(self.world.axes + 3 * (i // 3), grid + 3 * (i % 3))


def moved_tracks(table, rotation, offset_m):
    """The table after one rotation and then one shift."""
    rotation, offset_m = as_doubles(rotation), as_doubles(offset_m)
    return _carried(table, None, doubles(rotation, 3, 3), doubles(offset_m, 3))


cdef object _carried(table, Projection projection, const double* fixed_rotation, const double* offset):
    held = as_doubles(table.states), as_doubles(table.covariances), as_doubles(table.measured_m)
    cdef Py_ssize_t row, count = len(held[0])
    cdef const double* states = doubles(held[0], count, 6)
    cdef const double* covariances = doubles(held[1], count, 6, 6)
    cdef const double* measured = doubles(held[2], count, 3)
    cdef double* new_states
    cdef double* new_covariances
    cdef double* new_measured
    cdef double own_rotation[9]
    cdef const double* rotation = fixed_rotation if projection is None else <const double*> own_rotation
    cdef int i
    carried = replace(
        table,
        states=new_doubles(&new_states, count, 6),
        covariances=new_doubles(&new_covariances, count, 6, 6),
        measured_m=new_doubles(&new_measured, count, 3),
    )
    for row in range(count):
        if projection is not None:
            projection._place(measured + 3 * row, new_measured + 3 * row, own_rotation)
            projection._place(states + 6 * row, new_states + 6 * row, own_rotation)
        else:
            for i in range(3):
                new_measured[3 * row + i] = offset[i] + dot(rotation + 3 * i, measured + 3 * row)
                new_states[6 * row + i] = offset[i] + dot(rotation + 3 * i, states + 6 * row)
        for i in range(3):
            new_states[6 * row + 3 + i] = dot(rotation + 3 * i, states + 6 * row + 3)
        _rotate_covariance(rotation, covariances + 36 * row, new_covariances + 36 * row)
    return carried


cdef void _rotate_covariance(const double* rotation, const double* covariance, double* rotated) noexcept nogil:
    cdef double half[36]  # the transpose of covariance times the transposed rotation
    cdef int i, j
    for i in range(6):
        for j in range(6):
            half[6 * j + i] = dot(covariance + 6 * i + 3 * (j // 3), rotation + 3 * (j % 3))
    for i in range(6):
        for j in range(i + 1):
            rotated[6 * i + j] = rotated[6 * j + i] = dot(rotation + 3 * (i % 3), half + 6 * j + 3 * (i // 3))
