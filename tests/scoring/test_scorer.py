"""The figures, against motmetrics, exhaustive search and sums worked by hand."""

import itertools

import motmetrics
import numpy as np
import pytest

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.scoring import Rules, Scorer, Truth, score_positions
from noctule.edge.scoring.history import History
from noctule.edge.scoring.matching import distances_m, gospa_m, level, most_pairs


def prediction(t, places, names=None, velocity=(0, 0), ahead=(), variance=1.0):
    count = len(places)
    states = np.zeros((count, 6))
    states[:, :2], states[:, 3:5] = level(places), velocity
    covariances = np.tile(variance * np.eye(6), (count, 1, 1))
    table = TrackTable(np.array(list(places), int), states, covariances, states[:, :3], np.zeros(count))
    paths = states[:, None, :3] + np.reshape(ahead, (-1, 3))
    forecasts = Forecasts(np.ones(count), paths, np.tile(variance * np.eye(3), (*paths.shape[:2], 1, 1)))
    return Prediction(t, table, forecasts, names=names or {})


@pytest.mark.parametrize("seed", range(4))
def test_counts_and_errors_equal_those_of_motmetrics(seed):
    random, truths, tracks = np.random.default_rng(seed), [], []
    ids, fresh = list(range(5)), itertools.count(5)
    for frame in range(150):
        # Two walk side by side, so that both tracks are within reach of each.
        truth = {k: np.array([frame / 20, y]) for k, y in enumerate((0, 0.3, 4, 8, 12)) if (frame + 9 * k) % 70 < 60}
        ids = [next(fresh) if random.random() < 0.03 else each for each in ids]
        found = {ids[k]: place + random.uniform(-0.3, 0.3, 2) for k, place in truth.items() if random.random() < 0.9}
        truths.append(truth)
        tracks.append(found | {next(fresh): random.uniform(20, 30, 2) for _ in range(random.poisson(0.3))})
    events = motmetrics.MOTAccumulator(auto_id=True)
    for truth, found in zip(truths, tracks, strict=True):
        gaps_m = motmetrics.distances.norm2squared_matrix(level(truth), level(found), max_d2=1.0) ** 0.5
        events.update(list(truth), list(found), gaps_m)
    names = ["num_misses", "num_false_positives", "num_switches", "motp"]
    theirs = motmetrics.metrics.create().compute(events, metrics=names, return_dataframe=False)
    ours = score_positions(truths, tracks, 1.0)
    found = [150 * ours.missed_per_frame, 150 * ours.false_per_frame, ours.id_changes, ours.position.mean_m]
    assert found == pytest.approx([theirs[name] for name in names])
    assert min(found) > 0


def test_gospa_and_the_number_of_pairs_equal_an_exhaustive_search():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, columns = sorted(random.integers(0, 6, 2).tolist())
        gaps_m = distances_m(random.uniform(0, 3, (rows, 2)), random.uniform(0, 3, (columns, 2)))
        choices = [gaps_m[range(rows), list(each)] for each in itertools.permutations(range(columns), rows)]
        least = min((each.clip(max=1.2) ** 2).sum() for each in choices) + (columns - rows) * 1.2**2 / 2
        for gaps in (gaps_m, gaps_m.T):
            assert gospa_m(gaps, 1.2) == pytest.approx(least**0.5)
            assert len(most_pairs(gaps, 1.2)) == max((each < 1.2).sum() for each in choices)


def test_forecasts_stand_beside_holding_still_and_a_straight_line():
    scorer = Scorer(Truth.from_frames((t, {"a": (2 * t, 0)}) for t in range(301)), Rules(1.0))
    for t in range(301):
        ahead, variance = [(2, 0, 0), (4, 1, 0)], 1.0 if t % 4 else 0.01
        scorer.add(prediction(t, {1: (2 * t, 0.3)}, velocity=(1.6, 0), ahead=ahead, variance=variance))
    score = scorer.result()
    first, second = score.forecast
    assert [score.position.mean_m, score.position.p95_m, score.gospa_m] == pytest.approx([0.3] * 3)
    assert score.position.in_95_region == 225 / 301
    assert (first.samples, first.ahead_s, second.samples, second.ahead_s) == (300, 1, 299, 2)
    assert [first.mean_m, first.straight_line_m, first.holding_still_m] == pytest.approx([0.3, 0.5, np.hypot(2, 0.3)])
    assert (second.mean_m, second.in_95_region) == (pytest.approx(1.3), 224 / 299)


def test_percentiles():
    errors_m = np.random.default_rng(0).rayleigh(0.2, 500)
    position = score_positions([{1: (0, 0)}] * 500, [{1: (0, each)} for each in errors_m], 5.0).position
    assert [position.median_m, position.p95_m] == pytest.approx(np.percentile(errors_m, [50, 95]), rel=0.01)


def test_tags_pair_by_name_at_any_distance_and_other_tags_are_not_false():
    truth = Truth.from_frames([(0, {"AA:BB:CC:DD:EE:01": (0, 0), "b": (30, 0)})])
    scorer = Scorer(truth, Rules(5.0, absent="never"))
    scorer.add(prediction(0, {1: (30, 0), 2: (27, 0), 3: (0, 0)}, {1: "aabbccddee01", 2: "b", 3: "visitor"}))
    score = scorer.result()
    assert (score.position.mean_m, score.missed_per_frame, score.false_per_frame) == (16.5, 1, 1)


@pytest.mark.parametrize(("absent", "frames", "false"), [("always", 40, 20), ("ends", 30, 10), ("never", 20, 0)])
def test_times_without_truth(absent, frames, false):
    scorer = Scorer(Truth.from_frames((t, {1: (0, 0)}) for t in (*range(5, 15), *range(25, 35))), Rules(1.0, 0, absent))
    for t in range(40):
        scorer.add_positions(t, {1: (0, 0)})
    score = scorer.result()
    assert (score.frames, score.false_per_frame * frames, score.missed_per_frame) == (frames, pytest.approx(false), 0)


def test_a_long_history_is_thinned(monkeypatch):
    monkeypatch.setattr("noctule.edge.scoring.history.MAX_PLACES", 100)
    scorer, history = Scorer(Truth.from_frames((t, {1: (0, 0)}) for t in (0, 1e4)), Rules(1.0)), History()
    for each in (prediction(t, {1: (0, 0.5), 2: (9, 9)}) for t in range(1300)):
        history.add(each, scorer.add(each))
    times_s, counts, errors_m = history.over_time()
    assert (times_s[0], times_s[-1], counts.mean(axis=0).tolist(), errors_m.mean()) == (1.5, 1297.5, [1, 2, 1], 0.5)
    assert 25 <= len(history.paths(matched=True)) <= 50
