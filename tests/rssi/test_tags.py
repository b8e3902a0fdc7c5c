"""The tracker on simulated sites, whose truth is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import rssi_paper as paper
from support.rssi_halls import walk
from support.rssi_recordings import Run, miss, play, search

from noctule.edge.rssi.settings import AnchorSettings, RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.errors import NoctuleError

HALL = Hall(5)
SITE = HALL.settings()
BARE = RssiSettings(anchors={name: AnchorSettings(position_m=law.position_m) for name, law in SITE.anchors.items()})
WALK = walk(HALL, 60)


def shifted(run, db=0.0, seconds=0.0):
    return Run([(t + seconds, anchor, dbm + db) for t, anchor, dbm in run.packets], run.times + seconds, run.truth_m)


def test_each_of_many_tags_keeps_its_own_track():
    tracker, misses = RssiTracker(SITE), []
    for count, (t, reading, truth) in enumerate(HALL.packets(20, tags=8)):
        tracker.add(t, reading.anchor, reading.tag, reading.dbm)
        if count % 50 == 49:
            table = tracker.tracks(t)
            misses += [miss(table, truth[tracker.names[track]], row) for row, track in enumerate(table.ids)]
    error_m, covered = np.mean(misses, axis=0)
    assert sorted(tracker.names) == list(range(1, 9))
    assert error_m < 1.7
    assert covered > 0.85


@pytest.mark.parametrize(("anchors", "size_m", "limit_m"), [(4, (4, 3), 1.4), (50, (800, 500), 25)])
def test_one_set_of_defaults_serves_any_layout(anchors, size_m, limit_m):
    hall = Hall(6, anchors=anchors, size_m=size_m)
    run = walk(hall, 30, speed_mps=math.sqrt(size_m[0]) / 8)
    assert play(RssiTracker(hall.settings()), run)[:, 0].mean() < limit_m


@pytest.mark.parametrize("db", [-30, 0, 50])
def test_positions_alone_serve_tags_of_any_power_with_a_wider_region(db):
    bare, calibrated = [RssiTracker(BARE, seed=seed) for seed in range(8)], RssiTracker(SITE)
    error_m, covered = np.vstack([play(each, shifted(WALK, db)) for each in bare]).mean(axis=0)
    play(calibrated, WALK)
    assert error_m < 3.4
    assert covered > 0.85
    assert bare[0].tracks(60).covariances[0, 0, 0] > calibrated.tracks(60).covariances[0, 0, 0]


def test_a_tag_unlike_the_surveyed_one_is_learnt():
    assert (
        play(RssiTracker(SITE), shifted(WALK, -6))[20:, 0].mean() < 1.15 * play(RssiTracker(SITE), WALK)[20:, 0].mean()
    )


def test_wild_packets_and_anchors_that_come_and_go_do_little_harm():
    rng = np.random.default_rng(0)
    heard = [packet for packet in WALK.packets if (int(packet[1][1:]) + packet[0] // 10) % 3]
    packets = [(t, anchor, rng.uniform(-110, 40) if rng.random() < 0.05 else dbm) for t, anchor, dbm in heard]
    assert play(RssiTracker(SITE), WALK._replace(packets=packets))[4:, 0].mean() < 2.3


def test_a_still_tag_is_steady_and_its_region_does_not_shrink_past_the_shadows():
    runs = [walk(HALL, 40, speed_mps=0, walk=number, rate_hz=4) for number in range(4)]
    misses = np.array([play(RssiTracker(SITE), run)[40:150] for run in runs])
    assert misses[:, :, 0].std(axis=1).mean() < 0.3
    assert misses[:, :, 1].mean() > 0.9


def test_a_tag_that_turns_up_elsewhere_is_found_again():
    tracker, rng = RssiTracker(SITE), np.random.default_rng(0)
    for step in range(50):
        place_m = np.array([3.0, 3.0, 1.2] if step < 30 else [27.0, 17.0, 1.2])
        for reading in HALL.hear("tag", place_m, rng):
            tracker.add(step / 2, reading.anchor, "tag", reading.dbm)
        table = tracker.tracks(step / 2)
    assert miss(table, place_m)[0] < 5


def test_sparse_packets_leave_no_backlog():
    error_m, covered = play(RssiTracker(SITE), walk(HALL, 600, rate_hz=0.1)).mean(axis=0)
    assert error_m < 2.2
    assert covered > 0.85


def test_tracks_coast_with_a_growing_region_and_expire():
    tracker = RssiTracker(SITE)
    play(tracker, WALK)
    tables = [tracker.tracks(t) for t in (60, 65, 85)]
    assert np.all(np.diff([np.trace(table.covariances[0, :2, :2]) for table in tables]) > 0)
    assert tables[2].coasting_s[0] == pytest.approx(85 - WALK.times[-1])
    assert len(tracker.tracks(95).ids) == len(tracker.names) == 0


def test_late_unknown_and_surplus_packets_are_counted():
    tracker = RssiTracker(replace(SITE, max_tags=1, tags=("a", "b")))
    packets = [(10, "A1", "a", -60), (9, "A2", "a", -60), (7, "A2", "a", -60), (10, "?", "a", -60)]
    packets += [(10, "A1", "a", math.nan), (10, "A1", "b", -60), (10, "A1", "unwanted", -60)]
    assert [tracker.add(*packet) for packet in packets] == [True, True] + [False] * 5
    assert tracker.dropped == 4


def test_map_coordinates_and_unix_times_lose_no_precision():
    origin_m = np.array([465_000.0, 5_249_000.0, 0.0])
    anchors = {name: replace(law, position_m=tuple(law.position_m + origin_m)) for name, law in SITE.anchors.items()}
    area_m = tuple(np.tile(origin_m[:2], 2) + SITE.area_m)
    far = RssiTracker(replace(SITE, anchors=anchors, area_m=area_m))
    found = play(far, shifted(WALK, seconds=1.7e9)._replace(truth_m=WALK.truth_m + origin_m))
    assert found[:, 0].mean() == pytest.approx(play(RssiTracker(SITE), WALK)[:, 0].mean(), 0.1)


def test_fixed_anchors_may_give_their_positions_in_each_packet():
    tracker = RssiTracker(RssiSettings())
    errors_m = []
    for t, reading, truth in HALL.packets(40, tags=1):
        tracker.add(t, reading.anchor, "tag", reading.dbm, tuple(HALL.anchors[reading.anchor]))
        errors_m.append(miss(tracker.tracks(t), truth["tag1"])[0])
    assert np.mean(errors_m[100:]) < 3


@pytest.mark.parametrize(("power_dbm", "exponent", "side_m"), [(-70, 1.8, 20), (10, 2.2, 300), (80, 4.0, 3000)])
def test_a_moving_receiver_finds_a_beacon_of_unknown_power_and_slope(power_dbm, exponent, side_m):
    rng, t = np.random.default_rng(1), np.arange(300.0)
    path_m = side_m * np.column_stack([np.sin(t / 9) / 2, t / 300 - 0.5, np.full(len(t), 0.1)])
    beacon_m = side_m * np.array([0.2, -0.15, 0.0])
    levels = rng.normal(power_dbm - 10 * exponent * np.log10(np.linalg.norm(path_m - beacon_m, axis=1)), 3)
    misses = search(RssiTracker(RssiSettings()), zip(t, map(tuple, path_m), levels, strict=True), beacon_m)
    assert misses[-1, 0] < 0.04 * side_m
    assert misses[60:, 1].mean() > 0.9


@pytest.mark.parametrize("motion", paper.MOTIONS)
def test_the_papers_scenes_come_close_to_the_bound(motion):
    trials = [[paper.simulate(layout, run, motion, 2.0, "known") for run in range(2)] for layout in range(6)]
    found_m = paper.by_layout(paper.noctule, trials)
    assert 0.6 < np.median(found_m) / np.median(paper.by_layout(paper.bound, trials)) < 1.3


def test_the_network_needs_laws():
    with pytest.raises(NoctuleError, match="calibrate rssi"):
        RssiTracker(replace(BARE, method="conv-bilstm"))


def test_a_site_file_that_names_no_network_is_tracked_by_the_filter(caplog):
    run = walk(HALL, 3)
    assert (play(RssiTracker(replace(SITE, method="conv-bilstm")), run) == play(RssiTracker(SITE), run)).all()
    assert "calibrate rssi" in caplog.text


_coordinates = st.floats(-50, 50) | st.floats()
_packets = st.tuples(
    st.sampled_from([0.0, 0.01, 0.5, -1.0, 25.0, 1e9]),
    st.sampled_from(["A1", "A2", "A3", "drone"]),
    st.floats(-120, 0) | st.floats(),
    st.none() | st.tuples(_coordinates, _coordinates, _coordinates),
)


@pytest.mark.parametrize("settings", [SITE, BARE, RssiSettings()])
def test_any_packets_give_finite_tracks_with_definite_covariances(settings):
    tracker, t = RssiTracker(replace(settings, particles=64)), 0.0

    @given(st.lists(_packets, max_size=12))
    def check(packets):
        nonlocal t
        for gap_s, anchor, dbm, position_m in packets:
            t += gap_s
            tracker.add(t, anchor, "tag", dbm, position_m)
            table = tracker.tracks(max(t, tracker.latest_s))
            assert np.isfinite(table.states).all()
            variances = np.linalg.eigvalsh(table.covariances[:, :2, :2])
            assert (variances[:, 0] > -1e-6 * variances[:, 1]).all()
            assert (variances[:, 1] > 0).all()

    check()
