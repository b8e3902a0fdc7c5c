"""What the report draws of a run of any length, in fixed memory."""

import numpy as np

from noctule.edge.core.predictions import Prediction
from noctule.edge.scoring.scorer import ScoredFrame
from noctule.firmware_bridge.frames import Floats

MAX_BINS = 600
MAX_PLACES = 20_000
FRAMES, TIME, SCORED, TARGETS, TRACKS, MATCHED, PAIRS, ERROR = range(8)


class History:
    """Whenever a store is full, it halves its resolution."""

    def __init__(self) -> None:
        self._bins = np.zeros((MAX_BINS, 8))
        self._frames, self._frames_a_bin, self._stride = 0, 1, 1
        self._places: list[tuple[int, int, float, float, bool]] = []

    def add(self, prediction: Prediction, scored: ScoredFrame | None) -> None:
        if self._frames == MAX_BINS * self._frames_a_bin:
            joined = self._bins[::2] + self._bins[1::2]
            self._bins, self._frames_a_bin = np.vstack([joined, np.zeros_like(joined)]), 2 * self._frames_a_bin
        sums = self._bins[self._frames // self._frames_a_bin]
        sums[:SCORED] += 1, prediction.t
        if scored:
            errors_m = scored.errors_m
            sums[SCORED:] += 1, scored.targets, scored.tracks, scored.matched, len(errors_m), sum(errors_m.values())
            if self._frames % self._stride == 0:
                tracks = zip(prediction.tracks.ids.tolist(), prediction.tracks.states[:, :2].tolist(), strict=True)
                self._places += [
                    (self._frames, each, x, y, scored.matches[each])
                    for each, (x, y) in tracks
                    if each in scored.matches
                ]
            if len(self._places) > MAX_PLACES:
                self._stride *= 2
                self._places = [place for place in self._places if place[0] % self._stride == 0]
        self._frames += 1

    def over_time(self) -> tuple[Floats, Floats, Floats]:
        """Times; the mean counts (N, 3) of targets, tracks and matches; the mean error. NaN where nothing is scored."""
        bins = self._bins[self._bins[:, FRAMES] > 0]
        with np.errstate(invalid="ignore"):
            counts = bins[:, TARGETS:PAIRS] / bins[:, SCORED, None]
            return bins[:, TIME] / bins[:, FRAMES], counts, bins[:, ERROR] / bins[:, PAIRS]

    def paths(self, matched: bool) -> Floats:
        """(N, 2) of the tracks while they matched a target, or while they did not. A row of NaN lifts the pen."""
        places = np.reshape([place for place in self._places if place[-1] == matched], (-1, 5))
        places = places[np.lexsort((places[:, 0], places[:, 1]))]
        breaks = (np.diff(places[:, 0]) != self._stride) | (np.diff(places[:, 1]) != 0)
        return np.insert(places[:, 2:4], np.flatnonzero(breaks) + 1, np.nan, axis=0)
