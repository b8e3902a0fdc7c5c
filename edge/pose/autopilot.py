"""Turns an autopilot's MAVLink messages into pose samples. No I/O, so live and recorded flights share it."""

import math
from typing import Any

from noctule.edge.pose.clock import BootClock
from noctule.edge.pose.samples import Attitude, GlobalPosition, PoseLost, PoseSample

POSE_MESSAGES = frozenset(("HEARTBEAT", "ATTITUDE", "GLOBAL_POSITION_INT", "GPS_RAW_INT", "TIMESYNC"))
REBOOT_STEP_S = 1.0  # smaller steps back are messages out of order
FIX_2D = 2
MAX_RATE_RAD_PER_S = 100.0  # beyond any gyro


class AutopilotReader:
    """Takes the messages of one autopilot, from its first heartbeat on."""

    def __init__(self) -> None:
        self._clock = BootClock()
        self._boot_s: float | None = None
        self._heard = False
        self._has_fix = True  # an autopilot that navigates without GPS sends no GPS_RAW_INT
        self._sigma_m: float | None = None

    def read(self, message: Any, arrival_s: float) -> list[tuple[float, PoseSample]]:
        kind = message.get_type()
        if kind in ("ATTITUDE", "GLOBAL_POSITION_INT"):
            return self._read_timed(message, arrival_s)
        if kind == "GPS_RAW_INT":
            self._has_fix = message.fix_type >= FIX_2D
            self._sigma_m = message.h_acc / 1e3 or None
        elif kind == "TIMESYNC" and message.tc1:
            self._clock.exchange(message.ts1 / 1e9, message.tc1 / 1e9, arrival_s)
        elif kind == "HEARTBEAT" and not self._heard:
            self._heard = True
            return [(arrival_s, PoseLost("waiting for the autopilot's pose"))]
        return []

    def _read_timed(self, message: Any, arrival_s: float) -> list[tuple[float, PoseSample]]:
        boot_s, before_s = message.time_boot_ms / 1e3, self._boot_s
        self._boot_s = boot_s
        if before_s is not None and boot_s < before_s - REBOOT_STEP_S:
            self._clock = BootClock()
            return [(arrival_s, PoseLost("the autopilot rebooted"))]
        sample = _attitude(message) if message.get_type() == "ATTITUDE" else self._position(message)
        return [(self._clock.node_time(boot_s, arrival_s), sample)]

    def _position(self, message: Any) -> PoseSample:
        lat, lon = message.lat / 1e7, message.lon / 1e7
        if not self._has_fix or lat == 0 or abs(lat) > 90 or abs(lon) > 180:
            return PoseLost("the autopilot has no fix")
        velocity_mps = (message.vy / 100, message.vx / 100, -message.vz / 100)
        return GlobalPosition((lat, lon, message.alt / 1e3), velocity_mps, self._sigma_m)


def _attitude(message: Any) -> PoseSample:
    angles = (message.yaw, message.pitch, message.roll)
    rates = (message.pitchspeed, message.rollspeed, -message.yawspeed)
    if not (math.isfinite(sum(angles)) and math.hypot(*rates) < MAX_RATE_RAD_PER_S):
        return PoseLost("the autopilot has no attitude")
    return Attitude(angles, rates)
