"""The part of the flight results that holds FOLLOW_TARGET against the truth."""

from collections import Counter
from functools import partial

import numpy as np
from support.following import follow_each_target

from benchmarks.harness import table
from noctule.edge.sim.points import cars, walkers

SEEDS = range(6420, 6430)
SCENES = {
    "Cars from a drone": (cars, 4.0),
    "Cars, 2 s occlusions": (partial(cars, occlusions=True), 4.0),
    "One car": (partial(cars, count=1), 4.0),
    "One walker": (partial(walkers, rate_hz=10, count=1), 1.0),
    "Two walkers": (partial(walkers, rate_hz=10, count=2), 1.0),
    "Six walkers": (partial(walkers, rate_hz=10), 1.0),
    "Six walkers, 2 s occlusions": (partial(walkers, rate_hz=10, occlusions=True), 1.0),
}


def row(name, scene, same_target_m):
    locks = [lock for seed in SEEDS for lock in follow_each_target(scene(60, seed), same_target_m)]
    errors = np.vstack([each.errors for each in locks])
    ending, count = Counter(each.ending.partition("lost: ")[2] for each in locks).most_common(1)[0]
    return [
        name,
        len(locks),
        sum(each.moved for each in locks),
        sum(each.on_ghost for each in locks),
        f"{np.median([each.seconds for each in locks]):.1f}",
        f"{ending or 'the minute was over'} ({count})",
        *(f"{np.percentile(column, 95):.2f}, {column.max():.2f}" for column in errors.T),
    ]


def section():
    header = [
        "Scene",
        "Locks",
        "Moved",
        "On a ghost",
        "Median length, s",
        "Commonest end",
        "Position, m",
        "Velocity, m/s",
        "Climb, m/s",
    ]
    return f"""## Following

{len(SEEDS)} simulated minutes of each scene, at 10 Hz over flat ground. Every 4 s a pilot enters follow mode above
one of the targets, with `within_m = 30`. The radar does not give chase, so cars soon leave its view. A lock has moved
if any of its messages lies on another target and off the first (by 4 m for cars, 1 m for walkers), and is on
a ghost if its first message lies so far from every target. A car that leaves the view counts for a second more, on
a straight line. The walkers share a hall 7 m square. Errors are of all messages sent
while the first target is in view: the 95th percentile, and the worst.

{table(header, [row(name, *scene) for name, scene in SCENES.items()])}"""
