"""The multi-target tracker, beside a tuned Stone Soup tracker and TI's own."""

import numpy as np

from benchmarks import tracking_peer as peer
from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.sim.points import walkers
from noctule.edge.tracking.tracker import Tracker
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings
from tests.support.track_scores import firmware_agreement, score

SEEDS, SECONDS = range(100, 110), 40
TIMED_FRAMES = 200
# Folder, files, frames a second
CAPTURES = {
    "People tracking, files 113 to 118": ("iwr6843-people-tracking", "pHistBytes_11?.bin", 1 / 0.055),
    "People tracking, file 107": ("iwr6843-people-tracking", "pHistBytes_107.bin", 1 / 0.055),
    "Older people counter": ("iwr6843-people-counting-legacy", "*.bin", 20),
}


def track(moments):
    tracker = Tracker()
    return [{each.id: each.position for each in tracker.step(t, frame.points, pose)} for t, frame, _, pose in moments]


def run(moments, method="update"):
    step = getattr(Tracker(), method)
    for t, frame, _, pose in moments:
        step(t, frame.points, pose)


def accuracy():
    for name, (scene, cutoff_m) in peer.SCENES.items():
        runs = [list(scene(SECONDS, seed)) for seed in SEEDS]
        theirs, ours = (
            np.mean([score([m.truth for m in moments], tracker(moments), cutoff_m) for moments in runs], axis=0)
            for tracker in (lambda moments, name=name: peer.track(moments, peer.TUNED[name]), track)
        )
        pairs = [f"{a:.2f} / {b:.2f}" for a, b in zip(theirs[:4], ours[:4], strict=True)]
        yield [
            name,
            f"{cutoff_m:g}",
            pairs[0],
            f"**{ours[0] / theirs[0]:.2f}**",
            *pairs[1:],
            f"{theirs[4]:.0f} / {ours[4]:.0f}",
        ]


def speed():
    loads = {
        "Walkers": peer.SCENES["Walkers"][0](None, SEEDS[0]),
        "Cars from a drone": peer.SCENES["Cars from a drone"][0](None, SEEDS[0]),
        "5 walkers": walkers(count=5, points_each=24),
        "50 walkers": walkers(count=50, points_each=16, false_alarms=60, furniture=25),
    }
    for name, scene in loads.items():
        moments = [next(scene) for _ in range(TIMED_FRAMES)]
        contenders = {method: lambda m=moments, method=method: run(m, method) for method in ("update", "step")}
        if name in peer.TUNED:
            contenders["peer"] = lambda m=moments, name=name: peer.track(m, peer.TUNED[name])
        times = {key: seconds / TIMED_FRAMES for key, seconds in race(contenders, rounds=5).items()}
        cells = [
            duration(times[key]) + (f" ({times['peer'] / times[key]:.0f}x)" if "peer" in times else "")
            for key in ("update", "step")
        ]
        points = np.mean([len(moment.frame.points) for moment in moments])
        yield [name, f"{points:.0f}", duration(times["peer"]) if "peer" in times else "", *cells]


def agreement():
    for name, (folder, pattern, rate_hz) in CAPTURES.items():
        paths = sorted((RECORDINGS / "radar" / folder).glob(pattern))
        frames = [frame for path in paths for _, frame in read_capture(path, SensorSettings(rate_hz=rate_hz))]
        found = firmware_agreement(frames, track([(i / rate_hz, frame, None, None) for i, frame in enumerate(frames)]))
        longest = max(found.followers.values(), key=lambda counter: counter.total())
        yield [name, len(frames), f"{found.firmware_matched:.1%}", f"{found.ours_matched:.1%}", len(longest)]


def report():
    header = ["Scene", "Cutoff, m", "GOSPA, m", "Ratio", "Error, m", "Missed", "False", "Id changes"]
    return f"""# Multi-target tracking

## Simulated scenes

`Tracker()` with default settings, on the scenes of `noctule.edge.sim.points`: {len(SEEDS)} runs of {SECONDS} s
each, with seeds that neither tracker was tuned on. The peer is Stone Soup's global nearest-neighbour tracker on
clustered points. It gets the same poses, clusters by Doppler as well as position, may drop still points, and has its
ten settings tuned for each scene by `python -m benchmarks.tracking_peer`.

Cells are Stone Soup / Noctule. GOSPA (p = 2, alpha = 2) is the mean over frames in the level plane; a hidden target
stays in the truth. Error is the RMS of matched tracks, missed and false are counts a frame, and id changes are a
run's. Target: a ratio of 0.7 or less.

{table(header, accuracy())}

The ratio nears 1 where errors that no tracker can remove make up most of GOSPA: the turns that walkers take while
hidden, and the drift of the drone's reported pose.

## Speed

CPU time a frame from Python, with the factor over Stone Soup. `update` returns arrays and `step` a list of tracks.
Targets: 100x for the six walkers, and 1 ms for 50 targets and 1,000 points.

{table(["Scene", "Points", "Stone Soup", "`update`", "`step`"], speed())}

## Real recordings

Default settings, no profile, and the points alone, against the tracks of TI's firmware, after the first 20 frames.
A match is one to one, within 0.5 m in x and y. The firmware's track-frames count if they have ten points or more.
The firmware is a reference and not the truth: it ignores what lies outside its boundary box, and reports ghosts too.
These recordings were looked at during development. Target for the first row: 95% under one id.

{table(["Recording", "Frames", "Firmware's matched", "Ours matched", "Our ids on its main track"], agreement())}
"""
