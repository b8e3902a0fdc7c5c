"""A vehicle's recent motion, read back at the time of a measurement."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import Generic, TypeVar

from noctule.edge.pose import rotations
from noctule.edge.pose.samples import Attitude
from noctule.firmware_bridge.frames import Floats

MAX_AGE_S = 0.5  # the farthest that a pose is carried from a sample
KEPT_S = 4.0
# How hard a small aircraft manoeuvres between samples, one sigma.
ACCELERATION_MPS2 = 3.0
ANGULAR_ACCELERATION_RAD_PER_S2 = 2.0

SampleT = TypeVar("SampleT")


@dataclass(slots=True)
class Motion:
    position_m: Floats
    velocity_mps: Floats


@dataclass(slots=True)
class VehicleState:
    motion: Motion
    attitude: Attitude
    # What the manoeuvres that no sample saw may have added, one sigma.
    position_sigma_m: float
    velocity_sigma_mps: float
    attitude_sigma_rad: float


class _Series(Generic[SampleT]):
    def __init__(self, kept_s: float) -> None:
        self._kept_s = kept_s
        self.times: list[float] = []
        self.samples: list[SampleT | None] = []

    def add(self, t: float, sample: SampleT | None) -> None:
        if self.times and t <= self.times[-1]:
            return
        self.times.append(t)
        self.samples.append(sample)
        if self.times[0] < t - self._kept_s:
            del self.times[0], self.samples[0]

    def end(self, t: float) -> None:
        """Nothing is carried on past `t`."""
        self.add(max(t, math.nextafter(self.times[-1], math.inf)) if self.times else t, None)

    def around(self, t: float) -> tuple[float, SampleT, float, SampleT | None] | None:
        """The sample before `t` and its age, then the one after and its lead, if that is near enough to use."""
        index = bisect_right(self.times, t)
        before = self.samples[index - 1] if index else None
        if before is None or (age_s := t - self.times[index - 1]) > MAX_AGE_S:
            return None
        if index == len(self.times) or self.samples[index] is None or self.times[index] - t > MAX_AGE_S:
            return age_s, before, age_s, None
        return age_s, before, self.times[index] - t, self.samples[index]


class VehicleHistory:
    def __init__(self, kept_s: float = KEPT_S) -> None:
        self.attitudes: _Series[Attitude] = _Series(kept_s)
        self.motions: _Series[Motion] = _Series(kept_s)

    def at(self, t: float) -> VehicleState | None:
        """Interpolated between the samples so far, or carried on from the last; None in a gap."""
        motions, attitudes = self.motions.around(t), self.attitudes.around(t)
        if motions is None or attitudes is None:
            return None
        # Under an unknown steady acceleration both errors are half of it times age times lead.
        return VehicleState(
            _motion_between(*motions),
            _attitude_between(*attitudes),
            position_sigma_m=ACCELERATION_MPS2 * motions[0] * motions[2] / 2,
            velocity_sigma_mps=ACCELERATION_MPS2 * min(motions[0], motions[2]),
            attitude_sigma_rad=ANGULAR_ACCELERATION_RAD_PER_S2 * attitudes[0] * attitudes[2] / 2,
        )


def _motion_between(age_s: float, before: Motion, lead_s: float, after: Motion | None) -> Motion:
    if after is None:
        return Motion(before.position_m + before.velocity_mps * age_s, before.velocity_mps)
    share = age_s / (age_s + lead_s)
    return Motion(
        before.position_m + share * (after.position_m - before.position_m),
        before.velocity_mps + share * (after.velocity_mps - before.velocity_mps),
    )


def _attitude_between(age_s: float, before: Attitude, lead_s: float, after: Attitude | None) -> Attitude:
    rates = before.rates_rad_per_s
    if after is not None:
        rates = rotations.to_vector(before.rotation.T @ after.rotation) / (age_s + lead_s)
    return Attitude(before.rotation @ rotations.from_vector(rates * age_s), rates)
