"""Whether a survey's places can support a map, and where the anchors are that no table places."""

import logging

import numpy as np

from noctule.calibration.rssi.survey import Survey, find_spots
from noctule.edge.rssi.anchor_table import IN_DEGREES, LEAST_SPAN_M
from noctule.edge.rssi.site import MAX_ANCHORS
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

log = logging.getLogger(__name__)

LEAST_PLACES = 8
LEAST_WIDTH = 0.02  # of its length: a narrower survey is a line
OFF_LINE = 0.15  # of that length: anchors that spread so far from the line show that the site is no corridor
LEAST_SPOTS = 3  # at which an anchor must be heard, to get a law of its own
CENTROID_DB = 5.0  # a packet that much stronger weighs ten times as much
COLLECT = "stand at points a tenth of the site apart for ten packets each, or walk to and fro over all of it"


def require_ground(survey: Survey, positions_m: dict[str, Floats]) -> None:
    places_m = np.unique(survey.position_m[:, :2], axis=0)
    if len(places_m) < LEAST_PLACES:
        raise NoctuleError(f"a map needs {LEAST_PLACES} or more places, and the survey has {len(places_m)}; {COLLECT}")
    if np.ptp(places_m, axis=0).max() < LEAST_SPAN_M:
        raise NoctuleError(f"the survey lies within {LEAST_SPAN_M:g} m; {IN_DEGREES}")
    middle_m = places_m.mean(axis=0)
    axes = np.linalg.eigh(np.cov(places_m.T))[1]
    width_m, length_m = np.ptp((places_m - middle_m) @ axes, axis=0)
    if width_m < LEAST_WIDTH * length_m:
        listed_m = np.reshape([position_m[:2] for position_m in positions_m.values()], (-1, 2))
        if np.abs((listed_m - middle_m) @ axes[:, 0]).max(initial=0) > OFF_LINE * length_m:
            raise NoctuleError(f"the survey lies along one line, which says nothing of the ground beside it; {COLLECT}")
        log.warning("the survey lies along one line, so tags will be placed on it; if they can leave it, %s", COLLECT)


def estimate_positions(survey: Survey) -> dict[str, Floats]:
    """The middle of each anchor's strongest packets. The radio map makes up for the error of that."""
    pairs = np.unique(survey.anchor + 1j * find_spots(survey))
    spots = np.bincount(pairs.real.astype(np.intp), minlength=len(survey.names))
    kept = [index for index in np.argsort(-spots, kind="stable")[:MAX_ANCHORS] if spots[index] >= LEAST_SPOTS]
    if len(kept) < len(survey.names):
        log.info("leaving out the %d anchors that were heard at the fewest places", len(survey.names) - len(kept))
    weights = 10 ** (survey.dbm / CENTROID_DB)
    total, east, north = (np.bincount(survey.anchor, weights * each) for each in (1, *survey.position_m.T[:2]))
    return {survey.names[i]: np.array([east[i] / total[i], north[i] / total[i], np.nan]).round(3) for i in sorted(kept)}
