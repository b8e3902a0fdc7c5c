"""One track for each target, from several sensors on a node."""

import itertools
import math

import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fusion import PAIRS, RealPair, naming
from support.predictions import ZURICH, prediction, tell

from noctule.edge import Pipeline, load_settings
from noctule.edge.fusion._fusion import Fusion
from noctule.edge.fusion.reports import Coverage, Report, SensorKind
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.view import view
from noctule.firmware_bridge.frames import Fix, PointFrame


def table(positions, **options):
    return prediction(0, positions, **options).tracks


def body(random, sensor_m, place_m, velocity_mps, facing=1):
    """A walker's points for a radar that looks north, or south, if they lie within 8 m and 60°."""
    offset_m = np.subtract(place_m, sensor_m) * [facing, facing, 1]
    if not (np.hypot(*offset_m[:2]) < 8 and abs(math.atan2(*offset_m[:2])) < math.radians(60)):
        return PointFrame(None, np.zeros((0, 5)))
    doppler_mps = np.dot(velocity_mps, np.subtract(place_m, sensor_m)) / np.linalg.norm(offset_m)
    return PointFrame(None, random.normal([*offset_m, doppler_mps, 20], [0.12, 0.12, 0.3, 0.15, 2], (10, 5)))


def fix(east_m, north_m):
    return Fix(*pymap3d.enu2geodetic(east_m, north_m, 0, *ZURICH))


def test_a_walker_keeps_one_id_from_one_radars_view_to_the_next():
    far = {"mount": {"offset_m": (0, 14, 0), "yaw_deg": 180}}
    node, random, seen = Pipeline(load_settings(flags={"more_sensors": [far]})), np.random.default_rng(0), []
    for t in np.arange(0, 11, 0.1):
        place_m = (0.5, 1.5 + t, 0)
        node.step(t, body(random, (0, 0, 0), place_m, (0, 1, 0)))
        (last,) = node.step(t + 0.03, body(random, (0, 14, 0), place_m, (0, 1, 0), facing=-1), sensor=1)
        if t > 1.5:
            assert last.tracks.ids.tolist() == [1]
            assert last.tracks.states[0, :2] == pytest.approx(place_m[:2], abs=0.3)
            seen.append(last.sensors[0])
    assert [sensors for sensors, _ in itertools.groupby(seen)] == [(0,), (0, 1), (1,)]


def test_a_receiver_names_the_track_that_it_moves_with_and_carries_it_on_out_of_view():
    flags = {"pose": {"origin": ZURICH}, "more_sensors": [{"name": "cart"}]}
    node, random, named = Pipeline(load_settings(flags=flags)), np.random.default_rng(1), {}

    def cart(t):
        angle = min(t, 25) / 2
        return np.array([2 * math.cos(angle), 5 + 2 * math.sin(angle), 0]) + max(t - 25, 0) * np.array([0, 1, 0])

    for step in range(380):
        t = step / 10
        if step % 10 == 0:
            node.step(t, fix(*(cart(t)[:2] + np.array([1.0, -0.8]))), sensor=1)  # its steady error
        other_m = (-2 + abs(t % 8 - 4), 2, 0)
        frames = (
            body(random, (0, 0, 0), cart(t), (cart(t + 0.01) - cart(t)) * 100),
            body(random, (0, 0, 0), other_m, (1 if t % 8 > 4 else -1, 0, 0)),
        )
        (last,) = node.step(t, PointFrame(None, np.vstack([frame.points for frame in frames])))
        (row,) = (row for row, track_id in enumerate(last.tracks.ids) if last.names.get(track_id) == "cart")
        named[step] = last.tracks.ids[row], last.sensors[row], math.dist(last.tracks.states[row, :2], cart(t)[:2])
    assert len({track_id for track_id, _, _ in named.values()}) == 1
    assert all(named[step][1] == (0, 1) and named[step][2] < 0.4 for step in range(180, 250))
    assert named[379][1] == (1,) and named[379][2] < 2


@pytest.mark.parametrize(("apart_m", "tracks"), [(1, 1), (111, 2)])
def test_two_receivers_are_one_track_only_while_they_are_together(apart_m, tracks):
    node = Pipeline(load_settings(flags={"more_sensors": [{}]}))
    *_, last = node.run((t + k / 10, fix(t, k * apart_m), k) for t in range(10) for k in (0, 1))
    assert len(last.tracks.ids) == tracks
    assert sorted(last.tracks.states[:, 1]) == pytest.approx([0.5] if tracks == 1 else [0, 111], abs=0.3)


def test_a_parked_receiver_that_loses_its_fix_never_takes_a_passer_bys_place_on_the_ground():
    picture = Picture()
    for t in np.arange(0, 30, 0.25):
        walker = prediction(t, [20 + t / 2, 0, 0], velocity=(0.5, 0, 0), sigma=0.1, origin=ZURICH)
        tell(picture, "radar", 1, walker, field_of_view_deg=120)
        lost_s = max(t - 15, 0)
        tell(picture, "van", 2, prediction(t, [30, 0, 0], (0, 0, 0), 2 + lost_s**2, origin=ZURICH, coast=lost_s))
        _, van = view(picture, t).tracks
        assert (van.nodes, van.position) == (["van"], [30, 0, 0])
    assert van.state == "coasting"


def test_on_the_ground_a_track_keeps_its_key_from_node_to_node():
    picture, keys = Picture(), set()
    for t in np.arange(0, 10, 0.25):
        for run, (name, sees) in enumerate({"west": t < 6, "east": t > 4}.items(), 1):
            seen = prediction(t, [t, 0, 0], ids=[run * 10], origin=ZURICH)
            if sees:
                tell(picture, name, run, seen, field_of_view_deg=120)
            elif run in picture.nodes:
                picture.nodes[run].tracks.clear()
        keys |= {(track.key, track.label) for track in view(picture, t).tracks}
    assert keys == {("00000001-10", "10")}


def test_a_gap_too_wide_to_join_two_tracks_does_not_part_them():
    def shown(*gaps_m):
        fusion = Fusion()
        for step, gap_m in enumerate(np.repeat(gaps_m, 30)):
            fused = fusion.step(step / 10, [Report(0, table([0, 5, 0])), Report(1, table([gap_m, 5, 0]))])
        return len(fused.tracks.ids)

    assert (shown(1.85), shown(0, 1.85), shown(0, 2.5)) == (2, 1, 2)


def test_a_track_that_coasts_away_from_its_partner_is_not_shown_as_a_second_person():
    fusion = Fusion()
    for t in np.arange(0, 6, 0.1):
        lost_s = max(t - 2, 0)
        coasting = table([t, 5, 0], velocity=(1, 0, 0), coast=lost_s)
        turned_back = table([t - 2 * lost_s, 5, 0], velocity=(-1 if lost_s else 1, 0, 0))
        fused = fusion.step(t, [Report(0, coasting), Report(1, turned_back)])
        assert fused.tracks.ids.tolist() == [1]
    assert fused.members == [[(1, 0)]]


def test_a_vague_track_between_two_people_does_not_tie_them_together():
    fusion = Fusion()
    for t in np.arange(0, 30, 0.1):
        first, second, between = (
            table([(2 * t, north_m, 0) for north_m in norths_m], velocity=(2, 0, 0), sigma=sigma_m)
            for norths_m, sigma_m in (((0, 2.4), 0.1), ((0.3, 2.7), 0.1), ((1.3,), 1))
        )
        fused = fusion.step(t, [Report(0, first), Report(1, second), Report(2, between, kind=SensorKind.RECEIVER)])
    assert sorted([row for report, row in sorted(group) if report < 2] for group in fused.members) == [[0, 0], [1, 1]]


def test_an_error_that_two_sensors_share_counts_once_and_crossed_beams_help():
    same = Fusion().step(0, [Report(source, table([0, 5, 0], sigma=0.5)) for source in (0, 1)]).tracks
    assert same.covariances[0] == pytest.approx(0.25 * np.eye(6))
    wide, deep = table([0.5, 5, 0]), table([0, 5.5, 0])
    wide.covariances[0, 0, 0] = deep.covariances[0, 1, 1] = 4
    crossed = Fusion().step(0, [Report(0, wide), Report(1, deep)]).tracks
    assert crossed.states[0, :2] == pytest.approx([0, 5], abs=0.01)
    assert np.diag(crossed.covariances[0])[:2] == pytest.approx([0.08, 0.08], abs=0.002)


FACING = Coverage(np.zeros(3), np.array([0, 1.0, 0]), 120), Coverage(np.array([0, 8.0, 0]), np.array([0, -1.0, 0]), 120)


@pytest.mark.parametrize(("place_m", "shown_s"), [((2, 6, 0), 99), ((9, 7.5, 0), 4.95), ((2, 1.5, 0), 4)])
def test_a_lone_track_is_a_ghost_only_behind_another_and_in_the_other_radars_view(place_m, shown_s):
    fusion, still = Fusion(), {"velocity": (0, 0, 0)}
    for t in np.arange(0, 6, 0.1):
        walker_m = (0, min(0.5 + t, 3), 0)
        first, second = table([walker_m, place_m][: 1 + (t > 4)], **still), table(walker_m, **still)
        fused = fusion.step(t, [Report(0, first, coverage=FACING[0]), Report(1, second, coverage=FACING[1])])
        assert len(fused.tracks.ids) == 1 + (t > shown_s)


@pytest.mark.parametrize(("shared_s", "in_the_way", "count"), [(2, [], 1), (5, [], 2), (2, [(1, 6.5, 0)], 3)])
def test_one_radar_may_lose_someone_whom_both_knew_well_or_who_is_behind_another(shared_s, in_the_way, count):
    fusion, still = Fusion(), {"velocity": (0, 0, 0)}
    for t in np.arange(0, 9, 0.1):
        people_m = [(0, 3, 0), *in_the_way, (2, 5, 0)]
        tables = table(people_m, **still), table(people_m if t < shared_s else people_m[:-1], **still)
        fused = fusion.step(t, [Report(index, tables[index], coverage=FACING[index]) for index in (0, 1)])
    assert len(fused.tracks.ids) == count


local_tracks = st.dictionaries(st.integers(1, 4), st.tuples(st.floats(-2, 2), st.floats(-2, 2), st.just(0)), max_size=4)


@given(st.lists(st.tuples(local_tracks, local_tracks, local_tracks, st.sampled_from([0, 0, 5])), max_size=12))
def test_any_tracks_give_distinct_ids_sound_covariances_and_every_name_once(steps):
    fusion = Fusion()
    for t, (*sources, coast) in enumerate(steps):
        reports = [
            Report(k, table(list(each.values()), ids=list(each), coast=coast * k)) for k, each in enumerate(sources)
        ]
        reports[2].kind, reports[2].names = SensorKind.TAG, {each: f"tag{each}" for each in sources[2]}
        for fused in (fusion.step(t, reports), fusion.carry(reports)):
            assert len(set(fused.tracks.ids.tolist()) - {0}) == len(fused.members)
            assert sorted(fused.names.values()) == sorted(reports[2].names.values())
            assert all(len({report for report, _ in members}) == len(members) for members in fused.members)
            assert (np.linalg.eigvalsh(fused.tracks.covariances) > 0).all()


def test_three_tags_name_their_walkers_among_five():
    right, extra = np.mean([naming(seed, 40) for seed in (100, 101)], axis=0)
    assert right > 0.9
    assert extra < 0.1


@pytest.mark.parametrize("name", PAIRS[:1])
def test_two_real_radars_do_no_worse_than_the_better_and_are_placed_from_the_walk(recordings, name):
    pair = RealPair(recordings, name)
    cost, doubled = pair.fused(1)
    assert cost <= pair.alone(1)
    assert doubled < 0.03
    assert np.less(pair.mount_errors(), (0.2, 2)).all()
