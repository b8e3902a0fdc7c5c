"""What a calibrated site knows beyond the levels: silence, the ground in use, and anchors that drift or die."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace
from support.rssi_halls import static_survey, walk
from support.rssi_recordings import play

from noctule.calibration.rssi.fit import fit_site
from noctule.edge.rssi.drift import recall_drift, remember_drift
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall

HALL = Hall(4, anchors=10)
SURVEY = static_survey(HALL, side=9)
SITE = fit_site(SURVEY, HALL.anchors, map_cells=1500)
DRIFTS_DB = dict.fromkeys(HALL.anchors, 0) | {"A2": 9, "A5": -8, "A7": 6}
DEAF_BELOW_DBM = -70
DEAF = fit_site(SURVEY.where(SURVEY.dbm > DEAF_BELOW_DBM), HALL.anchors, map_cells=1500)


def tracker(site=SITE, **layers):
    return RssiTracker(site.settings, radio_map=dataclasses.replace(site.map, **layers))


def drifted(run):
    return run._replace(packets=[(t, anchor, dbm + DRIFTS_DB[anchor]) for t, anchor, dbm in run.packets])


def audible(run, without=()):
    packets = [packet for packet in run.packets if packet[2] > DEAF_BELOW_DBM and packet[1] not in without]
    late = run.times >= packets[0][0]
    return run._make((packets, run.times[late], run.truth_m[late]))


@pytest.fixture(scope="module")
def taught():
    play(found := tracker(), drifted(walk(HALL, 300)))
    return found


def test_each_anchors_drift_is_learnt_from_a_walk(taught):
    found_db = np.array([anchor.drift_db for anchor in taught.site.anchors.values()]) - list(DRIFTS_DB.values())
    assert found_db == pytest.approx(np.zeros(10), abs=2)


def test_a_tag_at_rest_does_not_pass_its_shadows_off_as_drift():
    play(found := tracker(), walk(HALL, 300, speed_mps=0))
    assert max(abs(anchor.drift_db) for anchor in found.site.anchors.values()) < 1


def test_drift_outlasts_a_restart_but_not_a_new_calibration(taught):
    arrays, warm, run = remember_drift(taught.site), tracker(), drifted(walk(HALL, 20, walk=1))
    recall_drift(warm.site, arrays)
    assert play(warm, run)[:, 0].mean() < 0.7 * play(tracker(), run)[:, 0].mean()
    laws = SITE.settings.anchors | {"A2": replace(SITE.settings.anchors["A2"], power_dbm=-30.0)}
    renewed = RssiTracker(replace(SITE.settings, anchors=laws), radio_map=SITE.map).site
    recall_drift(renewed, arrays)
    assert (renewed.anchors["A2"].drift_db, round(renewed.anchors["A5"].drift_db)) == (0, pytest.approx(-8, abs=2))


@pytest.mark.parametrize(
    "change", [{"laws": np.zeros(3)}, {"drifts": np.full((10, 3), np.nan)}, {"variance": np.zeros(2)}]
)
def test_a_memory_that_does_not_fit_is_refused(taught, change):
    cold = tracker().site
    with pytest.raises(ValueError, match=r"drifts|reshape"):
        recall_drift(cold, remember_drift(taught.site) | change)
    assert remember_drift(cold) == {}


def test_silence_narrows_the_error_where_anchors_are_hard_of_hearing():
    runs = [audible(walk(HALL, 20, walk=number)) for number in range(8)]
    with_m, without_m = (
        np.vstack([play(tracker(DEAF, **each), run) for run in runs])[:, 0].mean() for each in ({}, {"rarity": None})
    )
    assert with_m < 0.95 * without_m


def test_a_dead_anchor_is_named_and_its_silence_then_says_nothing():
    run, found = walk(HALL, 80, speed_mps=0), tracker(DEAF)
    nearest = min(HALL.anchors, key=lambda name: np.linalg.norm(HALL.anchors[name] - run.truth_m[0]))
    before = np.array(found.site.field.listeners)
    play(found, audible(run, without=[nearest]))
    assert found.watch.unheard(80) == [nearest]
    others = {name: law for name, law in DEAF.settings.anchors.items() if name != nearest}
    removed = RssiTracker(replace(DEAF.settings, anchors=others), radio_map=DEAF.map)
    assert np.array(found.site.field.listeners) == pytest.approx(np.array(removed.site.field.listeners))
    for t in (81, 86):
        found.add(t, nearest, "tag", -60)
        found.tracks(t)
    assert found.watch.unheard(86) == []
    assert np.array(found.site.field.listeners) == pytest.approx(before)


def test_tags_keep_to_the_surveyed_ground_but_can_leave_it():
    site = fit_site(SURVEY.where(SURVEY.position_m[:, 1] < 6), HALL.anchors, map_cells=1500)
    rng, errors_m = np.random.default_rng(0), {}
    for place_m in ((15, 3, 1.2), (15, 17, 1.2)):
        found = tracker(site)
        for t in np.arange(0, 10, 0.5):
            for reading in HALL.hear("tag", np.array(place_m), rng):
                found.add(t, reading.anchor, "tag", reading.dbm)
        errors_m[place_m[1]] = np.linalg.norm(found.tracks(10).states[0, :2] - place_m[:2])
    assert errors_m[3] < 2.5
    assert errors_m[17] < 7
