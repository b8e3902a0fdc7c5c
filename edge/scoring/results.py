"""What a score holds. docs/scoring.md defines each figure. One that cannot be had is NaN, and null in JSON."""

from math import nan

import msgspec


class Errors(msgspec.Struct):
    samples: int = 0
    mean_m: float = nan
    rms_m: float = nan
    median_m: float = nan
    p95_m: float = nan
    max_m: float = nan
    in_95_region: float = nan


class ForecastErrors(Errors, kw_only=True):
    """Of one step ahead, beside the mean errors of two plain forecasts from the same tracks."""

    ahead_s: float
    holding_still_m: float
    straight_line_m: float


class Score(msgspec.Struct, kw_only=True):
    match_m: float
    frames: int
    unscored_frames: int
    seconds: float
    targets: int
    targets_tracked: int
    tracks: int
    gospa_m: float
    missed_per_frame: float
    false_per_frame: float
    missed_plus_false_per_frame: float
    missed_share: float
    right_count_share: float
    false_tracks: int
    false_tracks_per_minute: float
    id_changes: int
    ids_per_target: float
    position: Errors
    forecast: list[ForecastErrors]
