"""Cross-validation: each method tracks parts of the survey that its site was fitted without."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from noctule.calibration.rssi.fit import SiteFit, TooFewPlacesError, fit_site
from noctule.calibration.rssi.survey import Indices, Survey, find_spots
from noctule.edge.rssi.settings import Method, RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.firmware_bridge.frames import Floats

FOLDS = 4
MAP_CELLS = 32
EPISODES = 48  # at most, over all folds
EPISODE_S, SENDS_PER_S = 4.0, 2.0  # a static point is played for so long, at this rate
STRETCHES, STRETCH_PACKETS = 16, 600  # a walk is cut into so many, and so much of each is played
WALK_POINTS = 0.5  # a survey is a walk if it has at least so many positions for each second
LEAST_EPISODES = 8
CLEAR_GAIN, STANDARD_ERRORS = 0.05, 2.0  # by which the network must win
COVERAGE, REGION = 0.95, 5.991  # the squared Mahalanobis distance within which that share should lie
WIDEST_SCALE = 4.0


@dataclass(frozen=True, slots=True)
class Validation:
    places_m: Floats  # (E, 2): where each episode was
    errors_m: dict[Method, Floats]  # (E,): the mean over each episode
    distances2: dict[Method, Floats]  # of the truth from each report, by its covariance

    @property
    def best(self) -> Method:
        """The particle filter, which needs no inference runtime, unless the network is clearly better."""
        gains_m = self.errors_m["particles"] - self.errors_m["conv-bilstm"]
        if len(gains_m) < LEAST_EPISODES:
            return "particles"
        chance_m = STANDARD_ERRORS * gains_m.std(ddof=1) / math.sqrt(len(gains_m))
        clear = gains_m.mean() > max(chance_m, CLEAR_GAIN * self.errors_m["particles"].mean())
        return "conv-bilstm" if clear else "particles"

    @property
    def region_scale(self) -> float:
        """The widening with which the best method's 95% region held the truth. A survey is too small to narrow it."""
        if len(self.places_m) < LEAST_EPISODES:
            return 1.0
        scale = math.sqrt(np.quantile(self.distances2[self.best], COVERAGE) / REGION)
        return round(min(max(scale, 1.0), WIDEST_SCALE), 2)

    def apply(self, settings: RssiSettings) -> RssiSettings:
        return msgspec.structs.replace(settings, method=self.best, region_scale=self.region_scale)


def validate(survey: Survey, positions_m: dict[str, Floats], whole: SiteFit, model: Path | None) -> Validation:
    rng = np.random.default_rng(0)
    survey = survey.where(np.isin(survey.anchor, [i for i, name in enumerate(survey.names) if name in positions_m]))
    walked = _is_walk(survey)
    parts = _stretches(survey.t) if walked else find_spots(survey)
    order = np.unique(parts) if walked else rng.permutation(parts.max() + 1)
    places = []
    misses: dict[Method, list[Floats]] = {method: [] for method in get_args(Method)}
    for fold in range(FOLDS):
        held_out = order[fold::FOLDS]
        try:
            fit = fit_site(survey.where(~np.isin(parts, held_out)), positions_m, whole.kernel, MAP_CELLS)
        except TooFewPlacesError:
            continue
        chosen = (survey.where(parts == part) for part in held_out[: EPISODES // FOLDS])
        episodes = [_as_walked(part) if walked else _as_stood(part, rng) for part in chosen]
        places += [episode.position_m[:, :2].mean(axis=0) for episode in episodes]
        for method, found in misses.items():
            settings = msgspec.structs.replace(fit.settings, method=method, model=model, area_m=whole.settings.area_m)
            found += _play(RssiTracker(settings, radio_map=fit.map), episodes)
    return Validation(
        np.reshape(places, (-1, 2)),
        {method: np.array([each[0].mean() for each in found]) for method, found in misses.items()},
        {method: np.concatenate([[], *(each[1] for each in found)]) for method, found in misses.items()},
    )


def _is_walk(survey: Survey) -> bool:
    if not np.isfinite(survey.t).all():
        return False
    seconds = len(np.unique(survey.t.round()))
    return seconds >= STRETCHES and len(np.unique(survey.position_m[:, :2] @ (1, 1j))) >= WALK_POINTS * seconds


def _stretches(t: Floats) -> Indices:
    return np.searchsorted(np.quantile(t, np.arange(1, STRETCHES) / STRETCHES), t)


def _as_walked(part: Survey) -> Survey:
    return part.where(np.argsort(part.t, kind="stable")[:STRETCH_PACKETS])


def _as_stood(part: Survey, rng: np.random.Generator) -> Survey:
    """A point's packets in a random order, one from each anchor at a time."""
    part = part.where(rng.permutation(len(part.dbm)))
    part = part.where(np.argsort(part.anchor, kind="stable"))
    t = (np.arange(len(part.anchor)) - np.searchsorted(part.anchor, part.anchor)) / SENDS_PER_S
    return _as_walked(Survey(part.names, part.anchor, part.dbm, part.position_m, t).where(t < EPISODE_S))


def _play(tracker: RssiTracker, episodes: list[Survey]) -> Iterator[Floats]:
    """Each episode's errors and squared Mahalanobis distances, as two rows. Episodes follow one another as new tags."""
    start_s, interval_s = 0.0, tracker.settings.interval_s
    for number, episode in enumerate(episodes):
        t = episode.t - episode.t[0] + start_s
        scored = np.diff(t // interval_s, append=math.inf) > 0
        tables = []
        for when, anchor, dbm, is_scored in zip(t.tolist(), episode.anchor, episode.dbm, scored, strict=True):
            tracker.add(when, episode.names[anchor], str(number), dbm)
            if is_scored:
                tables.append(tracker.tracks(when))
        offsets_m = np.array([table.states[-1, :2] for table in tables]) - episode.position_m[scored, :2]
        precisions = np.linalg.inv([table.covariances[-1, :2, :2] for table in tables])
        yield np.array([np.hypot(*offsets_m.T), np.einsum("ni,nij,nj->n", offsets_m, precisions, offsets_m)])
        start_s = t[-1] + 2 * tracker.settings.expire_s
