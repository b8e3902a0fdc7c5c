"""Follows one receiver in the plane or in height, through noise, jumps and outages.

Vectors are complex: east + i north, or the height alone. Variances are those of one axis.
"""

import math
from dataclasses import dataclass

from noctule.edge.gnss._bank import NoiseBank
from noctule.edge.gnss._dead_reckoning import DeadReckoner
from noctule.edge.gnss.noise import Colour

JUMP_ODDS = 1e-4  # for each fix, and each factor of e in the jump's size
RETURN_ODDS, RETURN_FADING = 0.003, 0.99  # each jump that returns adds these odds, which fade at each fix
PLAUSIBLE_SIGMAS = 4.0  # a smaller jump may as well be towards the truth, and is believed at once
UPGRADE_RATIO = 0.5  # any jump is believed if it leads to a fix whose expected error is this much smaller
# What a target might do between fixes: accelerate from rest, and turn, up to a limit.
MAX_START_MPS2, MAX_TURN_RAD_PER_S, MAX_ACCELERATION_MPS2 = 5.0, 1.0, 100.0
SETTLING_FIXES = 4  # before so many, the track is no more credible than a fix
SWERVE_FACTOR, SWERVE_FADING = 8.0, 0.5  # a recent large residual, as after a wild fix, widens the reach
MAX_OUTLIERS = 2  # in a row; after more, it is the motion or the noise that has changed
MAX_GAP_S = 3600.0
LEAST_BIAS_SHARE = 0.25  # of the expected variance, however much quick noise the fixes show
# How much of the estimated noise is taken off a fix. Slow noise is hard to tell from slow motion.
QUICK_NOISE_SHARE, SLOW_NOISE_SHARE = 0.9, 0.25
DRIFT_PER_S = 0.03  # of the slow bias, as a share of its size: an error of the velocity that no fix shows
LEAST_GAIN = 0.02  # the share of the variance that smoothing must remove, or the fix is reported as it came
LEAST_ERROR_M = 0.3  # a floor under that variance: centimetres are as likely to be vibration as noise
GAIN_FIXES = 20  # over which the share is averaged
MOST_GAIN = 0.1  # counted for one fix, so that a sudden manoeuvre does not pass for noise


@dataclass(slots=True)
class FixEstimate:
    position: complex
    velocity: complex
    position_variance: float  # with the slow bias
    cross_covariance: float
    velocity_variance: float

    def moved_to(self, position: complex) -> "FixEstimate":
        return FixEstimate(
            position, self.velocity, self.position_variance, self.cross_covariance, self.velocity_variance
        )


class FixFilter:
    def __init__(self, axes: int, colours: list[Colour], jump_hold_s: float) -> None:
        self.bank = NoiseBank(axes, colours)
        self.t = -math.inf
        self.fixes = 0  # used since the last start
        self.measured: complex | None = None  # the last fix without its jump, if it was used
        self.predicted = 0j  # the position, before the last fix
        self.expected_fix = 0j
        self._axes = axes
        self._jump_hold_s = jump_hold_s
        self.dead_reckoner = DeadReckoner(axes)
        self._latest = FixEstimate(0j, 0j, math.inf, 0.0, math.inf)
        self.jump = 0j  # taken off the fixes, until they come back or have stayed away too long
        self._jump_held_until = self._used_at = -math.inf
        self._outliers = 0
        self._error_m = self._swerve_m = self._return_odds = 0.0
        self._gain = 0.0

    def step(self, t: float, fix: complex, hdop: float, error_m: float) -> FixEstimate:
        """Takes a fix later than the last, whose whole error is expected to be `error_m` along each axis."""
        dt, self.t = t - self.t, t
        upgraded = error_m < UPGRADE_RATIO * self._error_m
        plausible_m = math.inf if upgraded else PLAUSIBLE_SIGMAS * max(error_m, self._error_m)
        self._error_m = error_m
        if dt > MAX_GAP_S:
            self._start(fix, hdop)
        else:
            self._predict_and_update(dt, fix, hdop, plausible_m)
        self._latest = self._report(error_m)
        self.dead_reckoner.update(t, self._latest.position, self.bank.velocity, self.bank.acceleration)
        return self._latest

    def at(self, t: float) -> FixEstimate:
        """The last estimate, extrapolated to `t`."""
        dt, last = t - self.t, self._latest
        if dt <= 0:
            return last
        displacement, velocity, manoeuvres_m2 = self.dead_reckoner.extrapolate(dt)
        return FixEstimate(
            last.position + displacement,
            velocity,
            last.position_variance + dt * (2 * last.cross_covariance + dt * last.velocity_variance) + manoeuvres_m2,
            last.cross_covariance + dt * last.velocity_variance + 2 * manoeuvres_m2 / dt,
            last.velocity_variance + 4 * manoeuvres_m2 / dt**2,
        )

    def _start(self, fix: complex, hdop: float) -> None:
        self.bank.start(fix, hdop)
        self.dead_reckoner.interrupt()
        self.fixes, self.measured, self.jump, self._outliers, self._gain = 1, fix, 0j, 0, 0.0

    def _predict_and_update(self, dt: float, fix: complex, hdop: float, plausible_m: float) -> None:
        bank, last_outlier = self.bank, self.expected_fix + self.jump
        bank.predict(dt, hdop)
        self._return_odds *= RETURN_FADING
        self.predicted, self.expected_fix = bank.position, bank.position + bank.wander
        if self.jump and bank.log_density(fix) > bank.log_density(fix - self.jump):
            self.jump = 0j
            self._return_odds += RETURN_ODDS
        if self._passes_gate(fix - self.jump):
            swerve_m = abs(fix - self.jump - self.expected_fix) - PLAUSIBLE_SIGMAS * math.sqrt(bank.white_variance)
            self._swerve_m = max(swerve_m, SWERVE_FADING * self._swerve_m)
            if self.jump and self.t >= self._jump_held_until:
                bank.shift(self.jump, bank.noise_variance)
                self.dead_reckoner.interrupt()
                self.jump = 0j
            self._update(fix - self.jump)
            return
        if not self._is_far(fix - self.expected_fix, plausible_m):
            self._jump_held_until = -math.inf
        elif not self.jump:
            self._jump_held_until = self.t + self._jump_hold_s
        self._outliers += 1
        if self._outliers <= MAX_OUTLIERS or self.t < self._jump_held_until:
            self.measured, self.jump = None, fix - self.expected_fix
        else:
            self._start(last_outlier, hdop)
            bank.predict(dt, hdop)
            self._update(fix)

    def _passes_gate(self, fix: complex) -> bool:
        """Whether motion and noise account for a fix better than a jump does."""
        size_m, odds = abs(fix - self.expected_fix), JUMP_ODDS + self._return_odds
        shell = 2 * math.pi * size_m**2 if self._axes == 2 else 2 * size_m
        return size_m**2 <= self.bank.position_variance or self.bank.log_density(fix) > math.log(odds / shell)

    def _is_far(self, jump: complex, plausible_m: float) -> bool:
        """Whether neither the receiver's usual error nor any manoeuvre could have caused a jump."""
        max_mps2 = min(MAX_ACCELERATION_MPS2, MAX_START_MPS2 + MAX_TURN_RAD_PER_S * abs(self.bank.velocity))
        reach_m = max_mps2 * (self.t - self._used_at) ** 2 / 2
        return self.fixes >= SETTLING_FIXES and abs(jump) > max(plausible_m + reach_m, SWERVE_FACTOR * self._swerve_m)

    def _update(self, fix: complex) -> None:
        self.bank.update(fix, self._error_m)
        self.fixes += 1
        self.measured, self._outliers, self._used_at = fix, 0, self.t

    def _smoothed(self, fix: complex, variance: float) -> complex:
        """The fix less its estimated noise, if that noise has lately been large enough to matter."""
        noise, slow = fix - self.bank.position, self.bank.slow_wander
        gain = min(abs(noise) ** 2 / (self._axes * max(variance, LEAST_ERROR_M**2)), MOST_GAIN)
        self._gain += (gain - self._gain) / min(self.fixes, GAIN_FIXES)
        return fix if self._gain < LEAST_GAIN else fix - QUICK_NOISE_SHARE * (noise - slow) - SLOW_NOISE_SHARE * slow

    def _report(self, error_m: float) -> FixEstimate:
        bank = self.bank
        variance = bank.position_variance + max(error_m**2 - bank.noise_variance, LEAST_BIAS_SHARE * error_m**2)
        if self.measured is None:
            position = bank.position if self.t < self._jump_held_until else self.expected_fix + self.jump
        else:
            position = self._smoothed(self.measured, variance)
        variance += abs(self.jump) ** 2 / 4  # the 95% region holds both the track and the fixes
        velocity_variance = bank.velocity_variance + (DRIFT_PER_S * error_m) ** 2
        return FixEstimate(position, bank.velocity, variance, bank.cross_covariance, velocity_variance)
