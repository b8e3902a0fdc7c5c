"""Integrity monitoring: it raises the expected error of a receiver that is worse than its fix quality and HDOP say.

Errors are one sigma along an axis. Vectors are complex: east + i north.
"""

cimport cython
from libc.math cimport INFINITY, M_PI, NAN, atan2, cos, exp, isfinite, sin, sqrt

cdef double OUTAGE_S = 10, SETTLING_S = 30  # after such an outage the error is doubled, and settles in about this time
cdef double OUTAGE_GAPS = 3  # times the gap before: a logger that writes a fix a minute has had no outage

cdef double HOLD_S = 5  # a position that repeats for longer is held, not just rounded
cdef double HOLD_FACTOR = 2  # a held position averages no noise away, and the target may creep off unseen

cdef double DRIFT_MEMORY_S = 60  # the memory of the sums: over longer, the velocity's own error would hide all else
cdef double ERROR_MEMORY_S = 600  # an error once seen is expected for about so long, as the satellites move on
cdef double LONGEST_STEP_S = 3  # across a longer gap, two velocities do not tell the path
cdef double MAX_DRIFT_STEP_M = 20  # one jump counts for no more: it may be a correction, whereas a poor sky drifts on
cdef double VELOCITY_ERROR_MPS = 0.1  # at rest, from data sheets
cdef double VELOCITY_ERROR_SHARE = 0.15  # of the speed, for vibration
cdef double MAX_SPEED_MPS = 1e4
cdef double LAG_S = 1.5  # by which the velocity may trail the position


@cython.final
cdef class IntegrityMonitor:
    cdef double t, gap_s, reacquired_s
    cdef double complex held_fix
    cdef double held_since_s, held_error_m
    cdef double complex position, velocity  # the latest; the velocity is NaN if the receiver gave none
    # Fading sums: the track's motion less the integrated velocity, the velocity's changes, and its own error.
    cdef double complex drift, velocity_change
    cdef double tolerance_m
    cdef double drift_error_m
    cdef bint has_moved  # some loggers write a speed of 0 throughout

    def __cinit__(self):
        self.t = self.reacquired_s = -INFINITY
        self.gap_s, self.held_fix, self.velocity = INFINITY, NAN, NAN

    def error_m(self, double t, double complex fix, double stated_m):
        """What to expect of the next fix."""
        # A receiver that has lost the sky needs a while to gather its satellites and to smooth their ranges.
        if t - self.t > max(OUTAGE_S, OUTAGE_GAPS * self.gap_s):
            self.reacquired_s = t
        self.t, self.gap_s = t, t - self.t
        cdef double error_m = max(stated_m * (1 + exp((self.reacquired_s - t) / SETTLING_S)), self.drift_error_m)
        # Many freeze their position at rest. Their HDOP then describes a solution that they do not report.
        if fix != self.held_fix:
            self.held_fix, self.held_since_s, self.held_error_m = fix, t, error_m
        return HOLD_FACTOR * self.held_error_m if t - self.held_since_s > HOLD_S else error_m

    def compare_velocity(self, double complex position, double speed_mps, double course_deg):
        """Takes the track's position after that fix, and the receiver's velocity.

        In positions alone, slow error looks like motion. But a receiver measures its velocity by Doppler.
        Without a course, the track's own serves.
        """
        cdef double complex step = position - self.position, velocity = NAN, drift
        cdef double dt = self.gap_s, kept = exp(-dt / DRIFT_MEMORY_S), bearing, unexplained_m
        if 0 <= speed_mps <= MAX_SPEED_MPS:
            bearing = (90 - course_deg) * (M_PI / 180) if isfinite(course_deg) else atan2(step.imag, step.real)
            velocity.real, velocity.imag = speed_mps * cos(bearing), speed_mps * sin(bearing)
            self.has_moved |= speed_mps > 0
        self.drift_error_m *= exp(-dt / ERROR_MEMORY_S)
        self.drift *= kept
        self.velocity_change *= kept
        self.tolerance_m *= kept
        if isfinite(velocity.real + self.velocity.real) and dt <= LONGEST_STEP_S and self.has_moved:
            drift = step - (velocity + self.velocity) * (dt / 2)
            self.drift += drift * (1 / max(abs(drift) / MAX_DRIFT_STEP_M, 1.0))
            self.velocity_change += velocity - self.velocity
            self.tolerance_m += (VELOCITY_ERROR_MPS + VELOCITY_ERROR_SHARE * speed_mps) * dt
            unexplained_m = abs(self.drift) - LAG_S * abs(self.velocity_change) - self.tolerance_m
            self.drift_error_m = max(self.drift_error_m, unexplained_m / sqrt(2))  # shared between two axes
        self.position, self.velocity = position, velocity
