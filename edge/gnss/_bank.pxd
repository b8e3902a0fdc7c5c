cimport cython

from noctule.edge.gnss._imm cimport Colour, Hypothesis, ModeTransitions

cdef enum:
    SIZES = 15  # of the noise, each twice the last
    MAX_COLOURS = 5


@cython.final
cdef class NoiseBank:
    cdef readonly double complex position, velocity, acceleration, wander, slow_wander
    cdef readonly double position_variance, cross_covariance, velocity_variance, noise_variance, white_variance
    cdef Colour colours[MAX_COLOURS]
    cdef Hypothesis hypotheses[MAX_COLOURS * SIZES]
    cdef Hypothesis* active[MAX_COLOURS * SIZES]  # the best first
    cdef ModeTransitions step
    cdef int axes, count, active_count, next_revived
    cdef double scale  # the square of the HDOP

    cdef void start(self, double complex fix, double hdop) noexcept nogil
    cdef void predict(self, double dt, double hdop) noexcept nogil
    cdef double log_density(self, double complex fix, double enough=*) noexcept nogil
    cdef void update(self, double complex fix, double error_m) noexcept nogil
    cdef void shift(self, double complex offset, double variance) noexcept nogil
    cdef void revive_one(self) noexcept nogil
    cdef void prune(self) noexcept nogil
    cdef void summarise(self) noexcept nogil
