"""A vehicle's recent motion, read back at the time of a measurement."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from dataclasses import dataclass
from typing import Generic, TypeVar

from noctule.edge.pose import rotations
from noctule.edge.pose.samples import Attitude
from noctule.firmware_bridge.frames import Floats

MAX_AGE_S = 0.75  # the farthest that a pose is carried from a sample; a 2 Hz stream stays within it
KEPT_S = 4.0
DRIFT_MEMORY_S = 2.0
MAX_DRIFT = 100.0  # m/s or rad/s; more is one wild sample, which must not be remembered for long
# Manoeuvres that begin between two samples, which no earlier sample foretells; one sigma.
ACCELERATION_MPS2 = 3.0
ANGULAR_ACCELERATION_RAD_PER_S2 = 2.0
ATTITUDE_NOISE_RAD = math.radians(0.2)
VELOCITY_NOISE_MPS = 0.1

SampleT = TypeVar("SampleT")


@dataclass(slots=True)
class Motion:
    position_m: Floats
    velocity_mps: Floats


@dataclass(slots=True)
class VehicleState:
    motion: Motion
    attitude: Attitude
    # Of the error that changes from moment to moment, on each axis.
    position_sigma_m: float
    velocity_sigma_mps: float
    attitude_sigma_rad: float


class _Series(ABC, Generic[SampleT]):
    """Samples in time. How far each lies from what the one before foretold teaches the series its own error."""

    def __init__(self, kept_s: float) -> None:
        self._kept_s = kept_s
        self._times: list[float] = []
        self._samples: list[SampleT | None] = []
        self.drift = 0.0  # RMS error on one axis, for each second that a sample is carried

    def add(self, t: float, sample: SampleT | None) -> None:
        if self._times and t <= self._times[-1]:
            return
        before = self._samples[-1] if self._samples else None
        if before is not None and sample is not None and (gap_s := t - self._times[-1]) < DRIFT_MEMORY_S:
            drift = self._distance(self._between(before, gap_s, None, gap_s), sample) / gap_s / math.sqrt(3)
            drift = min(drift, MAX_DRIFT)
            gain = gap_s / DRIFT_MEMORY_S if self.drift else 1.0
            self.drift = math.sqrt((1 - gain) * self.drift**2 + gain * drift**2)
        self._times.append(t)
        self._samples.append(sample)
        if self._times[0] < t - self._kept_s:
            del self._times[0], self._samples[0]

    def end(self, t: float) -> None:
        """Nothing is carried on past `t`."""
        self.add(max(t, math.nextafter(self._times[-1], math.inf)) if self._times else t, None)

    def at(self, t: float) -> tuple[SampleT, float, float] | None:
        """The value, and the time to the samples on either side; the same twice, if it is carried on from one."""
        index = bisect_right(self._times, t)
        before = self._samples[index - 1] if index else None
        if before is None or (age_s := t - self._times[index - 1]) > MAX_AGE_S:
            return None
        after = self._samples[index] if index < len(self._times) and self._times[index] - t <= MAX_AGE_S else None
        lead_s = age_s if after is None else self._times[index] - t
        return self._between(before, age_s, after, lead_s), age_s, lead_s

    @abstractmethod
    def _between(self, before: SampleT, age_s: float, after: SampleT | None, lead_s: float) -> SampleT: ...

    @abstractmethod
    def _distance(self, first: SampleT, second: SampleT) -> float: ...


class _Motions(_Series[Motion]):
    def _between(self, before: Motion, age_s: float, after: Motion | None, lead_s: float) -> Motion:
        if after is None:
            return Motion(before.position_m + before.velocity_mps * age_s, before.velocity_mps)
        share = age_s / (age_s + lead_s)
        return Motion(
            before.position_m + share * (after.position_m - before.position_m),
            before.velocity_mps + share * (after.velocity_mps - before.velocity_mps),
        )

    def _distance(self, first: Motion, second: Motion) -> float:
        return math.dist(first.position_m, second.position_m)


class _Attitudes(_Series[Attitude]):
    def _between(self, before: Attitude, age_s: float, after: Attitude | None, lead_s: float) -> Attitude:
        rates = before.rates_rad_per_s
        if after is not None:
            rates = rotations.to_vector(before.rotation.T @ after.rotation) / (age_s + lead_s)
        return Attitude(before.rotation @ rotations.from_vector(rates * age_s), rates)

    def _distance(self, first: Attitude, second: Attitude) -> float:
        return math.hypot(*rotations.to_vector(first.rotation.T @ second.rotation))


class VehicleHistory:
    def __init__(self, kept_s: float = KEPT_S) -> None:
        self.attitudes = _Attitudes(kept_s)
        self.motions = _Motions(kept_s)

    def at(self, t: float) -> VehicleState | None:
        """Interpolated between the samples so far, or carried on from the last; None in a gap."""
        moved, turned = self.motions.at(t), self.attitudes.at(t)
        if moved is None or turned is None:
            return None
        (motion, *motion_gaps_s), (attitude, *attitude_gaps_s) = moved, turned
        drift_mps = self.motions.drift
        attitude_sigma_rad = _carried_sigma(self.attitudes.drift, ANGULAR_ACCELERATION_RAD_PER_S2, *attitude_gaps_s)
        return VehicleState(
            motion,
            attitude,
            position_sigma_m=_carried_sigma(drift_mps, ACCELERATION_MPS2, *motion_gaps_s),
            velocity_sigma_mps=math.hypot(VELOCITY_NOISE_MPS, drift_mps, ACCELERATION_MPS2 * min(motion_gaps_s)),
            attitude_sigma_rad=math.hypot(ATTITUDE_NOISE_RAD, attitude_sigma_rad),
        )


def _carried_sigma(drift: float, acceleration: float, age_s: float, lead_s: float) -> float:
    return math.hypot(drift * min(age_s, lead_s), acceleration * age_s * lead_s / 2)
