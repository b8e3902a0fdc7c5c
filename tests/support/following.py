"""Locks on to the targets of a simulated radar scene, and holds what would be sent against the truth."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from support.predictions import ZURICH

from noctule.edge import Tracker
from noctule.edge.core.geodesy import world_at
from noctule.edge.core.predictions import Prediction
from noctule.edge.link.following import Follower
from noctule.edge.link.settings import FollowSettings

RATE_HZ = 10
LEAD_FRAMES, LOCK_EVERY_FRAMES = 30, 40


class Lock(NamedTuple):
    seconds: float
    errors: np.ndarray  # a row a message: of level position in m, level velocity in m/s, and climb in m/s
    moved: bool  # whether a message lay on another target, and not on the first
    on_ghost: bool  # whether the first message lay on no target
    ending: str


def follow_each_target(moments, same_target_m):
    """Every 4 s a pilot enters follow mode above one of the targets, in turn. The ground is flat."""
    tracker, world = Tracker(), world_at(ZURICH)
    run = [
        (Prediction(t, tracker.update(t, frame.points, pose), None, world), truth) for t, frame, truth, pose in moments
    ]
    starts = (start for start in range(LEAD_FRAMES, len(run) - LOCK_EVERY_FRAMES, LOCK_EVERY_FRAMES) if run[start][1])
    locks = (_lock(run[start - LEAD_FRAMES :], turn, world, same_target_m) for turn, start in enumerate(starts))
    return [each for each in locks if len(each.errors)]


def _lock(run, turn, world, same_target_m):
    in_view = list(run[LEAD_FRAMES][1].values())
    aircraft = tuple(world.to_geodetic(in_view[turn % len(in_view)][None])[0, :2])
    follower = Follower(FollowSettings(system_id=42, within_m=30.0))
    courses = {}  # by target: when it was last in view, where, and its velocity
    sent, errors, first, moved, on_ghost = {}, [], None, False, False
    for index, ((prediction, truth), (_, next_truth)) in enumerate(itertools.pairwise(run)):
        for key in truth.keys() & next_truth.keys():
            courses[key] = prediction.t, truth[key], (next_truth[key] - truth[key]) * RATE_HZ
        follower.set_mode(index >= LEAD_FRAMES)
        target = follower.step(prediction, aircraft)
        if "lost" in follower.state:
            break
        if target is None or target.t in sent:
            continue
        position_m = sent[target.t] = world.to_local(*target.geodetic)
        recent = {key: at + (target.t - t) * mps for key, (t, at, mps) in courses.items() if target.t - t < 1.15}
        gaps_m = {key: math.dist(each[:2], position_m[:2]) for key, each in (recent | truth).items()}
        on_ghost |= len(sent) == 1 and min(gaps_m.values(), default=math.inf) > same_target_m
        first = first or min(gaps_m, key=gaps_m.get, default=None)
        moved |= gaps_m.get(first, math.inf) > same_target_m > min(gaps_m.values(), default=math.inf)
        if first in truth and first in next_truth:
            east, north, _ = courses[first][2]
            errors.append(
                (gaps_m[first], math.dist((north, east), target.velocity_mps[:2]), abs(target.velocity_mps[2]))
            )
    seconds = max(sent, default=0) - min(sent, default=0)
    return Lock(seconds, np.reshape(errors, (-1, 3)), moved, on_ghost, follower.state)
