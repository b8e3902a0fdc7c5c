"""A radar's frame period from motion: in one frame, a thing covers its stated speed times the period."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from noctule.firmware_bridge.frames import Floats, PointFrame

PERIODS_S = (0.004, 2.0)
STRETCH_FRAMES = 32
# A firmware's track that coasts.
EXACT = 1e-3  # of its step
LEAST_STEP_M = 1e-4
LEAST_EQUAL_STEPS = 3
# Groups of moving points.
MAX_POINTS = 200  # of one frame
MAX_GROUPS = 6
LEAST_SPEED_MPS = 0.1
BODY_M = 0.6  # within which points are of one body
BODY_S = 0.05  # of its travel, by which a fast body is taken to be larger
LEAST_SIGHTINGS = 8
LEAST_TRAVEL_M = 0.2
LEAST_CORRELATION = 0.9
LEAST_SLOPES, ENOUGH_SLOPES = 3, 24
GOOD_ENOUGH = 0.03
DOPPLER_BIAS = 0.05  # limbs and clutter removal move the points' mean Doppler off the body's

Counted = tuple[float, PointFrame]  # a frame after the number of periods since the first


class PeriodEstimate(NamedTuple):
    period_s: float
    sigma: float  # as a share of the period; 0 where it is exact


def motion_period(frames: Iterable[Counted]) -> PeriodEstimate | None:
    """Takes frames only until it is sure. None if too little moves."""
    frames, steps, slopes = iter(frames), Counter[float](), list[float]()
    while stretch := list(islice(frames, STRETCH_FRAMES)):
        steps.update(_coasting_periods_s(stretch))
        for period_s, count in steps.most_common(1):
            if count >= LEAST_EQUAL_STEPS:
                return PeriodEstimate(period_s, 0.0)
        slopes += _doppler_periods_s(stretch)
        if len(slopes) >= ENOUGH_SLOPES and _median(slopes).sigma < GOOD_ENOUGH:
            break
    if len(slopes) < LEAST_SLOPES:
        return None
    period_s, sigma = _median(slopes)
    return PeriodEstimate(period_s, float(np.hypot(sigma, DOPPLER_BIAS)))


def _median(periods_s: list[float]) -> PeriodEstimate:
    logs = np.log(periods_s)
    middle = np.median(logs)
    spread = max(1.48 * np.median(np.abs(logs - middle)), 0.1)  # a few may agree by chance
    return PeriodEstimate(float(np.exp(middle)), 1.25 * spread / len(logs) ** 0.5)


def _coasting_periods_s(stretch: Sequence[Counted]) -> Iterator[float]:
    """Without points, the firmware moves a track by exactly its mean velocity times the period."""
    for (count, earlier), (next_count, later) in pairwise(stretch):
        if earlier.tracks is None or later.tracks is None or next_count != count + 1:
            continue
        rows, next_rows = np.nonzero(earlier.tracks.ids[:MAX_POINTS, None] == later.tracks.ids[:MAX_POINTS])
        for before, after in zip(earlier.tracks.states[rows], later.tracks.states[next_rows], strict=True):
            step_m, velocity_mps = after[:3] - before[:3], (before[3:] + after[3:]) / 2
            if step_m @ step_m > LEAST_STEP_M**2 and step_m @ velocity_mps > 0:
                period_s = float(step_m @ step_m / (step_m @ velocity_mps))
                rest_m = step_m - period_s * velocity_mps
                if rest_m @ rest_m < EXACT**2 * (step_m @ step_m) and PERIODS_S[0] < period_s < PERIODS_S[1]:
                    yield float(f"{period_s:.3g}")


def _doppler_periods_s(stretch: Sequence[Counted]) -> Iterator[float]:
    """Follows a few groups of moving points by nearness alone, and compares their ranges with their Doppler."""
    clouds = [(count, moving) for count, frame in stretch if len(moving := _moving(frame.points))]
    middle = len(clouds) // 2
    for part in (clouds, clouds[:middle], clouds[middle:]):  # a slow body needs the whole, and a fast one is soon gone
        if len(part) >= LEAST_SIGHTINGS:
            counts = np.array([count for count, _ in part])
            for sightings in _follow([cloud for _, cloud in part]):
                found = ~np.isnan(sightings[:, 0])
                if period_s := _slope_s(counts[found], *sightings[found].T):
                    yield period_s


def _moving(points: Floats) -> Floats:
    """x, y, range and Doppler."""
    moving = points[np.abs(points[:, 3]) > LEAST_SPEED_MPS]
    moving = moving[:: len(moving) // MAX_POINTS + 1, :4]
    moving[:, 2] = np.sqrt((moving[:, :3] ** 2).sum(axis=1))
    return moving[np.isfinite(moving).all(axis=1)]


def _follow(clouds: list[Floats]) -> Floats:
    """(group, frame, 2): the mean range and Doppler, or NaN."""
    groups = _seeds(np.vstack(clouds[:2]))
    sightings = np.full((len(groups), len(clouds), 2), np.nan)
    for frame, cloud in enumerate(clouds):
        near = _distances_m(groups, cloud) < BODY_M + BODY_S * np.abs(groups[:, 3:])
        sizes = near.sum(axis=1)
        found = sizes > 0
        groups[found] = near[found] @ cloud / sizes[found, None]
        sightings[found, frame] = groups[found, 2:]
    return sightings[np.unique(groups[:, 2], return_index=True)[1]]  # groups that have met count once


def _seeds(cloud: Floats) -> Floats:
    """Points far apart, where most of their neighbours move one way."""
    near = _distances_m(cloud, cloud) < 2 * BODY_M
    weights, chosen = np.abs(near @ np.sign(cloud[:, 3])) + 1, list[int]()
    while len(chosen) < MAX_GROUPS and weights.any():
        chosen.append(best := int(weights.argmax()))
        weights[near[best]] = weights[best] = 0
    return cloud[chosen]


def _distances_m(first: Floats, second: Floats) -> Floats:
    return np.hypot(first[:, :1] - second[:, 0], first[:, 1:2] - second[:, 1])


def _slope_s(counts: Floats, ranges_m: Floats, speeds_mps: Floats) -> float | None:
    """Of the range against the summed Doppler, if the two go together."""
    if len(counts) < LEAST_SIGHTINGS or not np.ptp(ranges_m) > LEAST_TRAVEL_M:
        return None
    sums_mps = np.append(0, np.cumsum(np.diff(counts) * (speeds_mps[1:] + speeds_mps[:-1]) / 2))
    (variance, covariance), (_, range_variance) = np.cov(sums_mps, ranges_m)
    if not covariance > LEAST_CORRELATION * (variance * range_variance) ** 0.5:
        return None
    return period_s if PERIODS_S[0] < (period_s := float(covariance / variance)) < PERIODS_S[1] else None
