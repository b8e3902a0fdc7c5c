"""What is sent to steer an aircraft."""

import math
from contextlib import closing
from functools import partial

import numpy as np
import pymap3d
import pytest
from pymavlink.dialects.v20 import ardupilotmega as stock
from scipy.spatial.transform import Rotation
from support.autopilots import ARDUPILOT, PX4, STREAMING, FakeAutopilot, SimulatedNode, UdpPort
from support.following import follow_each_target
from support.predictions import ZURICH, prediction

from noctule.edge import NoctuleError, load_settings
from noctule.edge.link.following import Follower
from noctule.edge.link.settings import FollowSettings
from noctule.edge.sim.points import cars, walkers

FOLLOW = stock.COPTER_MODE_FOLLOW
RULE = {"follow": {"system_id": 42, "within_m": 30}}
TAG = {"follow": {"system_id": 42, "tag": "AA:BB:CC:00:11:22"}}


@pytest.fixture
def port():
    with closing(UdpPort()) as port:
        yield port


second_port = port


def eastward(t, norths_m, **more):
    """Targets abreast that go east at 1 m/s."""
    return prediction(t, [[t, north_m, 0] for north_m in norths_m], origin=ZURICH, **more)


def followed(port):
    """How far north each target was that has been sent since the last call."""
    sent = port.heard("FOLLOW_TARGET")
    news, port.targets_seen = sent[getattr(port, "targets_seen", 0) :], len(sent)
    return {round((each.lat / 1e7 - ZURICH[0]) * 111_180) for each in news}


def enter_follow_mode(node, autopilot, seconds=2, mode=FOLLOW):
    autopilot.mode = 0
    node.run(3, autopilot)
    autopilot.mode = mode
    node.run(seconds, autopilot)


def test_a_tag_is_followed_under_any_id_and_after_a_restart(port):
    def scene(ids, t):
        names = dict(zip(ids, ["aabbcc001122", "other"], strict=True))
        return eastward(t, [43, 0], ids=ids, names=names) if t < 3 else eastward(t, [0], ids=ids[1:], names=names)

    autopilot = FakeAutopilot(port, mode=FOLLOW)
    for start_s, ids in ((0, [1, 2]), (10, [2, 1])):
        with SimulatedNode(port, scene=partial(scene, ids), start_s=start_s, link=TAG) as node:
            node.run(1.9, autopilot)
            assert followed(port) == set()
            node.run(4, autopilot)
            assert followed(port) == {43}
    assert {each.get_srcSystem() for each in port.heard("FOLLOW_TARGET")} == {42}


@pytest.mark.parametrize(
    ("firmware", "kind", "mode", "locks"),
    [
        (ARDUPILOT, stock.MAV_TYPE_HEXAROTOR, 23, True),
        (ARDUPILOT, stock.MAV_TYPE_GROUND_ROVER, 6, True),
        (PX4, stock.MAV_TYPE_QUADROTOR, 0x08040000, True),
        (ARDUPILOT, stock.MAV_TYPE_QUADROTOR, 6, False),  # return to launch
        (ARDUPILOT, stock.MAV_TYPE_FIXED_WING, 23, False),  # QACRO
        (PX4, stock.MAV_TYPE_QUADROTOR, 0x03040000, False),  # hold
    ],
)
def test_a_rule_locks_on_to_the_nearest_when_the_pilot_enters_follow_mode(port, firmware, kind, mode, locks):
    with SimulatedNode(port, scene=lambda t: eastward(t, [20, -10]), link=RULE) as node:
        enter_follow_mode(node, FakeAutopilot(port, firmware=firmware, kind=kind), mode=mode)
    assert followed(port) == ({-10} if locks else set())


@pytest.mark.parametrize(("near", "north_m"), [(None, set()), ((ZURICH[0] + 0.001, ZURICH[1]), {100})])
def test_a_rule_keeps_to_its_radius_around_the_aircraft_or_a_place(port, near, north_m):
    link = {"follow": {**RULE["follow"], "near": near}}
    with SimulatedNode(port, scene=lambda t: eastward(t, [35, 100]), link=link) as node:
        enter_follow_mode(node, FakeAutopilot(port))
    assert followed(port) == north_m


@pytest.mark.parametrize(
    ("reason", "event"),
    [
        ("its track ended", lambda t: eastward(t, [20], ids=[2])),
        ("its track jumped", lambda t: eastward(t, [15, 20])),
        ("it was out of sight", lambda t: eastward(t, [10, 20], coast=1.1)),
        ("another came too close", lambda t: eastward(t, [10, 10.5])),
    ],
)
def test_a_lost_target_is_replaced_only_by_the_pilot(port, reason, event):
    def scene(t):
        return eastward(t, [10, 20]) if t < 5 else event(t) if t < 5.5 else eastward(t, [8, 20])

    autopilot = FakeAutopilot(port)
    with SimulatedNode(port, scene=scene, link=RULE) as node:
        enter_follow_mode(node, autopilot)
        assert followed(port) == {10}
        node.run(5, autopilot)
        assert followed(port) == set()
        assert port.heard("STATUSTEXT")[-1].text == f"Follow: target lost: {reason}"
        enter_follow_mode(node, autopilot)
        assert followed(port) == {8}


def test_a_rule_does_not_lock_again_after_a_restart_in_follow_mode(port):
    autopilot = FakeAutopilot(port, mode=FOLLOW, rates_hz=STREAMING)
    with SimulatedNode(port, scene=lambda t: eastward(t, [10]), link=RULE) as node:
        node.run(6, autopilot)
        assert followed(port) == set()
        assert port.heard("STATUSTEXT")[-1].text == "Follow: re-enter follow mode to lock on"


def test_two_links_follow_one_target_even_when_another_comes_nearer(port, second_port):
    with SimulatedNode(port, second_port, scene=lambda t: eastward(t, [10, 5][: 1 + (t > 4)]), link=RULE) as node:
        autopilot = FakeAutopilot(port)
        enter_follow_mode(node, autopilot)
        late = FakeAutopilot(second_port)
        node.run(3, autopilot, late)
        late.mode = FOLLOW
        node.run(2, autopilot, late)
    assert followed(port) == followed(second_port) == {10}


def test_nothing_is_followed_from_a_doubtful_pose(port):
    aircraft = [FakeAutopilot(port, system=each, rates_hz=STREAMING) for each in (3, 7)]
    with SimulatedNode(port, scene=lambda t: eastward(t, [10], names={1: "aabbcc001122"}), link=TAG) as node:
        node.run(4, *aircraft)
    assert followed(port) == set()


def test_settings_with_a_track_id_open_and_follow_nothing_and_say_why(port, tmp_path, caplog):
    (tmp_path / "old.toml").write_text("version = 1\n[link.follow]\ntrack_id = 1\nsystem_id = 42\n")
    assert load_settings([tmp_path / "old.toml"]).link.follow.track_id == 1
    link = {"follow": {"track_id": 1, "system_id": 42}}
    with SimulatedNode(port, scene=lambda t: eastward(t, [10]), link=link) as node:
        enter_follow_mode(node, FakeAutopilot(port))
    assert followed(port) == set()
    assert "replace it with link.follow.tag or link.follow.within_m" in caplog.text
    assert "track_id" in port.heard("STATUSTEXT")[-1].text


@pytest.mark.parametrize("keys", [{}, {"tag": "a", "within_m": 5}, {"tag": "a", "near": (47, 8)}])
def test_a_target_is_named_in_one_way(keys):
    with pytest.raises(NoctuleError, match=r"link\.follow.*within_m"):
        load_settings(flags={"link": {"follow": {"system_id": 42, **keys}}})


@pytest.mark.parametrize(
    "fault",
    [
        {"velocity": (38, 0, 0)},
        {"velocity": (1, 0, 5.5)},
        {"sigma": 11},
        {"coast": 1.1},
        {"velocity": (math.nan, 0, 0)},
    ],
    ids=str,
)
def test_an_implausible_state_is_withheld_until_the_track_has_matured_again(port, fault):
    def scene(t):
        return eastward(t, [10], names={1: "aabbcc001122"}, **(fault if 3 <= t < 3.3 else {}))

    with SimulatedNode(port, scene=scene, link=TAG) as node:
        node.run(7)
    times_s = np.array([each.timestamp / 1e3 for each in port.heard("FOLLOW_TARGET")])
    assert times_s[0] == 2 and times_s[-1] > 6.5
    assert not ((times_s >= 3) & (times_s < 5.2)).any()


@pytest.mark.parametrize("east_m", [0, 500_000])
def test_the_state_is_in_the_north_east_and_down_of_the_targets_own_place(port, east_m):
    place = pymap3d.enu2geodetic(east_m, 0, 0, *ZURICH)
    ends = [pymap3d.geodetic2enu(*pymap3d.ned2geodetic(*ned, *place), *ZURICH) for ned in np.eye(3)]
    axes = np.transpose(np.subtract(ends, [east_m, 0, 0]))

    def scene(t):
        velocity = axes @ ([3, 4, 0.5] if t < 3 else [0.1, -0.1, 0])
        seen = prediction(t, [east_m, 0, 0], velocity, origin=ZURICH, names={1: "aabbcc001122"})
        seen.tracks.covariances[0, :3, :3] = axes @ np.diag([9, 1, 4]) @ axes.T
        return seen

    with SimulatedNode(port, scene=scene, link=TAG) as node:
        node.run(4)
    moving, *_, standing = port.heard("FOLLOW_TARGET")
    assert (moving.lat / 1e7, moving.lon / 1e7) == pytest.approx(place[:2], abs=2e-7)
    assert moving.alt == pytest.approx(place[2], abs=0.01)
    assert (*moving.vel, *moving.position_cov) == pytest.approx([3, 4, 0.5, 9, 1, 4], abs=1e-3)
    for each in (moving, standing):
        assert each.est_capabilities == 0b1011
        turn = Rotation.from_quat(np.roll(each.attitude_q, -1))
        assert turn.apply([1, 0, 0]) == pytest.approx([0.6, 0.8, 0], abs=1e-4)


def test_what_is_sent_of_cars_is_true_and_of_one_car():
    locks = follow_each_target(cars(30, seed=0), same_target_m=4.0)
    sent = np.vstack([each.errors for each in locks])
    assert len(locks) >= 5 and len(sent) > 80
    assert not any(each.moved for each in locks)
    assert (np.percentile(sent, 95, axis=0) < [2, 3.5, 1]).all()
    assert (sent.max(axis=0) < [8, 6, 2]).all()


def test_a_lone_walker_stays_locked():
    locks = follow_each_target(walkers(15, seed=1, count=1, rate_hz=10), same_target_m=1.0)
    assert locks[0].seconds > 11
    assert not any("lost" in each.ending for each in locks)


def follow(scene, seconds, **settings):
    """The follower's last words, and the places that it gave by time. The pilot enters follow mode at 3 s."""
    follower, sent = Follower(FollowSettings(system_id=42, **(settings or {"within_m": 30}))), {}
    for t in np.arange(0, seconds, 0.2).round(1).tolist():
        seen = scene(t)
        follower.set_mode(t >= 3)
        if target := follower.step(seen, ZURICH[:2]):
            sent[t] = seen.world.to_local(*target.geodetic)
    return follower.state, sent


def passing(t, gap_m, exchanged=False, shared_sigma_m=0.0):
    """Two walkers who meet at 6 s, and whose tracks may then go on with the wrong ones."""
    seen = prediction(t, [[1.4 * (t - 6), 0, 0], [-1.4 * (t - 6), gap_m, 0]], (1.4, 0, 0), origin=ZURICH)
    seen.tracks.states[1, 3] = -1.4
    seen.tracks.covariances[:, :3, :3] += np.eye(3) * shared_sigma_m**2
    if exchanged and t > 6:
        seen.tracks.states[:] = seen.tracks.states[::-1].copy()
    return seen


@pytest.mark.parametrize("shared_sigma_m", [0, 3])
def test_a_lock_outlasts_someone_who_passes_whatever_the_error_of_the_gps(shared_sigma_m):
    state, sent = follow(partial(passing, gap_m=1.1, shared_sigma_m=shared_sigma_m), 10)
    assert state == "locked on track 1"
    assert sent[9.8] == pytest.approx([5.32, 0, 0], abs=0.01)


@pytest.mark.parametrize("gap_m", [0.3, 1.5, 3])
def test_an_exchange_of_targets_ends_the_lock_before_the_wrong_one_is_sent(gap_m):
    state, sent = follow(partial(passing, gap_m=gap_m, exchanged=True), 10)
    assert "lost" in state
    assert 5 < max(sent) <= 6


def test_a_track_that_slides_to_one_that_has_just_ended_loses_the_lock():
    def scene(t):
        return eastward(t, [0, 2]) if t < 5 else eastward(t, [min(2.5 * (t - 5), 2)])

    state, sent = follow(scene, 8)
    assert state == "target lost: another came too close"
    assert max(north_m for _, north_m, _ in sent.values()) < 1


def test_a_doubtful_track_is_passed_over_and_one_that_turns_doubtful_is_lost():
    def scene(t):
        seen = eastward(t, [5, 15])
        seen.tracks.existence = np.array([0.8, 0.99 if t < 5 else 0.4])
        return seen

    state, sent = follow(scene, 7)
    assert state == "target lost: it may be a ghost"
    assert {round(north_m) for _, north_m, _ in sent.values()} == {15}


@pytest.mark.parametrize(("existence", "resumes"), [(0.99, True), (0.7, False)])
def test_a_lock_waits_in_silence_for_someone_who_stands_unseen(existence, resumes):
    def scene(t):
        seen = prediction(t, [0, 5, 0], (0, 0, 0), origin=ZURICH, coast=t - 4 if 4 < t < 9 else 0)
        seen.tracks.existence = np.array([existence if 4 < t < 9 else 0.99])
        return seen

    _, sent = follow(scene, 12)
    assert not any(5.1 < t < 9 for t in sent)
    assert (max(sent) > 11) == resumes


def name_passes(t, gap_m):
    """At 5 s the fusion finds that the tag is the other walker's. The id stays with the name."""
    seen = eastward(t, [0, gap_m] if t < 5 else [gap_m, 0], ids=[1, 2 if t < 5 else 3], names={1: "aabbcc001122"})
    seen.sensors = [(0, 1), (0,)]
    return seen


@pytest.mark.parametrize(("gap_m", "pause_s"), [(3, 0), (8, 2)])
def test_a_tag_is_followed_to_the_track_that_takes_its_name_but_a_rule_is_not(gap_m, pause_s):
    _, sent = follow(partial(name_passes, gap_m=gap_m), 10, tag="AA:BB:CC:00:11:22")
    assert sent[9.8][1] == pytest.approx(gap_m, abs=0.01)
    assert pause_s <= min(t for t in sent if t >= 5) - 5 <= pause_s * 1.5
    state, sent = follow(partial(name_passes, gap_m=gap_m), 10)
    assert "lost" in state and max(sent) < 5
