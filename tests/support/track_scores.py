"""Scores for multi-target tracks. A frame's tracks are a dict from id to position; only x and y count."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


def pair_up(first, second, within_m):
    """The best one-to-one pairs, as (id in first, id in second, distance)."""
    if not first or not second:
        return []
    a, b = (np.array([position[:2] for position in tracks.values()]) for tracks in (first, second))
    distances = np.linalg.norm(a[:, None] - b, axis=2)
    pairs = zip(*linear_sum_assignment(np.minimum(distances, within_m) ** 2), strict=True)
    return [(list(first)[i], list(second)[j], distances[i, j]) for i, j in pairs if distances[i, j] < within_m]


class Score(NamedTuple):
    gospa_m: float  # the mean over frames, with p = 2 and alpha = 2 (Rahmathullah et al., 2017)
    error_m: float  # RMS, of the pairs
    missed: float  # targets a frame
    false: float  # tracks a frame
    switches: int  # times that a target's track changed id


def score(truths, tracks, cutoff_m):
    gospas, errors, last_ids = [], [], {}
    missed = false = switches = 0
    for truth, found in zip(truths, tracks, strict=True):
        pairs = pair_up(truth, found, cutoff_m)
        single = len(truth) + len(found) - 2 * len(pairs)
        gospas.append(np.sqrt(sum(distance**2 for *_, distance in pairs) + single * cutoff_m**2 / 2))
        missed, false = missed + len(truth) - len(pairs), false + len(found) - len(pairs)
        for target, track, distance in pairs:
            errors.append(distance)
            switches += last_ids.get(target, track) != track
            last_ids[target] = track
    rms_m = np.sqrt(np.mean(np.square(errors))) if errors else np.nan
    return Score(np.mean(gospas), rms_m, missed / len(gospas), false / len(gospas), switches)


class Agreement(NamedTuple):
    firmware_matched: float  # the share of the firmware's track-frames with enough points
    ours_matched: float  # the share of our track-frames, against all of the firmware's
    followers: dict[int, Counter]  # by firmware id: our ids that matched it in those frames, and how often


def firmware_agreement(frames, tracks, skip=20, min_points=10, within_m=0.5):
    """Compares our tracks with those in the PointFrames of TI's people tracker, frame for frame."""
    solid_count = ours_count = ours_matched = 0
    followers = {}
    for index in range(skip, len(frames) - 1):
        theirs = frames[index].tracks
        theirs = {} if theirs is None else dict(zip(theirs.ids.tolist(), theirs.states, strict=True))
        owners = frames[index + 1].point_track_ids  # the firmware labels a frame's points in the next frame
        points = Counter([] if owners is None else owners.tolist())
        solid = {key: state for key, state in theirs.items() if points[key] >= min_points}
        for key, ours, _ in pair_up(solid, tracks[index], within_m):
            followers.setdefault(key, Counter())[ours] += 1
        solid_count, ours_count = solid_count + len(solid), ours_count + len(tracks[index])
        ours_matched += len(pair_up(theirs, tracks[index], within_m))
    matched = sum(counter.total() for counter in followers.values())
    return Agreement(matched / solid_count, ours_matched / max(ours_count, 1), followers)
