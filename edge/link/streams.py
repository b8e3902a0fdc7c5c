"""Asks an autopilot for the messages that a pose needs, until they come."""

import logging
import math
from collections import Counter
from typing import Any

from noctule.edge.link import vehicle
from noctule.edge.link.autopilots import Autopilot

log = logging.getLogger(__name__)

# ArduPilot refuses more than 80% of its loop rate, which is 50 Hz in Plane and Rover.
POSE_RATES_HZ = {"ATTITUDE": 40.0, "GLOBAL_POSITION_INT": 10.0}
LEAST_RATE_HZ = 5.0
STATUS_RATE_HZ = 2.0
ENOUGH_SHARE = 0.4  # of a stream's rate
CHECK_INTERVAL_S = 3.0
MAX_CHECK_INTERVAL_S = 24.0
STATUS_REQUESTS = 3  # not every autopilot has a GPS, or reports its estimator
REQUESTS_BEFORE_OLD_STYLE = 2


class StreamRequests:
    """Asks whenever a stream is slow, which also covers lost requests and reboots."""

    def __init__(self, autopilot: Autopilot) -> None:
        self.autopilot = autopilot
        self._rates_hz = dict(POSE_RATES_HZ)
        self._heard: Counter[str] = Counter()
        self._checked_s, self._interval_s = -math.inf, CHECK_INTERVAL_S
        self._rounds = self._slow_rounds = 0
        self._refused = False

    def hear(self, message: Any) -> None:
        kind = message.get_type()
        self._heard[kind] += 1
        if kind == "COMMAND_ACK":
            self._refused |= vehicle.refuses_stream(message)

    def due(self, now_s: float) -> list[Any]:
        elapsed_s, heartbeat = now_s - self._checked_s, self.autopilot.heartbeat
        if elapsed_s < self._interval_s:
            return []
        slow = [
            kind for kind, rate_hz in self._rates_hz.items() if self._heard[kind] < ENOUGH_SHARE * rate_hz * elapsed_s
        ]
        # An acknowledgement does not say which message it is about.
        self._interval_s = self._step_down(slow) if slow and self._refused else CHECK_INTERVAL_S
        rates_hz = {kind: self._rates_hz[kind] for kind in slow}
        if slow or self._rounds < STATUS_REQUESTS:
            missing = (kind for kind in (*vehicle.status_messages(heartbeat), "SYSTEM_TIME") if not self._heard[kind])
            rates_hz |= dict.fromkeys(missing, STATUS_RATE_HZ)
        self._rounds, self._slow_rounds = self._rounds + 1, self._slow_rounds + 1 if slow else 0
        self._heard, self._checked_s, self._refused = Counter(), now_s, False
        old_style = self._slow_rounds > REQUESTS_BEFORE_OLD_STYLE and self._slow_rounds % 2
        ask = vehicle.old_stream_requests if old_style and vehicle.is_version_1(heartbeat) else vehicle.stream_requests
        return ask(self.autopilot.system, self.autopilot.component, rates_hz)

    def _step_down(self, slow: list[str]) -> float:
        """Returns the time to the next check. Each refusal warns the pilot, so hopeless requests grow rare."""
        if all(self._rates_hz[kind] == LEAST_RATE_HZ for kind in slow):
            return min(2 * self._interval_s, MAX_CHECK_INTERVAL_S)
        for kind in slow:
            self._rates_hz[kind] = max(self._rates_hz[kind] / 2, LEAST_RATE_HZ)
            log.info("the autopilot refused a stream; asking for %s at %g Hz", kind, self._rates_hz[kind])
        return CHECK_INTERVAL_S
