"""Turns an autopilot's MAVLink messages into pose samples. No I/O, so live and recorded flights share it."""

import math
from typing import Any

from noctule.edge.pose.clock import BootClock
from noctule.edge.pose.samples import Attitude, GlobalPosition, PoseLost, PoseSample

ESTIMATOR_MESSAGES = frozenset(("EKF_STATUS_REPORT", "ESTIMATOR_STATUS"))  # ArduPilot's and PX4's
STATUS_MESSAGES = ESTIMATOR_MESSAGES | {"GPS_RAW_INT"}
POSE_MESSAGES = STATUS_MESSAGES | {"HEARTBEAT", "ATTITUDE", "GLOBAL_POSITION_INT", "TIMESYNC", "SYSTEM_TIME"}
REBOOT_STEP_S = 1.0  # smaller steps back are messages out of order
ESTIMATOR_TIMEOUT_S = 5.0
FIX_2D = 2
MAX_RATE_RAD_PER_S = 100.0  # beyond any gyro
# Both estimator messages share these flags.
POSITION_VALID = 8 | 16  # relative, as by optical flow or dead reckoning, or absolute
POSITION_PREDICTED = 512  # all that a disarmed ArduPilot may claim, though its GPS has passed the checks


class AutopilotReader:
    """Takes the messages of one autopilot, from its first heartbeat on. Another sender's heartbeat starts afresh."""

    def __init__(self) -> None:
        self._sender: tuple[int, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self._clock = BootClock()
        self._boot_s: float | None = None
        self._has_fix = True  # an autopilot that navigates without GPS sends no GPS_RAW_INT
        self._gps_sigma_m = self._estimator_sigma_m = 0.0  # zero if unknown
        self._estimator_flags, self._estimator_s = 0, -math.inf

    def read(self, message: Any, arrival_s: float) -> list[tuple[float, PoseSample]]:
        kind = message.get_type()
        if kind in ("ATTITUDE", "GLOBAL_POSITION_INT"):
            return self._read_timed(message, arrival_s)
        if kind == "GPS_RAW_INT":
            self._has_fix = message.fix_type >= FIX_2D
            if self._has_fix:
                self._gps_sigma_m = message.h_acc / 1e3
        elif kind in ESTIMATOR_MESSAGES:
            self._estimator_flags, self._estimator_s = message.flags, arrival_s
            sigma_m = getattr(message, "pos_horiz_accuracy", 0.0)
            self._estimator_sigma_m = sigma_m if math.isfinite(sigma_m) else 0.0
        elif kind == "TIMESYNC" and message.tc1:
            self._clock.exchange(message.ts1 / 1e9, message.tc1 / 1e9, arrival_s)
        elif kind == "HEARTBEAT" and (sender := (message.get_srcSystem(), message.get_srcComponent())) != self._sender:
            other_vehicle, self._sender = self._sender is not None, sender
            if other_vehicle:
                self._forget()
            return [(arrival_s, PoseLost("waiting for the autopilot's pose", other_vehicle))]
        return []

    def _read_timed(self, message: Any, arrival_s: float) -> list[tuple[float, PoseSample]]:
        boot_s, before_s = message.time_boot_ms / 1e3, self._boot_s
        self._boot_s = boot_s
        if before_s is not None and boot_s < before_s - REBOOT_STEP_S:
            self._clock = BootClock()
            return [(arrival_s, PoseLost("the autopilot rebooted"))]
        sample = _attitude(message) if message.get_type() == "ATTITUDE" else self._position(message, arrival_s)
        return [(self._clock.node_time(boot_s, arrival_s), sample)]

    def _position(self, message: Any, arrival_s: float) -> PoseSample:
        lat, lon = message.lat / 1e7, message.lon / 1e7
        if not self._position_valid(arrival_s) or lat == 0 or abs(lat) > 90 or abs(lon) > 180:
            return PoseLost("the autopilot has no fix")
        velocity_mps = (message.vy / 100, message.vx / 100, -message.vz / 100)
        # The estimator's own figure leaves out the receiver's steady error, so it counts only without a fix.
        sigma_m = self._gps_sigma_m if self._has_fix else max(self._gps_sigma_m, self._estimator_sigma_m)
        return GlobalPosition((lat, lon, message.alt / 1e3), velocity_mps, sigma_m or None)

    def _position_valid(self, now_s: float) -> bool:
        if now_s - self._estimator_s > ESTIMATOR_TIMEOUT_S:
            return self._has_fix
        flags = self._estimator_flags
        return bool(flags & POSITION_VALID or (flags & POSITION_PREDICTED and self._has_fix))


def _attitude(message: Any) -> PoseSample:
    angles = (message.yaw, message.pitch, message.roll)
    rates = (message.pitchspeed, message.rollspeed, -message.yawspeed)
    if not (math.isfinite(sum(angles)) and math.hypot(*rates) < MAX_RATE_RAD_PER_S):
        return PoseLost("the autopilot has no attitude")
    return Attitude(angles, rates)
