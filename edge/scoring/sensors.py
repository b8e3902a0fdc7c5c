"""The rules that suit each kind of sensor."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from noctule.edge.core.predictions import Prediction
from noctule.edge.measurements import Plot, Position, TaggedPositions
from noctule.edge.scoring.scorer import Rules
from noctule.edge.scoring.truth import Truth
from noctule.firmware_bridge.frames import BeatFrame, Fix, PointFrame, RssiReading

Kind = Literal["radar", "flying radar", "gnss", "rssi", "positions", "plots"]

KINDS: dict[type, Kind] = {
    PointFrame: "radar",
    BeatFrame: "radar",
    Fix: "gnss",
    RssiReading: "rssi",
    Position: "positions",
    TaggedPositions: "positions",
    Plot: "plots",
}
# The least matching distance, and its share of the truth's extent for sensors that serve rooms and counties alike.
# Neither depends on the tracks, so that two settings' scores compare.
_MATCH: dict[Kind, tuple[float, float]] = {
    "radar": (1.0, 0.0),
    "flying radar": (5.0, 0.0),
    "gnss": (20.0, 0.0),
    "rssi": (5.0, 0.2),
    "positions": (1.0, 0.1),
    "plots": (1.0, 0.1),
}
RADAR_START_S = 1.0  # in which a radar's tracks are confirmed
RADAR_SIGMA_M = 0.5  # which a fixed radar's tracks stay under


def is_radar(kind: Kind) -> bool:
    return kind in ("radar", "flying radar")


def rules_for(kind: Kind, truth: Truth) -> Rules:
    least_m, share = _MATCH[kind]
    places_m = truth.positions_m[~np.isnan(truth.positions_m[:, 0]), :2]
    extent_m = math.hypot(*np.ptp(places_m, axis=0)) if len(places_m) else 0.0
    match_m = max(least_m, float(f"{share * extent_m:.2g}"))
    return Rules(match_m, RADAR_START_S) if is_radar(kind) else Rules(match_m, absent="never", identified=True)


def kind_of_lines(first: Sequence[Prediction]) -> Kind:
    """A node's lines do not name its sensor, but their tracks show it."""
    has_radar = any(np.any(each.tracks.existence < 1) for each in first if each.tracks.existence is not None)
    if not has_radar and any(each.names for each in first):
        return "rssi"
    sigmas_m = [math.sqrt(abs(variance)) for each in first for variance in each.tracks.covariances[:, 1, 1]]
    placed = any(each.world for each in first)
    if (
        first and not has_radar and all(len(each.tracks.ids) == 1 for each in first)
    ):  # a radar's first lines have no track
        return "gnss" if placed else "positions"
    return "flying radar" if placed and sigmas_m and np.median(sigmas_m) > RADAR_SIGMA_M else "radar"
