"""Tells which of the senders on a node's MAVLink links is its autopilot, or that this cannot be told."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from noctule.edge.link import vehicle
from noctule.edge.pose.autopilot import POSE_MESSAGES, REBOOT_STEP_S, STATUS_MESSAGES

log = logging.getLogger(__name__)

LISTEN_S = 1.5  # in which every aircraft on the links sends a heartbeat
ANSWER_S = 3.0  # for a sender to give the attitude that it was asked for
SILENT_S = 3.0
MAX_SENDERS = 256
# Positions under one id conflict if no single aircraft could have sent both. A reboot or a glitch gives one or two.
CONFLICTS_OF_TWO_AIRCRAFT = 4
CONFLICT_HOLD_S = 1.0
MAX_LINK_LAG_S = 10.0
POSITION_SLACK_M, SPEED_SLACK_MPS = 20.0, 10.0
METRES_PER_DEGREE = 111_320.0


@dataclass(slots=True, eq=False)
class Autopilot:
    """A sender whose heartbeat says that it steers a vehicle. Links go by their place in the settings."""

    system: int
    component: int
    heartbeat: Any
    first_s: float
    heartbeat_s: dict[int, float] = field(default_factory=dict)  # the latest on each link
    attitude_s: dict[int, float] = field(default_factory=dict)
    statuses: dict[str, Any] = field(default_factory=dict)
    position: tuple[int, float, Any] | None = None  # the latest, after its link and its arrival
    conflicts_s: deque[float] = field(default_factory=lambda: deque([-math.inf], CONFLICTS_OF_TWO_AIRCRAFT))

    @property
    def present(self) -> bool:
        """Whether there is more to it than a stray heartbeat."""
        return bool(self.attitude_s) or max(self.heartbeat_s.values()) - self.first_s >= LISTEN_S

    def link(self, now_s: float) -> int | None:
        """The first on which it is heard."""
        return _first_live(self.heartbeat_s, now_s)

    def place(self, now_s: float) -> tuple[float, float] | None:
        if self.position is None or now_s - self.position[1] > SILENT_S:
            return None
        lat, lon = self.position[2].lat / 1e7, self.position[2].lon / 1e7
        return (lat, lon) if 0 < abs(lat) <= 90 else None

    def add_position(self, link: int, now_s: float, message: Any) -> bool:
        """Returns whether two aircraft share its id."""
        before, self.position = self.position, (link, now_s, message)
        if before is None or not _conflict(before, self.position):
            return False
        self.conflicts_s.append(now_s)
        return len(self.conflicts_s) == CONFLICTS_OF_TWO_AIRCRAFT and now_s - self.conflicts_s[0] < SILENT_S


class Autopilots:
    """Once two aircraft have been heard, none is chosen again: the one that fell silent may be the node's own."""

    def __init__(self, system_id: int | None, *, needs_attitude: bool) -> None:
        self._system_id, self._needs_attitude = system_id, needs_attitude
        self.heard: dict[tuple[int, int], Autopilot] = {}
        self.chosen: Autopilot | None = None
        self.several = False
        self._passed_on: Autopilot | None = None  # whose heartbeat the pipeline had last

    def hear(self, link: int, message: Any, now_s: float) -> list[Any]:
        """Returns the messages for the pipeline. They are all that a recording needs to repeat the run."""
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind == "HEARTBEAT":
            self._add_heartbeat(link, sender, message, now_s)
        autopilot = self.heard.get(sender)
        if autopilot is None or kind not in POSE_MESSAGES or self.several:
            return []
        if kind == "ATTITUDE":
            autopilot.attitude_s[link] = now_s
        elif kind in STATUS_MESSAGES:
            autopilot.statuses[kind] = message
        elif kind == "GLOBAL_POSITION_INT" and autopilot.add_position(link, now_s, message):
            self._give_up(f"two aircraft have system id {autopilot.system}; give each its own")
            return []
        passed_on = [] if autopilot is self.chosen else self._choose(now_s)
        trusted = autopilot is self.chosen and now_s - autopilot.conflicts_s[-1] >= CONFLICT_HOLD_S
        if trusted and kind != "HEARTBEAT" and _first_live(autopilot.attitude_s, now_s) == link:
            passed_on.append(message)
        return passed_on

    def only_one(self, now_s: float) -> Autopilot | None:
        """The chosen one, or else one that has had the links to itself and may only need asking."""
        if self.chosen is not None or self.several:
            return self.chosen
        live = [each for each in self.heard.values() if each.link(now_s) is not None]
        return live[0] if len(live) == 1 and live[0].present and now_s - live[0].first_s >= LISTEN_S else None

    def _add_heartbeat(self, link: int, sender: tuple[int, int], heartbeat: Any, now_s: float) -> None:
        if self._system_id not in (None, sender[0]) or not (sender[0] and vehicle.is_autopilot(heartbeat)):
            return
        self.heard = {
            key: each for key, each in self.heard.items() if self._proven(each) or each.link(now_s) is not None
        }
        if sender in self.heard or len(self.heard) < MAX_SENDERS:
            autopilot = self.heard.setdefault(sender, Autopilot(*sender, heartbeat, now_s))
            autopilot.heartbeat_s[link] = now_s
            if autopilot.link(now_s) == link:  # a slower link would bring back an earlier mode
                autopilot.heartbeat = heartbeat

    def _proven(self, autopilot: Autopilot) -> bool:
        return bool(autopilot.attitude_s) if self._needs_attitude else autopilot.present

    def _choose(self, now_s: float) -> list[Any]:
        proven = [each for each in self.heard.values() if self._proven(each)]
        if len(systems := sorted({each.system for each in proven})) > 1:
            self._give_up(
                f"autopilots {' and '.join(map(str, systems))} are heard; set link.system_id to the node's own"
            )
            return self._introduce(next(each for each in proven if each is not self._passed_on))
        best = min(proven, key=lambda each: each.component != vehicle.AUTOPILOT_COMPONENT, default=None)
        if best is not None and best is not self.chosen and self._is_only_candidate(best, now_s):
            log.info("autopilot %d found", best.system)
            self.chosen = best
            return [*self._introduce(best), *best.statuses.values()]
        if self._passed_on is None:  # the node is on a vehicle, so the sensor's axes are not the world's
            return next((self._introduce(each) for each in self.heard.values() if each.present), [])
        return []

    def _is_only_candidate(self, best: Autopilot, now_s: float) -> bool:
        if self._system_id is not None and best.component == vehicle.AUTOPILOT_COMPONENT:
            return True
        listened_s = best.first_s + LISTEN_S
        rivals = (each for each in self.heard.values() if each.system != best.system and each.first_s <= listened_s)
        return now_s >= listened_s and all(now_s >= each.first_s + ANSWER_S for each in rivals)

    def _introduce(self, autopilot: Autopilot) -> list[Any]:
        """A new sender's heartbeat ends the pose that the pipeline has."""
        self._passed_on = autopilot
        return [autopilot.heartbeat]

    def _give_up(self, problem: str) -> None:
        log.log(logging.WARNING if self._needs_attitude else logging.INFO, "no autopilot is used: %s", problem)
        self.chosen, self.several = None, True


def _first_live(heard_s: dict[int, float], now_s: float) -> int | None:
    for link in sorted(heard_s):
        if now_s - heard_s[link] <= SILENT_S:
            return link
    return None


def _conflict(before: tuple[int, float, Any], after: tuple[int, float, Any]) -> bool:
    (old_link, old_s, old), (link, now_s, new) = before, after
    step_s = (new.time_boot_ms - old.time_boot_ms) / 1e3
    if step_s < -REBOOT_STEP_S if link == old_link else abs(step_s - (now_s - old_s)) > MAX_LINK_LAG_S:
        return True
    if not (old.lat and new.lat):
        return False
    east_deg = math.remainder((new.lon - old.lon) / 1e7, 360) * math.cos(math.radians(new.lat / 1e7))
    speed_mps = max(math.hypot(old.vx, old.vy), math.hypot(new.vx, new.vy)) / 100 + SPEED_SLACK_MPS
    moved_m = METRES_PER_DEGREE * math.hypot(east_deg, (new.lat - old.lat) / 1e7)
    return bool(moved_m > POSITION_SLACK_M + speed_mps * abs(step_s))
