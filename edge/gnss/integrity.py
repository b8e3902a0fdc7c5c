"""Integrity monitors: they raise the expected error of a receiver that is worse than its fix quality and HDOP say.

Vectors are complex: east + i north.
"""

import cmath
import math

OUTAGE_S, SETTLING_S = 10.0, 30.0  # after such an outage the error is doubled, and settles in about this time
OUTAGE_GAPS = 3.0  # times the gap before: a logger that writes a fix a minute has had no outage

HOLD_S = 5.0  # a position that repeats for longer is held, not just rounded
HOLD_FACTOR = 2.0  # a held position averages no noise away, and the target may creep off unseen

DRIFT_MEMORY_S = 60.0  # the memory of the sums: over longer, the velocity's own error would hide all else
ERROR_MEMORY_S = 600.0  # an error once seen is expected for about so long, as the satellites move on
LONGEST_STEP_S = 3.0  # across a longer gap, two velocities do not tell the path
MAX_DRIFT_STEP_M = 20.0  # one jump counts for no more: it may be a correction, whereas a poor sky goes on drifting
VELOCITY_ERROR_MPS, VELOCITY_ERROR_SHARE = 0.1, 0.15  # at rest, from data sheets; and of the speed, for vibration
MAX_SPEED_MPS = 1e4
LAG_S = 1.5  # by which the velocity may trail the position


class ReacquisitionMonitor:
    """A receiver that has lost the sky needs a while to gather its satellites and to smooth their ranges."""

    def __init__(self) -> None:
        self._t = self._reacquired_s = -math.inf
        self._gap_s = math.inf

    def error_m(self, t: float, expected_m: float) -> float:
        if t - self._t > max(OUTAGE_S, OUTAGE_GAPS * self._gap_s):
            self._reacquired_s = t
        self._t, self._gap_s = t, t - self._t
        return expected_m * (1 + math.exp((self._reacquired_s - t) / SETTLING_S))


class StaticHoldMonitor:
    """Many receivers freeze their position at rest. Their HDOP then describes a solution that they do not report."""

    def __init__(self) -> None:
        self._fix, self._since_s, self._error_m = complex(math.nan), 0.0, 0.0

    def error_m(self, t: float, fix: complex, expected_m: float) -> float:
        if fix != self._fix:
            self._fix, self._since_s, self._error_m = fix, t, expected_m
        return HOLD_FACTOR * self._error_m if t - self._since_s > HOLD_S else expected_m


class VelocityConsistencyMonitor:
    """In positions alone, slow error looks like motion. But a receiver measures its velocity by Doppler."""

    def __init__(self) -> None:
        self.error_m = 0.0  # along an axis
        self._t = -math.inf
        self._position = 0j
        self._velocity: complex | None = None
        # Fading sums: the track's motion less the integrated velocity, the velocity's changes, and its own error.
        self._drift = self._velocity_change = 0j
        self._tolerance_m = 0.0
        self._has_moved = False  # some loggers write a speed of 0 throughout

    def update(self, t: float, position: complex, speed_mps: float, course_deg: float) -> None:
        """Takes the track's position and the receiver's velocity. Without a course, the track's own serves."""
        dt, step = t - self._t, position - self._position
        self.error_m *= math.exp(-dt / ERROR_MEMORY_S)
        velocity = None
        if 0 <= speed_mps <= MAX_SPEED_MPS:
            bearing = math.radians(90 - course_deg) if math.isfinite(course_deg) else cmath.phase(step)
            velocity, self._has_moved = cmath.rect(speed_mps, bearing), self._has_moved or speed_mps > 0
        kept = math.exp(-dt / DRIFT_MEMORY_S)
        self._drift *= kept
        self._velocity_change *= kept
        self._tolerance_m *= kept
        if velocity is not None and self._velocity is not None and dt <= LONGEST_STEP_S and self._has_moved:
            drift = step - (velocity + self._velocity) * (dt / 2)
            self._drift += drift / max(abs(drift) / MAX_DRIFT_STEP_M, 1)
            self._velocity_change += velocity - self._velocity
            self._tolerance_m += (VELOCITY_ERROR_MPS + VELOCITY_ERROR_SHARE * speed_mps) * dt
            unexplained_m = abs(self._drift) - LAG_S * abs(self._velocity_change) - self._tolerance_m
            self.error_m = max(self.error_m, unexplained_m / math.sqrt(2))  # shared between two axes
        self._t, self._position, self._velocity = t, position, velocity
