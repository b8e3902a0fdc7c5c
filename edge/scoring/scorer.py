"""Scores predictions against truth, a frame at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.rssi.names import radio_key
from noctule.edge.scoring.accuracy import Accuracy
from noctule.edge.scoring.matching import Pairs, distances_m, gospa_m, level, most_pairs
from noctule.edge.scoring.results import Score
from noctule.edge.scoring.truth import Indices, Truth
from noctule.firmware_bridge.frames import Floats


@dataclass(frozen=True)
class Rules:
    match_m: float  # within which a track counts as a target's, and GOSPA's cutoff
    skip_s: float = 0.0  # at the start of each run
    # Whether a target without rows is away, or its place unknown. "ends": away before its first row and after its last.
    absent: Literal["always", "ends", "never"] = "ends"
    identified: bool = False  # a lone track is the lone target's at any distance, as a GPS receiver's is
    doubtful_m: Floats = field(default_factory=lambda: np.empty((0, 2)))  # places whose tracks are passed over


class ScoredFrame(NamedTuple):
    targets: int
    tracks: int
    matched: int
    errors_m: dict[int, float]  # by the id of each paired track
    matches: dict[int, bool]  # by the id of each track that counts


class Scorer:
    """Memory grows with the number of ids, and not with the frames."""

    def __init__(self, truth: Truth, rules: Rules) -> None:
        self.truth, self.rules = truth, rules
        self._numbers = {radio_key(name): number for number, name in enumerate(truth.names)}
        self.tags: set[str] = set()  # that tracks have borne
        self._accuracy = Accuracy()
        self._sums: Counter[str] = Counter()
        self._gospa_m = self._seconds = 0.0
        self._run, self._start_t, self._latest_t = 0, math.nan, math.nan
        self._last_ids = np.full(truth.target_count, -1)  # by target
        self._seen = np.zeros(truth.target_count, bool)
        self._lives: Counter[tuple[int, int]] = Counter()  # frames, by run and track id
        self._hits: Counter[tuple[tuple[int, int], int]] = Counter()  # matched frames, by track and target

    def start_run(self) -> None:
        """What follows has ids of its own, and may have its own times."""
        self._run, self._start_t = self._run + 1, math.nan
        self._last_ids[:] = -1

    def add(self, prediction: Prediction) -> ScoredFrame | None:
        """None for a frame that is not scored."""
        t = prediction.t
        if math.isnan(self._start_t):
            self._start_t = self._latest_t = t
        interval_s, self._latest_t = max(t - self._latest_t, 0.0), t
        tags = {track_id: radio_key(name) for track_id, name in prediction.names.items()}
        self.tags.update(tags.values())
        tagged = bool(self.tags) and all(each in tags for each in prediction.tracks.ids.tolist())
        if t < self._start_t + self.rules.skip_s or (present := self._present(t, tagged)) is None:
            self._sums["unscored"] += 1
            return None
        self._seconds += interval_s
        targets, places_m = present
        rows, gaps_m, pairs = self._pair(targets, places_m, prediction.tracks, tags)
        if pairs:
            paired_targets, paired_rows = np.array(pairs).T
            self._accuracy.add(self.truth, targets[paired_targets], prediction, rows[paired_rows])
        return self._count(targets, prediction.tracks.ids[rows].tolist(), gaps_m, pairs)

    def add_positions(self, t: float, positions: Mapping[int, Any]) -> ScoredFrame | None:
        """For a tracker that gives only positions by id."""
        count = len(positions)
        states, covariances = np.zeros((count, 6)), np.full((count, 6, 6), np.nan)
        states[:, :2] = level(positions)
        table = TrackTable(np.array(list(positions), np.int64), states, covariances, states[:, :3], np.zeros(count))
        paths = Forecasts(np.zeros(count), np.empty((count, 0, 3)), np.empty((count, 0, 3, 3)))
        return self.add(Prediction(t, table, paths))

    def result(self) -> Score:
        sums, frames = self._sums, self._sums["frames"]
        hits: Counter[tuple[int, int]] = Counter()
        for (track, _), count in self._hits.items():
            hits[track] += count
        false = {track for track, life in self._lives.items() if 2 * hits[track] < life}
        followed = [target for track, target in self._hits if track not in false]
        position, forecast = self._accuracy.summary()
        return Score(
            match_m=self.rules.match_m,
            frames=frames,
            unscored_frames=sums["unscored"],
            seconds=self._seconds,
            targets=int(self._seen.sum()),
            targets_tracked=len({target for _, target in self._hits}),
            tracks=len(self._lives),
            gospa_m=_ratio(self._gospa_m, frames),
            missed_per_frame=_ratio(sums["missed"], frames),
            false_per_frame=_ratio(sums["false"], frames),
            missed_plus_false_per_frame=_ratio(sums["missed"] + sums["false"], frames),
            missed_share=_ratio(sums["missed"], sums["present"]),
            right_count_share=_ratio(sums["right"], frames),
            false_tracks=len(false),
            false_tracks_per_minute=_ratio(60 * len(false), self._seconds),
            id_changes=sums["id_changes"],
            ids_per_target=_ratio(len(followed), len(set(followed))),
            position=position,
            forecast=forecast,
        )

    def _present(self, t: float, tagged: bool) -> tuple[Indices, Floats] | None:
        """The targets and their places, or None if the truth cannot judge the frame."""
        targets = self.truth.spanning(t)
        if self.rules.absent == "always":
            targets = targets[self.truth.covers(targets, t)]
        places_m = self.truth.places(targets, t)
        known = ~np.isnan(places_m[:, 0])
        if not known.all():
            if not tagged:  # any track may be that of the target whose place is unknown
                return None
            targets, places_m = targets[known], places_m[known]
        return None if self.rules.absent == "never" and not len(targets) else (targets, places_m)

    def _pair(
        self, targets: Indices, places_m: Floats, table: TrackTable, tags: dict[int, str]
    ) -> tuple[Indices, Floats, Pairs]:
        """The rows of the table that count, their distances from the targets, and the pairs."""
        rules, rows = self.rules, np.arange(len(table.ids))
        if len(rules.doubtful_m):
            rows = rows[(distances_m(table.states, rules.doubtful_m) > rules.match_m).all(axis=1)]
        gaps_m, ids = distances_m(places_m, table.states[rows]), table.ids[rows]
        lone = (rules.identified or bool(tags)) and self.truth.target_count == 1 and len(self.tags) <= 1
        if lone and gaps_m.shape == (1, 1):
            return rows, gaps_m, [(0, 0)]
        kept = self._last_ids[targets, None] == ids
        if not tags:
            return rows, gaps_m, most_pairs(gaps_m, rules.match_m, kept)

        owners = np.array([self._numbers.get(tags[each], -1) if each in tags else -1 for each in ids.tolist()], int)
        own = targets[:, None] == owners
        heard = np.array([radio_key(self.truth.names[target]) in self.tags for target in targets.tolist()], bool)
        gaps_m = np.where(own | (~heard[:, None] & (owners < 0)), gaps_m, np.inf)
        pairs = most_pairs(np.where(own, 0.0, gaps_m), rules.match_m, kept)
        # A tag that the truth does not follow is there all the same, so its track is not false.
        paired = {column for _, column in pairs}
        counted = [column for column, each in enumerate(ids.tolist()) if column in paired or each not in tags]
        columns = {column: place for place, column in enumerate(counted)}
        return rows[counted], gaps_m[:, counted], [(row, columns[column]) for row, column in pairs]

    def _count(self, targets: Indices, ids: list[int], gaps_m: Floats, pairs: Pairs) -> ScoredFrame:
        sums, matched = self._sums, 0
        self._seen[targets] = True
        self._lives.update((self._run, each) for each in ids)
        for row, column in pairs:
            target, track_id = int(targets[row]), ids[column]
            sums["id_changes"] += int(self._last_ids[target]) not in (-1, track_id)
            self._last_ids[target] = track_id
            if gaps_m[row, column] < self.rules.match_m:
                matched += 1
                self._hits[(self._run, track_id), target] += 1
        sums["frames"] += 1
        sums["present"] += len(targets)
        sums["missed"] += len(targets) - matched
        sums["false"] += len(ids) - matched
        sums["right"] += len(ids) == len(targets)
        self._gospa_m += gospa_m(gaps_m, self.rules.match_m)
        errors_m = {ids[column]: float(gaps_m[row, column]) for row, column in pairs}
        matches = {each: errors_m.get(each, math.inf) < self.rules.match_m for each in ids}
        return ScoredFrame(len(targets), len(ids), matched, errors_m, matches)


def score_positions(
    truths: Iterable[Mapping[Any, Any]], tracks: Iterable[Mapping[int, Any]], match_m: float, period_s: float = 1.0
) -> Score:
    """Frame for frame, from the positions of the targets by name and of the tracks by id."""
    frames = [(index * period_s, places) for index, places in enumerate(truths)]
    scorer = Scorer(Truth.from_frames(frames, longest_gap=0.0), Rules(match_m, absent="always"))
    for (t, _), positions in zip(frames, tracks, strict=True):
        scorer.add_positions(t, positions)
    return scorer.result()


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
