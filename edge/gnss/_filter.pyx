"""Follows one receiver in the plane or in height, through noise, jumps and outages.

Vectors are complex: east + i north, or the height alone. Variances are those of one axis.
"""

cimport cython
from libc.math cimport INFINITY, M_PI, log, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from noctule.edge.core.tracks import TrackTable

from noctule.edge.gnss._bank cimport NoiseBank
from noctule.edge.gnss._dead_reckoning cimport DeadReckoner
from noctule.firmware_bridge._arrays cimport new_doubles, new_ids

cdef double JUMP_ODDS = 1e-4  # for each fix, and each factor of e in the jump's size
cdef double PLAUSIBLE_SIGMAS = 4.0  # a smaller jump may as well be towards the truth, and is believed at once
cdef double UPGRADE_RATIO = 0.5  # any jump is believed if it leads to a fix whose expected error is this much smaller
# What a target might do between fixes: accelerate from rest, and turn, up to a limit.
cdef double MAX_START_MPS2 = 5.0, MAX_TURN_RAD_PER_S = 1.0, MAX_ACCELERATION_MPS2 = 100.0
cdef int SETTLING_FIXES = 4  # before so many, the track is no more credible than a fix
cdef double SWERVE_FACTOR = 8.0, SWERVE_FADING = 0.5  # a recent large residual, as after a wild fix, widens the reach
cdef int MAX_OUTLIERS = 2  # in a row; after more, it is the motion or the noise that has changed
cdef double MAX_GAP_S = 3600.0
cdef double LEAST_BIAS_SHARE = 0.25  # of the expected variance, however much quick noise the fixes show
# How much of the estimated noise is taken off a fix. Slow noise is hard to tell from slow motion.
cdef double QUICK_NOISE_SHARE = 0.9, SLOW_NOISE_SHARE = 0.25
cdef double DRIFT_PER_S = 0.03  # of the slow bias, as a share of its size: an error of the velocity that no fix shows
cdef double LEAST_GAIN = 0.02  # the share of the variance that smoothing must remove, or the fix is reported as it came
cdef double LEAST_ERROR_M = 0.3  # a floor under that variance: centimetres are as likely to be vibration as noise
cdef int GAIN_FIXES = 20  # over which the share is averaged
cdef double MOST_GAIN = 0.1  # counted for one fix, so that a sudden manoeuvre does not pass for noise


@cython.final
cdef class FixEstimate:
    cdef readonly double complex position, velocity
    cdef readonly double position_variance  # with the slow bias
    cdef readonly double cross_covariance, velocity_variance

    def moved_to(self, double complex position):
        return _estimate(position, self.velocity, self.position_variance, self.cross_covariance, self.velocity_variance)


cdef FixEstimate _estimate(double complex position, double complex velocity, double position_variance,
                           double cross_covariance, double velocity_variance):
    cdef FixEstimate made = FixEstimate.__new__(FixEstimate)
    made.position, made.velocity, made.position_variance = position, velocity, position_variance
    made.cross_covariance, made.velocity_variance = cross_covariance, velocity_variance
    return made


UNKNOWN = _estimate(0, 0, 100.0**2, 0, 1)


def as_table(FixEstimate horizontal not None, FixEstimate height not None, measured_m, double coasting_s):
    """The one track of a receiver."""
    cdef int64_t* ids
    cdef double* x
    cdef double* P
    cdef double* measured
    cdef double* coasting
    cdef FixEstimate each
    cdef int axis
    table = TrackTable(new_ids(&ids, 1), new_doubles(&x, 1, 6), new_doubles(&P, 1, 6, 6), new_doubles(&measured, 1, 3),
                       new_doubles(&coasting, 1))
    ids[0], coasting[0] = 1, coasting_s
    measured[0], measured[1], measured[2] = measured_m
    memset(P, 0, 36 * sizeof(double))
    for axis in range(3):
        each = height if axis == 2 else horizontal
        x[axis] = each.position.imag if axis == 1 else each.position.real
        x[3 + axis] = each.velocity.imag if axis == 1 else each.velocity.real
        P[7 * axis], P[7 * (3 + axis)] = each.position_variance, each.velocity_variance
        P[7 * axis + 3] = P[7 * axis + 18] = each.cross_covariance
    return table


@cython.final
cdef class FixFilter:
    cdef readonly NoiseBank bank
    cdef readonly double t
    cdef readonly long long fixes  # used since the last start
    cdef readonly object measured  # the last fix without its jump, or None if it was not used
    cdef readonly double complex predicted, expected_fix  # the position and the fix, before the last fix came
    cdef readonly double complex jump  # taken off the fixes, until they come back or have stayed away too long
    cdef DeadReckoner dead_reckoner
    cdef FixEstimate _latest
    cdef int _axes, _outliers
    cdef double _jump_hold_s, _jump_held_until, _used_at, _error_m, _swerve_m, _gain

    def __cinit__(self, int axes, colours, double jump_hold_s):
        self.bank, self.dead_reckoner = NoiseBank(axes, colours), DeadReckoner(axes)
        self.t = self._jump_held_until = self._used_at = -INFINITY
        self._axes, self._jump_hold_s, self._latest = axes, jump_hold_s, _estimate(0, 0, INFINITY, 0, INFINITY)

    def step(self, double t, double complex fix, double hdop, double error_m):
        """Takes a fix later than the last, whose whole error is expected to be `error_m` along each axis."""
        cdef double dt = t - self.t
        cdef bint upgraded = error_m < UPGRADE_RATIO * self._error_m
        cdef double plausible_m = INFINITY if upgraded else PLAUSIBLE_SIGMAS * max(error_m, self._error_m)
        self.t, self._error_m = t, error_m
        if dt > MAX_GAP_S:
            self._start(fix, hdop)
        else:
            self._predict_and_update(dt, fix, hdop, plausible_m)
        self._latest = self._report(error_m)
        self.dead_reckoner.update(t, self._latest.position, self.bank.velocity, self.bank.acceleration)
        return self._latest

    def at(self, double t):
        """The last estimate, extrapolated to `t`."""
        cdef double dt = t - self.t
        cdef FixEstimate last = self._latest
        if dt <= 0:
            return last
        cdef double complex displacement, velocity = self.dead_reckoner.coast(dt, 1, &displacement)
        cdef double manoeuvres_m2 = self.dead_reckoner.manoeuvres_m2(dt)
        return _estimate(
            last.position + displacement,
            velocity,
            last.position_variance + dt * (2 * last.cross_covariance + dt * last.velocity_variance) + manoeuvres_m2,
            last.cross_covariance + dt * last.velocity_variance + 2 * manoeuvres_m2 / dt,
            last.velocity_variance + 4 * manoeuvres_m2 / dt**2,
        )

    def displacements(self, double step_s, int steps):
        """East and north (steps, 2) from the last estimate, by dead reckoning."""
        cdef double* ends
        ends_m = new_doubles(&ends, steps, 2)
        self.dead_reckoner.coast(step_s, steps, <double complex*> ends)
        return ends_m

    cdef _start(self, double complex fix, double hdop):
        self.bank.start(fix, hdop)
        self.dead_reckoner.interrupt()
        self.fixes, self.measured, self.jump, self._outliers, self._gain = 1, fix, 0j, 0, 0.0

    cdef _predict_and_update(self, double dt, double complex fix, double hdop, double plausible_m):
        cdef NoiseBank bank = self.bank
        cdef double complex last_outlier = self.expected_fix + self.jump
        cdef double swerve_m
        bank.predict(dt, hdop)
        self.predicted, self.expected_fix = bank.position, bank.position + bank.wander
        if self.jump != 0 and bank.log_density(fix) > bank.log_density(fix - self.jump):
            self.jump = 0j
        if self._passes_gate(fix - self.jump):
            swerve_m = abs(fix - self.jump - self.expected_fix) - PLAUSIBLE_SIGMAS * sqrt(bank.white_variance)
            self._swerve_m = max(swerve_m, SWERVE_FADING * self._swerve_m)
            if self.jump != 0 and self.t >= self._jump_held_until:
                bank.shift(self.jump, bank.noise_variance)
                self.dead_reckoner.interrupt()
                self.jump = 0j
            self._update(fix - self.jump)
            return
        if not self._is_far(fix - self.expected_fix, plausible_m):
            self._jump_held_until = -INFINITY
        elif self.jump == 0:
            self._jump_held_until = self.t + self._jump_hold_s
        self._outliers += 1
        if self._outliers <= MAX_OUTLIERS or self.t < self._jump_held_until:
            self.measured, self.jump = None, fix - self.expected_fix
        else:
            self._start(last_outlier, hdop)
            bank.predict(dt, hdop)
            self._update(fix)

    cdef bint _passes_gate(self, double complex fix) noexcept:
        """Whether motion and noise account for a fix better than a jump does."""
        cdef double size_m = abs(fix - self.expected_fix)
        cdef double shell = 2 * M_PI * size_m**2 if self._axes == 2 else 2 * size_m
        if size_m**2 <= self.bank.position_variance:
            return True
        cdef double jump_density = log(JUMP_ODDS / shell)
        return self.bank.log_density(fix, jump_density) > jump_density

    cdef bint _is_far(self, double complex jump, double plausible_m) noexcept:
        """Whether neither the receiver's usual error nor any manoeuvre could have caused a jump."""
        cdef double max_mps2 = MAX_START_MPS2 + MAX_TURN_RAD_PER_S * abs(self.bank.velocity)
        cdef double reach_m = min(max_mps2, MAX_ACCELERATION_MPS2) * (self.t - self._used_at) ** 2 / 2
        return self.fixes >= SETTLING_FIXES and abs(jump) > max(plausible_m + reach_m, SWERVE_FACTOR * self._swerve_m)

    cdef _update(self, double complex fix):
        self.bank.update(fix, self._error_m)
        self.fixes += 1
        self.measured, self._outliers, self._used_at = fix, 0, self.t

    cdef double complex _smoothed(self, double complex fix, double variance) noexcept:
        """The fix less its estimated noise, if that noise has lately been large enough to matter."""
        cdef double complex noise = fix - self.bank.position, slow = self.bank.slow_wander
        cdef double gain = min(abs(noise) ** 2 / (self._axes * max(variance, LEAST_ERROR_M**2)), MOST_GAIN)
        self._gain += (gain - self._gain) / min(self.fixes, GAIN_FIXES)
        return fix if self._gain < LEAST_GAIN else fix - QUICK_NOISE_SHARE * (noise - slow) - SLOW_NOISE_SHARE * slow

    cdef FixEstimate _report(self, double error_m):
        cdef NoiseBank bank = self.bank
        cdef double complex position
        cdef double bias_m2 = max(error_m**2 - bank.noise_variance, LEAST_BIAS_SHARE * error_m**2)
        cdef double variance = bank.position_variance + bias_m2
        if self.measured is None:
            position = bank.position if self.t < self._jump_held_until else self.expected_fix + self.jump
        else:
            position = self._smoothed(self.measured, variance)
        variance += abs(self.jump) ** 2 / 4  # the 95% region holds both the track and the fixes
        cdef double velocity_variance = bank.velocity_variance + (DRIFT_PER_S * error_m) ** 2
        return _estimate(position, bank.velocity, variance, bank.cross_covariance, velocity_variance)
