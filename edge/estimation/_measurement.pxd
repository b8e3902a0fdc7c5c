"""Measurements of position and velocity in linear form, z = H x + noise, which serves every motion model alike."""

from libc.math cimport atan2, hypot, isnan
from libc.string cimport memset

from noctule.edge.estimation cimport _ekf

cdef enum:
    MAX_VALUES = 4


cdef struct Measurement:
    int size
    double z[MAX_VALUES]
    double H[MAX_VALUES][6]  # by position and velocity, laid out as in the state
    double R[MAX_VALUES][MAX_VALUES]


cdef inline void of_position(Measurement* measurement, int size, const double* position,
                             const double* covariance) noexcept nogil:
    """The first `size` coordinates of a position; `covariance` is 3 x 3."""
    cdef int i, j
    memset(measurement, 0, sizeof(Measurement))
    measurement.size = size
    for i in range(size):
        measurement.z[i], measurement.H[i][i] = position[i], 1
        for j in range(size):
            measurement.R[i][j] = covariance[3 * i + j]


cdef inline void of_plot(Measurement* measurement, int axes, const double* plot, const double* variances,
                         const double* about) noexcept nogil:
    """Range, azimuth and Doppler (NaN if none) from the origin, linearised `about` a state away from it."""
    cdef double range_m = hypot(about[0], about[1])
    cdef double east = about[0] / range_m, north = about[1] / range_m
    cdef double sideways = (about[axes] * north - about[axes + 1] * east) / range_m
    cdef int i
    memset(measurement, 0, sizeof(Measurement))
    measurement.size = 2 if isnan(plot[2]) else 3
    measurement.H[0][0], measurement.H[0][1] = east, north
    measurement.H[1][0], measurement.H[1][1] = north / range_m, -east / range_m
    measurement.H[2][0], measurement.H[2][1] = sideways * north, -sideways * east
    measurement.H[2][axes], measurement.H[2][axes + 1] = east, north
    # z = plot - h(about) + H about, where H about is h(about) for range and Doppler, and zero for azimuth.
    measurement.z[0], measurement.z[2] = plot[0], plot[2]
    measurement.z[1] = _ekf.wrap_angle(plot[1] - atan2(about[0], about[1]))
    for i in range(measurement.size):
        measurement.R[i][i] = variances[i]


cdef inline void backdate(Measurement* measurement, int axes, double age_s, double velocity_density) noexcept nogil:
    """Makes it a measurement of where the target was `age_s` before the state's time."""
    cdef int i, axis
    cdef double by_position, by_velocity
    for i in range(measurement.size):
        for axis in range(axes):
            by_position, by_velocity = measurement.H[i][axis], measurement.H[i][axes + axis]
            measurement.H[i][axes + axis] -= age_s * by_position
            measurement.R[i][i] += velocity_density * age_s * ((by_position * age_s) ** 2 / 3 + by_velocity**2)


cdef inline void expand(const Measurement* measurement, int axes, int n, const double* x, double* residual, double* H,
                        double* R) noexcept nogil:
    """The packed arguments of the EKF's update, for a state of size n."""
    cdef int i, j, m = measurement.size
    memset(H, 0, m * n * sizeof(double))
    for i in range(m):
        residual[i] = measurement.z[i]
        for j in range(2 * axes):
            H[i * n + j] = measurement.H[i][j]
            residual[i] -= measurement.H[i][j] * x[j]
        for j in range(m):
            R[i * m + j] = measurement.R[i][j]
