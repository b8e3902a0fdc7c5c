"""What the stacked LSTM sees of a fix: offsets from the filter's estimate, turned into the direction of travel."""

cimport cython
from libc.math cimport INFINITY, atan2, log1p

from noctule.edge.gnss._bank cimport NoiseBank

PAST_FEATURES, PRESENT_FEATURES = PAST_COUNT, PRESENT_COUNT
UNIT_M = 2.0
LEAST_JITTER_M = 0.25  # smoother fixes leave nothing to remove

cdef double LEAST_INTERVAL_S = 0.9, MOST_INTERVAL_S = 1.1  # between fixes, as in training
cdef double STEADYING_MPS = 3  # below this speed the direction of travel changes slowly


cdef struct Past:
    double t, variance
    double complex residual, velocity, acceleration


@cython.final
cdef class Features:
    """Describes each fix, for training and for the node alike."""

    cdef readonly double complex heading
    cdef Past past

    def __cinit__(self):
        self.heading, self.past.t = 1, -INFINITY

    def read(self, fix_filter):
        """The past features, then the present ones. None, if the network must skip this fix and reset its state."""
        cdef NoiseBank bank = fix_filter.bank
        cdef Past past = self.past
        cdef double t = fix_filter.t, unit_m = UNIT_M
        measured = fix_filter.measured
        cdef double complex position = fix_filter.at(t).position, fix = position if measured is None else measured
        self.past = Past(t, bank.position_variance, fix - position, bank.velocity, bank.acceleration)
        if measured is None or not LEAST_INTERVAL_S <= t - past.t <= MOST_INTERVAL_S:
            return None
        if fix_filter.jump or bank.white_variance < <double> LEAST_JITTER_M**2:
            return None
        cdef double complex ahead = past.velocity + STEADYING_MPS * self.heading
        cdef double complex change = ahead * self.heading.conjugate()
        self.heading = ahead * (1 / abs(ahead)) if ahead != 0 else 1
        cdef double complex turn = self.heading.conjugate() * (1 / unit_m)
        cdef double complex expected = fix_filter.expected_fix, predicted = fix_filter.predicted
        row = []
        add(row, turn * past.residual)
        add(row, turn * unit_m * past.acceleration)
        row += log1p(abs(past.velocity)) / 2, 4 * atan2(change.imag, change.real)
        row += log1p(past.variance / unit_m**2), log1p(bank.white_variance)
        add(row, turn * (fix - expected))
        add(row, turn * (predicted - fix))
        add(row, turn * (fix - position))
        add(row, turn * bank.slow_wander)
        row += 0.0, 0.0, 0.0  # unused, but stored bundles expect them
        return row


cdef inline add(list row, double complex vector):
    row.append(vector.real)
    row.append(vector.imag)
