"""Where a fixed radar stands and looks, from a walker whom it sees together with another."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.edge.config import Settings
from noctule.edge.measurements import Input
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.pose.settings import MountSettings, PoseSettings
from noctule.edge.tracking.source import RadarSource
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import PointFrame, sensor_of

Complexes = NDArray[np.complex128]

SAME_TIME_S = 0.15
MIN_SPEED_MPS = 0.3  # what stands still may be furniture, and ghosts of the walker cannot be told from that
MAX_TRACKS = 6  # in a frame; a crowd is no walk
AGREEMENT_M = 0.5
TRIALS, MAX_PAIRS, REFINEMENTS = 1000, 20_000, 20
PARTS = 8  # of the walk, for the jackknife
MIN_AGREEING_S = 8.0
MIN_AGREEING_SHARE = 0.3  # of the frames in which both radars have a moving track
MAX_YAW_SIGMA_DEG, MAX_PLACE_SIGMA_M = 2.0, 0.2
ADVICE = "let one person walk loops for a minute, over all the ground that both radars see"


@dataclass(frozen=True, slots=True)
class Registration:
    mount: MountSettings
    yaw_sigma_deg: float
    place_sigma_m: float
    agreeing_s: float
    gap_m: float  # the median between the two radars' tracks of the walker


def register_radars(inputs: Iterable[tuple[float, Input]], settings: Settings) -> dict[int, Registration]:
    """Each further radar's yaw and horizontal offset. The first one's mount, and all tilts and heights, are as set."""
    tracks = _moving_tracks(inputs, settings)
    if len(tracks) < 2:
        raise NoctuleError(f"{len(tracks)} of the radars saw someone walk; {ADVICE}")
    waiting = sorted(tracks)
    placed, found, failure = [tracks[waiting.pop(0)]], {}, None
    while waiting:  # one that shares no ground with the first may share some with another
        for sensor, reference in ((sensor, reference) for sensor in waiting for reference in placed):
            try:
                turn, shift, fit = _register(reference, tracks[sensor], settings.of_sensor(sensor).mount)
            except NoctuleError as error:
                failure = NoctuleError(f"sensor {sensor}: {error}")
                continue
            found[sensor] = fit
            times_s, positions, velocities = tracks[sensor]
            placed.append((times_s, turn * positions + shift, turn * velocities))
            waiting.remove(sensor)
            break
        else:
            raise failure or NoctuleError(ADVICE)
    return found


_Tracks = tuple[NDArray[np.float64], Complexes, Complexes]  # a row's time, and its east + i north and their speeds


def _moving_tracks(inputs: Iterable[tuple[float, Input]], settings: Settings) -> dict[int, _Tracks]:
    """The first radar's are in the node's axes. The others' are about the radar itself, levelled."""
    sources: dict[int, RadarSource] = {}
    rows: dict[int, list[Any]] = defaultdict(list)
    for each in inputs:
        (t, frame), sensor = each, sensor_of(each)
        if not isinstance(frame, PointFrame):
            continue
        if sensor not in sources:
            own = settings.of_sensor(sensor)
            mount = replace(own.mount, yaw_deg=0.0, offset_m=(0.0, 0.0, 0.0))
            sources[sensor] = RadarSource(
                replace(own, tracker=replace(own.tracker, ignore=())), Extrinsics(PoseSettings(), mount)
            )
        table = sources[sensor].step(t, frame)
        moving = (table.coasting_s == 0) & (np.hypot(table.states[:, 3], table.states[:, 4]) > MIN_SPEED_MPS)
        if moving.sum() <= MAX_TRACKS:
            rows[sensor] += [
                (t, complex(x, y), complex(vx, vy)) for x, y, _, vx, vy, _ in table.states[moving].tolist()
            ]
    tracks = {sensor: tuple(map(np.array, zip(*each, strict=True))) for sensor, each in rows.items() if each}
    if tracks:
        mount = settings.of_sensor(first := min(tracks)).mount
        turn, (times_s, positions, velocities) = np.exp(-1j * math.radians(mount.yaw_deg)), tracks[first]
        tracks[first] = times_s, turn * positions + complex(*mount.offset_m[:2]), turn * velocities
    return tracks  # type: ignore[return-value]


def _register(reference: _Tracks, own: _Tracks, mount: MountSettings) -> tuple[complex, complex, Registration]:
    times_s, there, here = _simultaneous(reference, own)
    frame_s = float(np.median(np.diff(np.unique(times_s)))) if len(np.unique(times_s)) > 1 else 0.0
    if len(np.unique(times_s)) * frame_s < MIN_AGREEING_S:
        raise NoctuleError(f"it hardly ever saw someone walk while another radar did; {ADVICE}")
    turn, shift = _refine(there, here, *_consensus(there, here))
    gaps_m = np.abs(turn * here + shift - there)
    agreeing = len(np.unique(times_s[gaps_m < AGREEMENT_M]))
    if agreeing * frame_s < MIN_AGREEING_S or agreeing < MIN_AGREEING_SHARE * len(np.unique(times_s)):
        raise NoctuleError(
            f"its tracks fit no other radar's, in any place; check that they share a clock, and {ADVICE}"
        )
    # Errors last for many frames, and show only between stretches of the walk.
    part = np.arange(len(times_s)) * PARTS // len(times_s)
    turns, shifts = np.array([_refine(there[part != out], here[part != out], turn, shift) for out in range(PARTS)]).T
    yaw_sigma_deg = math.degrees(math.sqrt(PARTS - 1) * np.angle(turns / turn).std())
    place_sigma_m = math.sqrt(PARTS - 1) * float(shifts.std())
    if not (yaw_sigma_deg <= MAX_YAW_SIGMA_DEG and place_sigma_m <= MAX_PLACE_SIGMA_M):
        raise NoctuleError(f"the walk leaves it uncertain by {yaw_sigma_deg:.1f}° and {place_sigma_m:.2f} m; {ADVICE}")
    offset_m = round(shift.real, 3), round(shift.imag, 3), mount.offset_m[2]
    mount = replace(mount, yaw_deg=round(-math.degrees(np.angle(turn)), 2), offset_m=offset_m)
    gap_m = float(np.median(gaps_m[gaps_m < AGREEMENT_M]))
    return turn, shift, Registration(mount, yaw_sigma_deg, place_sigma_m, agreeing * frame_s, gap_m)


def _simultaneous(reference: _Tracks, own: _Tracks) -> tuple[NDArray[np.float64], Complexes, Complexes]:
    """Every own position, paired with every one of the reference's latest frame, carried to the same time."""
    (their_s, theirs, velocities), (own_s, owns, _) = reference, own
    stops = np.searchsorted(their_s, own_s, side="right")
    starts = np.searchsorted(their_s, their_s[np.maximum(stops - 1, 0)])
    pairs = [(row, other) for row, span in enumerate(zip(starts, stops, strict=True)) for other in range(*span)]
    rows, others = np.array(pairs[:: len(pairs) // MAX_PAIRS + 1], int).reshape(-1, 2).T
    lag_s = own_s[rows] - their_s[others]
    near = lag_s <= SAME_TIME_S
    return own_s[rows][near], (theirs[others] + lag_s * velocities[others])[near], owns[rows][near]


def _consensus(there: Complexes, here: Complexes) -> tuple[complex, complex]:
    """RANSAC: two pairs fix a rigid motion. Ghosts are mirror images, which no such motion fits for long."""
    first, second = np.random.default_rng(0).integers(len(here), size=(2, TRIALS))
    turns = np.exp(1j * (np.angle(there[second] - there[first]) - np.angle(here[second] - here[first])))
    shifts = (there[first] + there[second] - turns * (here[first] + here[second])) / 2
    counts = [
        np.count_nonzero(np.abs(turn * here + shift - there) < AGREEMENT_M)
        for turn, shift in zip(turns, shifts, strict=True)
    ]
    best = int(np.argmax(counts))
    return turns[best], shifts[best]


def _refine(there: Complexes, here: Complexes, turn: complex, shift: complex) -> tuple[complex, complex]:
    """Procrustes' solution, reweighted by Tukey's biweight."""
    for _ in range(REFINEMENTS):
        weights = np.square(np.maximum(1 - np.square(np.abs(turn * here + shift - there) / AGREEMENT_M), 0)) + 1e-12
        centre_there, centre_here = np.average(there, weights=weights), np.average(here, weights=weights)
        turn = np.exp(1j * np.angle(np.sum(weights * (there - centre_there) * np.conj(here - centre_here))))
        shift = centre_there - turn * centre_here
    return complex(turn), complex(shift)
