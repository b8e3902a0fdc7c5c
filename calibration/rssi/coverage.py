"""Where each anchor hears a tag, and where tags go."""

import numpy as np
from numpy.typing import NDArray

from noctule.calibration.rssi.scans import find_scans
from noctule.calibration.rssi.survey import Survey, find_spots, group_means
from noctule.edge.rssi.radio_map import STEPS_PER_OCTAVE
from noctule.firmware_bridge.frames import Floats

LEAST_CHANCE = 0.02  # of being heard, anywhere
FULL_SCANS = 4  # a spot with more counts no more, for what it hears does not change
BANDWIDTHS = 2.0 ** np.arange(-2, 4, 0.5)  # in spacings of the spots
WIDENING = 2.0  # of the likeliest bandwidth: neighbouring spots were surveyed together, and agree too well
WALK_PARTS, REACH_QUANTILE = 4, 0.6
OFF_GROUND_OCTAVES = 6.0  # how much less likely a tag is far from where the survey went


def coverage(
    survey: Survey, names: list[str], centres_m: Floats, cell_m: float
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A radio map's `rarity` for these anchors, as (anchors, cells), and its `ground`."""
    spot = find_spots(survey)
    spots_m = np.column_stack([group_means(spot, axis) for axis in survey.position_m.T[:2]])
    counts = np.zeros((len(spots_m), len(survey.names)), np.float32)
    np.add.at(counts, (spot, survey.anchor), 1)
    scans = counts.max(axis=1)
    shares, weights = (
        counts[:, [survey.names.index(name) for name in names]] / scans[:, None],
        scans.clip(0, FULL_SCANS),
    )
    apart_m = distances_m(spots_m, spots_m)
    np.fill_diagonal(apart_m, np.inf)
    spacing_m = float(np.median(apart_m.min(axis=1)))

    def smoothed(from_spots_m: NDArray[np.float32], bandwidth_m: float) -> NDArray[np.float32]:
        excess = (from_spots_m - from_spots_m.min(axis=1, keepdims=True)) / np.float32(bandwidth_m)
        pulls = weights * np.exp(-excess.clip(0, 40))
        return np.asarray(np.clip(pulls @ shares / pulls.sum(axis=1, keepdims=True), LEAST_CHANCE, 1))

    def left_out_likelihood(bandwidth_m: float) -> float:
        found = smoothed(apart_m, bandwidth_m)
        return float(weights @ (shares * np.log(found / found.sum(axis=1, keepdims=True))).sum(axis=1))

    bandwidth_m = WIDENING * max(spacing_m * BANDWIDTHS, key=left_out_likelihood)
    rarity = -np.log2(smoothed(distances_m(centres_m, spots_m), bandwidth_m)).T

    reach_m = max(spacing_m, cell_m, _reach_of_walk_m(survey, cell_m))
    beyond = nearest(centres_m, _trodden(survey.position_m, cell_m))[1] / reach_m - 1
    return _in_steps(rarity), _in_steps(np.minimum(beyond.clip(0) ** 2 / (2 * np.log(2)), OFF_GROUND_OCTAVES))


def _reach_of_walk_m(survey: Survey, cell_m: float) -> float:
    """How far one part of a walk strays from the others: little along corridors, and far across an open hall."""
    scans = find_scans(survey)
    if not scans.walked or len(scans.t) < WALK_PARTS:
        return 0.0
    part = np.arange(len(scans.t)) * WALK_PARTS // len(scans.t)
    parts_m = [
        (scans.places_m[part == each], _trodden(scans.places_m[part != each], cell_m)) for each in range(WALK_PARTS)
    ]
    return float(np.quantile(np.concatenate([nearest(*pair)[1] for pair in parts_m]), REACH_QUANTILE))


def _trodden(places_m: Floats, cell_m: float) -> Floats:
    distinct = np.unique(np.round(places_m[:, :2] @ (1, 1j) / cell_m * 2)) * cell_m / 2
    return np.column_stack([distinct.real, distinct.imag])


def distances_m(these_m: Floats, those_m: Floats) -> NDArray[np.float32]:
    """(N, M) between (N, 2) and (M, 2) places."""
    these, those = (((each - those_m[0]) @ (1, 1j)).astype(np.complex64) for each in (these_m, those_m))
    found: NDArray[np.float32] = np.abs(these[:, None] - those)
    return found


def nearest(these_m: Floats, those_m: Floats) -> tuple[NDArray[np.intp], Floats]:
    """For each of these places, which of those is nearest, and how far."""
    parts = np.array_split(these_m, len(these_m) // 256 + 1)
    index = np.concatenate([distances_m(part, those_m).argmin(axis=1) for part in parts])
    return index, np.linalg.norm(these_m - those_m[index], axis=1)


def _in_steps(octaves: Floats | NDArray[np.float32]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.round(STEPS_PER_OCTAVE * octaves), np.uint8)
