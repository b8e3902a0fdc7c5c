"""Cross-validation: the node's own tracker follows parts of the survey that its site was fitted without."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.calibration.rssi.fit import SiteFit, TooFewPlacesError, fit_site
from noctule.calibration.rssi.made_up import made_up_walks
from noctule.calibration.rssi.scans import Scans, find_scans
from noctule.calibration.rssi.survey import Indices, Survey
from noctule.edge.inference.model import Model
from noctule.edge.rssi.settings import Method, RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.firmware_bridge.frames import Floats

# A point that is left out leaves a gap that the whole survey does not have. A small survey misses it most, and is quick
# to fit, so it gets more folds.
LEAST_FOLDS, MOST_FOLDS, FITTED_SPOTS = 4, 12, 1000
ENOUGH_PACKETS = 15_000  # played, after which further folds tell little
CELL_SHARE = 0.5  # of the site's own number of cells
EPISODE_SCANS, STANDING_SCANS = 60, 10  # the most that one tag plays of a walk, and at a point
LEAST_EPISODES, EPISODES = 8, 320  # fewer show nothing; folds are played again until they give the latter
PACKETS = 32_000  # or so many packets
# A survey is made on one day with one radio held one way. Each episode's levels are shifted, anchor by anchor, by this
# share of the shadows' deviation. Packets that scatter have seen several fades, so for them it is less.
SHIFT = 0.85
LEAST_GAIN = 0.02  # of the network: less may be chance, and is not worth an inference runtime
COVERAGE = 0.95
WIDEST_SCALE = 6.0
REGION_MARGIN = 1.2  # later days bring rare, large errors that no part of a survey shows

Trainer = Callable[[SiteFit, Survey], Model]


class Errors(NamedTuple):
    """Of each report of the episodes."""

    episode: Indices
    error_m: Floats
    distance2: Floats  # of the truth, by the report's covariance


@dataclass(frozen=True, slots=True)
class Validation:
    places_m: Floats  # (episodes, 2)
    filter: Errors
    trial: tuple[Errors, Errors] | None = None  # a quarter of the survey without the network, and with it
    moving_error_m: float = math.nan  # on made-up walks, where the survey stood still

    @property
    def network_ratio(self) -> float:
        """The error with the network, as a share of that without. NaN if there was no trial."""
        if self.trial is None or len(np.unique(self.trial[0].episode)) < LEAST_EPISODES:
            return math.nan
        return float(self.trial[1].error_m.mean() / self.trial[0].error_m.mean())

    @property
    def best(self) -> Method:
        return "conv-bilstm" if self.network_ratio < 1 - LEAST_GAIN else "particles"

    @property
    def expected_error_m(self) -> float:
        """The filter's. The network learns the survey's own day, so its gain there does not hold on later ones."""
        return float(self.filter.error_m.mean())

    @property
    def region_scale(self) -> float:
        """The widening with which the 95% region held the truth, and a margin. A survey is too small to narrow it."""
        if len(self.places_m) < LEAST_EPISODES:
            return 1.0
        scale = math.sqrt(np.quantile(self.filter.distance2, COVERAGE) / CHI_SQUARED_95[2])
        return round(min(max(REGION_MARGIN * scale, 1.0), WIDEST_SCALE), 2)

    def apply(self, settings: RssiSettings) -> RssiSettings:
        return replace(settings, method=self.best, region_scale=self.region_scale)


def validate(
    survey: Survey, positions_m: dict[str, Floats], whole: SiteFit, trainer: Trainer | None = None
) -> Validation:
    """`trainer` gives a network for a site and its survey. It is slow, so only a quarter of the survey tries one."""
    survey = survey.where(np.isin(survey.anchor, [i for i, name in enumerate(survey.names) if name in positions_m]))
    scans, rng = find_scans(survey), np.random.default_rng(0)
    parts, shift_db = scans.parts(), _shift_db(whole)
    folds = LEAST_FOLDS if scans.walked else min(max(FITTED_SPOTS // (parts.max() + 1), LEAST_FOLDS), MOST_FOLDS)

    def split(fold: int, folds: int) -> tuple[Survey, SiteFit, list[Indices]] | None:
        held_out = parts % folds == fold
        if not held_out.any():
            return None
        known = survey.where(~held_out[scans.of_packet])
        try:
            fit = fit_site(known, positions_m, whole, round(CELL_SHARE * whole.map.cells[0, :, :, 0].size))
        except TooFewPlacesError:
            return None
        return known, fit, _episodes(scans, parts, held_out, folds, rng)

    places_m: list[Floats] = []
    found, packets = [Errors(np.empty(0, np.intp), np.empty(0), np.empty(0))], 0
    for fold in range(folds):
        if packets < ENOUGH_PACKETS and (fitted := split(fold, folds)):
            _, fit, episodes = fitted
            shifts_db = rng.normal(0, shift_db, (len(episodes), len(scans.names)))
            found.append(_play(RssiTracker(fit.settings, radio_map=fit.map), scans, episodes, shifts_db, len(places_m)))
            places_m += [scans.places_m[episode].mean(axis=0) for episode in episodes]
            packets += np.isfinite(scans.dbm[np.concatenate(episodes)]).sum()
    errors = Errors(*map(np.concatenate, zip(*found, strict=True)))
    moving_m = math.nan if scans.walked else _moving_error_m(whole, scans, rng)
    trial = _trial(trainer, scans, *quarter) if trainer and (quarter := split(0, LEAST_FOLDS)) else None
    return Validation(np.reshape(places_m, (-1, 2)), errors, trial, moving_m)


def _shift_db(site: SiteFit) -> float:
    shadow2, scatter2 = site.settings.shadow_db**2, np.mean([anchor.scatter_db**2 for anchor in site.anchors])
    return SHIFT * shadow2 / math.sqrt(shadow2 + scatter2)


def _trial(
    trainer: Trainer, scans: Scans, known: Survey, fit: SiteFit, episodes: list[Indices]
) -> tuple[Errors, Errors]:
    """Without shifts: the network is trained on the like, so they would flatter it."""
    alone = RssiTracker(fit.settings, radio_map=fit.map)
    joined = RssiTracker(replace(fit.settings, method="conv-bilstm"), radio_map=fit.map, model=trainer(fit, known))
    shifts_db = np.zeros((len(episodes), len(scans.names)))
    return _play(alone, scans, episodes, shifts_db, 0), _play(joined, scans, episodes, shifts_db, 0)


def _moving_error_m(site: SiteFit, stood: Scans, rng: np.random.Generator) -> float:
    """A tag that moves averages away the multipath of each point, which one at rest cannot."""
    walks, episodes = made_up_walks(site, stood, rng)
    shifts_db = np.zeros((len(episodes), len(walks.names)))
    return float(_play(RssiTracker(site.settings, radio_map=site.map), walks, episodes, shifts_db, 0).error_m.mean())


def _episodes(
    scans: Scans, parts: Indices, held_out: NDArray[np.bool_], folds: int, rng: np.random.Generator
) -> list[Indices]:
    """The scans that each tag plays."""
    rows = np.flatnonzero(held_out)
    ends = (np.diff(parts[rows]) != 0) | (np.diff(scans.t[rows]) > RssiSettings().expire_s)
    runs = np.split(rows, np.flatnonzero(ends) + 1)
    if scans.walked:
        distinct = [run[first : first + EPISODE_SCANS] for run in runs for first in range(0, len(run), EPISODE_SCANS)]
    else:
        distinct = [run[:STANDING_SCANS] for run in runs]
    episodes, packets = distinct[:0], 0
    while len(episodes) < EPISODES / folds and packets < PACKETS / folds:
        for index in rng.permutation(len(distinct)):
            episodes.append(distinct[index])
            packets += np.isfinite(scans.dbm[distinct[index]]).sum()
            if packets >= 2 * PACKETS / folds:
                break
    return episodes


def _play(tracker: RssiTracker, scans: Scans, episodes: list[Indices], shifts_db: Floats, first: int) -> Errors:
    """Episodes follow one another as new tags, numbered from `first`."""
    start_s, numbers, states, covariances = 0.0, [], [], []
    for number, (episode, shift_db) in enumerate(zip(episodes, shifts_db, strict=True), first):
        for t, levels in zip(
            scans.t[episode] - scans.t[episode[0]] + start_s, scans.dbm[episode] + shift_db, strict=True
        ):
            heard = np.flatnonzero(np.isfinite(levels))
            for anchor, dbm in zip(heard.tolist(), levels[heard].tolist(), strict=True):
                tracker.add(float(t), scans.names[anchor], str(number), dbm)
            table = tracker.tracks(float(t))
            numbers.append(number)
            states.append(table.states[-1, :2])
            covariances.append(table.covariances[-1, :2, :2])
        start_s = t + 1e3 * tracker.settings.expire_s
    offsets_m = np.array(states) - scans.places_m[np.concatenate(episodes)]
    distances2 = np.einsum("ni,nij,nj->n", offsets_m, np.linalg.inv(covariances), offsets_m)
    return Errors(np.array(numbers), np.hypot(*offsets_m.T), distances2)
