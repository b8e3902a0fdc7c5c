"""Tags that are heard once in ten minutes, as LoRaWAN's are, beside passers-by and tags that are heard often."""

import tracemalloc

import numpy as np
import pytest
from msgspec.structs import replace
from support.rssi_recordings import miss

from noctule.edge.config import Settings
from noctule.edge.pipeline import Pipeline
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall

CAMPUS = Hall(3, anchors=8, size_m=(900, 600))
SITE = CAMPUS.settings()
PLACE_M = np.array([300.0, 200.0, 1.2])


def uplinks(times, tag="cow"):
    rng = np.random.default_rng(0)
    return [(t + 0.001 * n, each) for t in times for n, each in enumerate(CAMPUS.hear(tag, PLACE_M, rng))]


def ids_of(tag, lines):
    return {track_id for line in lines for track_id, name in line.names.items() if name == tag}


@pytest.mark.parametrize(
    "times",
    [
        600.0 * np.arange(20),
        600.0 * np.array([0, 3, 4, 6, 7, 8]),  # some are lost
        np.array([0, 600, 1200, 1203, 1206, 1800.0]),  # retries
    ],
)
def test_a_rare_tag_has_one_id_and_one_line_for_each_uplink(times):
    lines = list(Pipeline(Settings(rssi=SITE)).run(uplinks(times)))
    assert ids_of("cow", lines) == {1}
    assert sum(line.t >= 600 and len(line.names) for line in lines) == sum(times >= 600)
    assert sum(line.t < 600 for line in lines) < 80


@pytest.mark.parametrize(
    ("times", "busy"),
    [([0, 6, 600, 1200], False), ([0, 3600, 7200], False), ([20, 620, 1220], True)],
    ids=["after a join", "hourly", "beside a tag that is heard often"],
)
def test_a_rare_tag_whose_track_has_ended_gets_its_id_back(times, busy):
    tracker, ids = RssiTracker(SITE), []
    for t in range(10 * busy):
        tracker.add(t, "A1", "forklift", -70)
    for t in times:
        tracker.tracks(t - 1)
        tracker.add(t, "A1", "cow", -70)
        ids += [track_id for track_id in tracker.tracks(t).ids if tracker.names[track_id] == "cow"]
    assert ids == [1 + busy] * len(times)


def test_a_passer_by_ends_on_time_where_tags_are_heard_often():
    tracker = RssiTracker(SITE)
    tracker.add(0, "A1", "phone", -90)
    for t in range(32):
        tracker.add(t, "A1", "forklift", -70)
    assert tracker.tracks(31).ids.tolist() == [2]


def test_a_name_that_was_damaged_twice_is_no_rare_tag():
    tracker = RssiTracker(SITE)
    for t in range(700):
        tracker.add(t, "A1", "forkift" if t in (20, 620) else "forklift", -70)
        for anchor in ("A1", "A2") if t in (20, 620) else ():
            tracker.add(t, anchor, "cow", -70)
    assert [tracker.names[track_id] for track_id in tracker.tracks(t).ids] == ["forklift", "cow"]


def test_the_end_of_a_rare_tags_track_is_reported():
    pipeline = Pipeline(Settings(rssi=SITE))
    list(pipeline.run(uplinks([0.0, 600.0])))
    (line,) = pipeline.flush(1e6)
    assert (round(line.t), len(line.tracks.ids)) == (2400, 0)


def test_a_tag_that_is_heard_often_ends_on_time_after_a_return_too():
    tracker = RssiTracker(SITE)
    for start_s in (0, 200):
        for t in range(start_s, start_s + 10):
            tracker.add(t, "A1", "forklift", -70)
        assert [len(tracker.tracks(t + silent_s).ids) for silent_s in (29, 31)] == [1, 0]


@pytest.mark.parametrize("step_m", [0, 200])
def test_the_last_place_stays_known_within_an_honest_region(step_m):
    tracker, rng, place_m, misses = RssiTracker(SITE), np.random.default_rng(1), PLACE_M, []
    for t in 600.0 * np.arange(120):
        for reading in CAMPUS.hear("cow", place_m, rng):
            tracker.add(t, reading.anchor, "cow", reading.dbm)
        heard, soon, late = (tracker.tracks(t + silent_s) for silent_s in (0, 60, 590))
        assert np.array_equal(soon.states, late.states)
        next_m = np.clip(place_m + rng.normal(0, step_m, 3) * [1, 1, 0], 0, [900, 600, 2])
        misses.append([miss(heard, place_m), miss(soon, place_m), miss(late, next_m)])
        place_m = next_m
    errors_m, covered = np.mean(misses, axis=0).T
    assert errors_m[:2].max() < 170  # about what one uplink can tell
    assert covered.min() >= 0.85


def test_passers_by_hold_little_memory_and_keep_no_tag_out():
    tracker = RssiTracker(replace(SITE, max_tags=50))
    tracemalloc.start()
    for number in range(200):
        tracker.add(20.0 * number, "A1", f"phone {number}", -90)
        tracker.tracks(20.0 * number)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held_bytes < 1e6
    assert not tracker.refused
