cdef enum:
    FEATURES = 16
    MIN_LENGTH = 5  # fewer measurements leave the richest fit no residual
    MAX_LENGTH = 32

cdef struct Vector:
    double x, y

cdef struct Sample:
    double t
    Vector measured, sensor, filtered, velocity

cdef struct Scale:
    double period_s, range_sigma_m, azimuth_sigma_rad, extent_m
    bint sees_filter

cdef struct Frame:
    # A measurement's own axes: along and across the line of sight, each in units of its noise.
    Vector outward
    double along_m, across_m

cdef Scale read_scale(properties) except *
cdef Frame frame_of(const Sample* sample, const Scale* scale) noexcept nogil
cdef Vector to_world(const Frame* frame, Vector local) noexcept nogil
cdef void describe(const Sample* samples, int length, const Scale* scale, float* features) noexcept nogil
