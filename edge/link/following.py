"""Which track an aircraft follows, and which of its states are fit to steer by. No I/O and no clock."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from noctule.edge.core.predictions import Prediction
from noctule.edge.link.identity import RecentTracks
from noctule.edge.link.settings import FollowSettings
from noctule.edge.rssi.names import radio_key
from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.core.geodesy import WorldFrame

log = logging.getLogger(__name__)

INTERVAL_S = 0.19  # five a second, even if frames come a little early
MAX_COAST_S = 1.0  # an aircraft should not chase a guess
LOOK_BACK_S = 1.0
MAX_JUMP_M = 4.0  # from where a state of that last second pointed; hard braking gives as much
MAX_TAG_JUMP_SIGMAS = 3.0
MAX_EXCHANGE_ODDS = 0.005
MAX_DISTANCE2 = 24.0  # of a track from its own past; chance gives as much in one state of 10,000
SURE_EXISTENCE, LEAST_EXISTENCE = 0.9, 0.5  # to begin a lock, and to keep it
MAX_STANDING_MPS = 0.2
MIN_COURSE_SPEED_MPS = 1.0  # below it, the velocity's direction is mostly noise
OUT_OF_SIGHT = "it was out of sight"
_TO_NORTH_EAST_DOWN = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])


class Target(NamedTuple):
    """A state in the north, east and down of the target's own place."""

    t: float
    geodetic: tuple[float, float, float]
    velocity_mps: Floats
    variances_m2: Floats
    course_rad: float | None  # the latest while it moved


@dataclass(slots=True)
class _History:
    plausible_since_s: float
    states: deque[tuple[float, Floats]] = field(default_factory=deque)
    course_rad: float | None = None
    named_itself: bool = True  # so far it has had a tag, which no fusion could have given to another's track


class Follower:
    """A tag names one target for good. A rule locks on once each time that the pilot enters follow mode."""

    def __init__(self, settings: FollowSettings) -> None:
        self._settings = settings
        self._histories: dict[int, _History] = {}
        self._recent = RecentTracks()
        self._reviewed_s = -math.inf
        self._target: Target | None = None
        self._in_follow_mode: bool | None = None
        self._may_lock = False
        self._locked: int | None = None
        self.state = ""  # for the pilot, within STATUSTEXT's 50 characters
        if settings.tag is not None:
            self._say("waiting for the tag")
        elif settings.within_m is not None:
            self._say("enter follow mode to lock on")
        else:
            self.state = "off; follow.track_id names no target"
            log.warning(
                "nothing is followed: link.follow.track_id may mean another target after each start; "
                "replace it with link.follow.tag or link.follow.within_m"
            )

    def set_mode(self, in_follow_mode: bool) -> None:
        """Only a change is the pilot's act. A mode that is found at the start was meant for an earlier target."""
        before, self._in_follow_mode = self._in_follow_mode, in_follow_mode
        if self._settings.within_m is None or in_follow_mode == before:
            return
        self._locked, self._target, self._may_lock = None, None, in_follow_mode and before is not None
        if not in_follow_mode:
            self._say("enter follow mode to lock on")
        else:
            self._say("looking for a target" if self._may_lock else "re-enter follow mode to lock on")

    def step(self, prediction: Prediction, aircraft: tuple[float, float] | None) -> Target | None:
        """The newest state to steer by, which stays the same object until the next is due."""
        if prediction.world is None:
            self._target = None
        elif prediction.t - self._reviewed_s >= INTERVAL_S:
            self._target = self._review(prediction, prediction.world, aircraft)
            self._reviewed_s = prediction.t
        return self._target

    def _review(
        self, prediction: Prediction, world: "WorldFrame", aircraft: tuple[float, float] | None
    ) -> Target | None:
        ids, mature = prediction.tracks.ids.tolist(), {}
        self._histories = {each: self._histories.get(each) or _History(prediction.t) for each in ids}
        if self._locked is not None and self._locked not in ids:
            self._lose("its track ended")
        if self._settings.within_m is not None:
            self._recent.add(prediction.t, prediction.tracks)
        centre = self._settings.near or aircraft
        for row in self._candidates(prediction, world, centre):
            history = self._histories[ids[row]]
            if not history.states or history.states[-1][0] != self._reviewed_s:  # it was not being watched
                history.plausible_since_s = prediction.t
            fault = _track_fault(prediction, row, history)
            if ids[row] == self._locked:
                if fault == OUT_OF_SIGHT and _stands_unseen(prediction, row):
                    reason = self._identity_doubt(row, history)
                else:
                    reason = fault or self._identity_doubt(row, history)
                if reason:
                    self._lose(reason)
            target = _local_state(prediction, world, row, history)
            if fault or not self._plausible(target):
                history.plausible_since_s = prediction.t
            elif prediction.t - history.plausible_since_s >= self._settings.min_age_s:
                mature[row] = target

        if self._settings.tag is not None:
            self._say("following the tag" if len(mature) == 1 else "waiting for the tag")
            return mature.popitem()[1] if len(mature) == 1 else None
        if self._may_lock and centre is None:
            self._say("the aircraft's position is unknown")
        elif self._may_lock and centre is not None and mature:
            self._try_to_lock(prediction, list(mature), _level_distances_m(prediction, world, centre))
        return None if self._locked is None else mature.get(ids.index(self._locked))

    def _try_to_lock(self, prediction: Prediction, mature_rows: list[int], distances_m: Floats) -> None:
        """While the nearest is in doubt it waits, as the pilot does not mean the next nearest."""
        rows = [row for row in mature_rows if _existence(prediction, row) >= SURE_EXISTENCE]
        row = min(rows, key=lambda each: distances_m[each], default=None)
        if row is None or distances_m[row] > (self._settings.within_m or 0.0):
            return
        track_id = int(prediction.tracks.ids[row])
        history = self._histories[track_id]
        is_seen = history.named_itself or prediction.tracks.coasting_s[row] < INTERVAL_S
        if is_seen and not self._identity_doubt(row, history):
            self._locked, self._may_lock = track_id, False
            self._say(f"locked on track {track_id}")

    def _identity_doubt(self, row: int, history: _History) -> str | None:
        if history.named_itself:
            return None
        doubt = self._recent.doubt(row)
        if doubt.distance2 > MAX_DISTANCE2:
            return "its track jumped"
        return "another came too close" if doubt.exchange_odds > MAX_EXCHANGE_ODDS else None

    def _candidates(
        self, prediction: Prediction, world: "WorldFrame", centre: tuple[float, float] | None
    ) -> Iterator[int]:
        """The rows that are worth watching: the target's, or those that could soon be within the rule's radius."""
        settings, ids = self._settings, prediction.tracks.ids.tolist()
        if settings.tag is not None:
            key = radio_key(settings.tag)
            yield from (row for row, each in enumerate(ids) if radio_key(prediction.names.get(each, "")) == key)
        elif self._locked is not None:
            yield ids.index(self._locked)
        elif settings.within_m is not None and centre is not None:
            reach_m = settings.within_m + settings.min_age_s * settings.max_speed_mps
            yield from np.flatnonzero(_level_distances_m(prediction, world, centre) <= reach_m).tolist()

    def _plausible(self, target: Target) -> bool:
        north, east, down = target.velocity_mps.tolist()
        return bool(
            math.hypot(north, east) <= self._settings.max_speed_mps
            and abs(down) <= self._settings.max_climb_mps
            and target.variances_m2.max() <= self._settings.max_sigma_m**2
            and math.isfinite(sum(target.geodetic))
        )

    def _lose(self, reason: str) -> None:
        self._locked = None
        self._say(f"target lost: {reason}")

    def _say(self, state: str) -> None:
        if state != self.state:
            log.info("follow: %s", state)
        self.state = state


def _existence(prediction: Prediction, row: int) -> float:
    existence = prediction.tracks.existence
    return 1.0 if existence is None else float(existence[row])


def _stands_unseen(prediction: Prediction, row: int) -> bool:
    """Who stands still gives a radar no points. Only a tracker that weighs existence can vouch for such a target."""
    table = prediction.tracks
    is_still = table.coasting_s[row] > MAX_COAST_S and math.hypot(*table.states[row, 3:5]) < MAX_STANDING_MPS
    return bool(is_still and table.existence is not None and table.existence[row] >= SURE_EXISTENCE)


def _track_fault(prediction: Prediction, row: int, history: _History) -> str | None:
    """Why the track is not to be trusted, whatever the others do. It also adds the state to the track's history."""
    table, t, states = prediction.tracks, prediction.t, history.states
    state, tagged = table.states[row], table.ids[row] in prediction.names
    while len(states) > 1 and t - states[0][0] > LOOK_BACK_S:
        states.popleft()
    jump_m = max((math.dist(state[:3], old[:3] + (t - old_t) * old[3:]) for old_t, old in states), default=0.0)
    silent_s = t - states[-1][0] if states else 0.0
    states.append((t, state))
    history.named_itself &= tagged and not (prediction.sensors and len(prediction.sensors[row]) > 1)
    if table.coasting_s[row] > MAX_COAST_S or (silent_s > 2 * MAX_COAST_S and not tagged):
        return OUT_OF_SIGHT
    if _existence(prediction, row) < LEAST_EXISTENCE:
        return "it may be a ghost"
    sigma_m = math.sqrt(abs(np.trace(table.covariances[row, :3, :3]))) if tagged else 0.0
    return "its track jumped" if jump_m > max(MAX_JUMP_M, MAX_TAG_JUMP_SIGMAS * sigma_m) else None


def _local_state(prediction: Prediction, world: "WorldFrame", row: int, history: _History) -> Target:
    state, covariance = prediction.tracks.states[row], prediction.tracks.covariances[row, :3, :3]
    lat, lon, alt = world.to_geodetic(state[None, :3])[0].tolist()
    axes = world.axes_at(lat, lon) @ _TO_NORTH_EAST_DOWN
    velocity_mps = state[3:] @ axes
    if math.hypot(*velocity_mps[:2]) >= MIN_COURSE_SPEED_MPS:
        history.course_rad = math.atan2(velocity_mps[1], velocity_mps[0])
    return Target(
        prediction.t, (lat, lon, alt), velocity_mps, (axes.T @ covariance @ axes).diagonal(), history.course_rad
    )


def _level_distances_m(prediction: Prediction, world: "WorldFrame", centre: tuple[float, float]) -> Floats:
    offsets_m = prediction.tracks.states[:, :3] - world.to_local(*centre, math.nan)
    distances_m: Floats = np.linalg.norm(offsets_m @ world.axes_at(*centre)[:, :2], axis=1)
    return distances_m
