"""Follows one receiver in the plane or in height, through noise, jumps and outages.

Vectors are complex: east + i north, or the height alone. Variances are those of one axis.
"""

import math
from dataclasses import dataclass

from noctule.edge.gnss._bank import Bank
from noctule.edge.gnss._coasting import Coaster
from noctule.edge.gnss.noise import Colour

JUMP_ODDS = 1e-4  # for each fix, and each factor of e in the jump's size
PLAUSIBLE_SIGMAS = 4.0  # a smaller jump may as well be towards the truth, and is believed at once
# What a target might do between fixes: accelerate from rest, and turn, up to a limit.
NIMBLE_MPS2, NIMBLE_RAD_PER_S, HARDEST_MPS2 = 5.0, 1.0, 60.0
SETTLING_FIXES = 4  # before so many, the track is no more credible than a fix
MAX_GAP_S = 3600.0
LEAST_BIAS_SHARE = 0.25  # of the expected variance, however much quick noise the fixes show
# How much of the estimated noise is taken off a fix. Slow noise is hard to tell from slow motion.
QUICK_TRUST, SLOW_TRUST = 0.9, 0.25
DRIFT_PER_S = 0.03  # of the slow bias, as a share of its size: an error of the velocity that no fix shows
LEAST_GAIN = 0.025  # the share of the variance that smoothing must remove, or the fix is reported as it came
GAIN_FIXES = 20  # over which that is averaged


@dataclass(slots=True)
class Estimate:
    position: complex
    velocity: complex
    position_variance: float  # with the slow bias
    cross_covariance: float
    velocity_variance: float


class FixFilter:
    def __init__(self, axes: int, colours: list[Colour], jump_hold_s: float) -> None:
        self.bank = Bank(axes, colours)
        self.t = -math.inf
        self.fixes = 0  # used since the last start
        self.measured: complex | None = None  # the last fix without its jump, if it was used
        self.predicted = 0j  # the position, before the last fix
        self.expected_fix = 0j
        self._axes = axes
        self._jump_hold_s = jump_hold_s
        self._coaster = Coaster(axes)
        self._latest = Estimate(0j, 0j, math.inf, 0.0, math.inf)
        self._jump = 0j  # taken off the fixes, until they come back or have stayed away too long
        self._jumped_at = -math.inf
        self._surprise: complex | None = None  # the last fix, if it was one
        self._error_m = 0.0
        self._gain_m2 = 0.0

    def step(self, t: float, fix: complex, hdop: float, error_m: float) -> Estimate:
        """Takes a fix later than the last, whose whole error is expected to be `error_m` along each axis."""
        dt, self.t = t - self.t, t
        plausible_m = PLAUSIBLE_SIGMAS * max(error_m, self._error_m)
        self._error_m = error_m
        if dt > MAX_GAP_S:
            self._start(fix, hdop)
        else:
            self._follow(dt, fix, hdop, plausible_m)
        self._latest = self._report(error_m)
        self._coaster.follow(t, self._latest.position, self.bank.velocity, self.bank.acceleration)
        return self._latest

    def at(self, t: float) -> Estimate:
        """The last estimate, carried on to `t`."""
        dt, last = t - self.t, self._latest
        if dt <= 0:
            return last
        displacement, velocity, manoeuvres_m2 = self._coaster.carry(dt)
        return Estimate(
            last.position + displacement,
            velocity,
            last.position_variance + dt * (2 * last.cross_covariance + dt * last.velocity_variance) + manoeuvres_m2,
            last.cross_covariance + dt * last.velocity_variance + 2 * manoeuvres_m2 / dt,
            last.velocity_variance + 4 * manoeuvres_m2 / dt**2,
        )

    def _start(self, fix: complex, hdop: float) -> None:
        self.bank.start(fix, hdop)
        self._coaster.interrupt()
        self.fixes, self.measured, self._jump, self._surprise, self._gain_m2 = 1, fix, 0j, None, 0.0

    def _follow(self, dt: float, fix: complex, hdop: float, plausible_m: float) -> None:
        bank = self.bank
        bank.predict(dt, hdop)
        self.predicted, self.expected_fix = bank.position, bank.position + bank.wander
        if self._jump and bank.log_density(fix) > bank.log_density(fix - self._jump):
            self._jump = 0j
        if self._explains(fix - self._jump):
            if self._jump:
                self._outlast_jump(plausible_m)
            self._use(fix - self._jump)
        elif self._surprise is not None:  # twice running: it is the motion or the noise that has changed
            self._start(self._surprise, hdop)
            bank.predict(dt, hdop)
            self._use(fix)
        else:
            self._surprise, self.measured = fix, None
            self._jump, self._jumped_at = fix - self.expected_fix, self.t
            reach_m = min(HARDEST_MPS2, NIMBLE_MPS2 + NIMBLE_RAD_PER_S * abs(bank.velocity)) * dt**2 / 2
            if abs(self._jump) <= plausible_m + reach_m or self.fixes < SETTLING_FIXES or not self._jump_hold_s:
                self._jumped_at = -math.inf

    def _explains(self, fix: complex) -> bool:
        """Whether motion and noise account for a fix better than a jump does."""
        size_m = abs(fix - self.expected_fix)
        shell = 2 * math.pi * size_m**2 if self._axes == 2 else 2 * size_m
        return size_m**2 <= self.bank.position_variance or self.bank.log_density(fix) > math.log(JUMP_ODDS / shell)

    def _outlast_jump(self, plausible_m: float) -> None:
        """Believes a jump that has lasted, or that lies within the receiver's error."""
        if self.t - self._jumped_at >= self._jump_hold_s or abs(self._jump) <= plausible_m:
            self.bank.shift(self._jump, self.bank.noise_variance)
            self._coaster.interrupt()
            self._jump = 0j

    def _use(self, fix: complex) -> None:
        self.bank.update(fix, self._error_m)
        self.fixes += 1
        self.measured, self._surprise = fix, None
        self._gain_m2 += (abs(fix - self.bank.position) ** 2 / self._axes - self._gain_m2) / min(self.fixes, GAIN_FIXES)

    def _report(self, error_m: float) -> Estimate:
        bank = self.bank
        variance = bank.position_variance + max(error_m**2 - bank.noise_variance, LEAST_BIAS_SHARE * error_m**2)
        if self.measured is None:
            believed = self._jumped_at == -math.inf
            position = self.expected_fix + self._jump if believed else bank.position
        elif self._gain_m2 < LEAST_GAIN * variance:
            position = self.measured
        else:
            quick = self.measured - bank.position - bank.slow_wander
            position = self.measured - QUICK_TRUST * quick - SLOW_TRUST * bank.slow_wander
        variance += abs(self._jump) ** 2 / 4  # the 95% region holds both the track and the fixes
        velocity_variance = bank.velocity_variance + (DRIFT_PER_S * error_m) ** 2
        return Estimate(position, bank.velocity, variance, bank.cross_covariance, velocity_variance)
