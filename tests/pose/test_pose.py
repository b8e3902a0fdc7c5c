import math

import numpy as np
import pymap3d
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v20 import common
from scipy.spatial.transform import Rotation, Slerp
from support.predictions import prediction

from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.pose import rotations
from noctule.edge.pose.autopilot import AutopilotReader
from noctule.edge.pose.clock import BootClock
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.pose.samples import Attitude, GlobalPosition
from noctule.edge.pose.settings import MountSettings, PoseSettings

SWAP = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])  # north, east, down to east, north, up
angles = st.floats(-math.pi, math.pi)


@given(angles, st.floats(-math.pi / 2, math.pi / 2), angles)
def test_rotations_agree_with_scipy(yaw, pitch, roll):
    rotation = rotations.from_angles(yaw, pitch, roll)
    assert rotation == pytest.approx(SWAP @ Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix() @ SWAP)
    assert rotations.from_angles(*rotations.to_angles(rotation)) == pytest.approx(rotation, abs=1e-9)
    turn = np.array([yaw, pitch, roll]) / 2
    assert rotations.from_vector(turn) == pytest.approx(Rotation.from_rotvec(turn).as_matrix(), abs=1e-9)


def test_a_fixed_node_takes_its_pose_from_the_settings():
    extrinsics = Extrinsics(PoseSettings(position_m=(10, 20, 3), heading_deg=90), MountSettings(pitch_deg=-30))
    pose = extrinsics.pose_at(0)
    assert pose.position_m + pose.rotation @ [0, 6, 0] == pytest.approx([10 + 27**0.5, 20, 0])
    assert not extrinsics.follows_autopilot


class Flight:
    def __init__(self, **mount):
        self.reader, self.extrinsics = AutopilotReader(), Extrinsics(PoseSettings(), MountSettings(**mount))

    def hear(self, message, arrival_s):
        for sample in self.reader.read(message, arrival_s):
            self.extrinsics.add(*sample)

    def report(self, boot_s, arrival_s, yaw=0.0, yaw_rate=0.0, lat=47.0, north_mps=0):
        boot_ms = round(boot_s * 1e3)
        self.hear(common.MAVLink_attitude_message(boot_ms, 0, 0, yaw, 0, 0, yaw_rate), arrival_s)
        position = (round(lat * 1e7), 80_000_000 if lat else 0, 500_000, 0, north_mps * 100, 0, 0, 0)
        self.hear(common.MAVLink_global_position_int_message(boot_ms, *position), arrival_s)


def test_pose_is_interpolated_to_the_measurement_across_south_with_the_lever_arm():
    flight = Flight(offset_m=(0, 1, 0), delay_s=0.1)
    flight.report(10.0, 0.0, yaw=math.pi - 0.1, north_mps=2)
    flight.report(10.2, 0.2, yaw=-math.pi + 0.1, lat=47 + 0.4 / 111_180, north_mps=2)
    pose = flight.extrinsics.pose_at(0.2)
    assert pose.rotation[:, 1] == pytest.approx([0, -1, 0], abs=1e-9)
    assert pose.position_m == pytest.approx([0, 0.2 - 1, 0], abs=0.01)
    assert pose.velocity_mps == pytest.approx([-1, 2, 0], abs=1e-6)


def test_pose_is_carried_on_briefly_with_growing_uncertainty_and_then_withheld():
    flight = Flight()
    flight.report(10.0, 0.0, yaw_rate=0.5, north_mps=3)
    near, far = flight.extrinsics.pose_at(0.1), flight.extrinsics.pose_at(0.4)
    assert (far.position_m[1], rotations.to_angles(far.rotation)[0]) == pytest.approx((1.2, 0.2), abs=1e-6)
    assert (far.covariance.diagonal() > near.covariance.diagonal()).all()
    assert flight.extrinsics.pose_at(0.8) is None


def test_a_backlog_of_messages_is_known_to_be_old():
    flight = Flight()
    flight.report(10.0, 0.0)
    flight.report(10.1, 3.0)
    assert flight.extrinsics.pose_at(3.0) is None


@pytest.mark.parametrize("fault", ["latitude 0", "no fix", "reboot", "NaN attitude"])
def test_faults_are_flagged_and_never_become_positions(fault):
    flight = Flight()
    flight.report(100.0, 0.0)
    if fault == "no fix":
        flight.hear(common.MAVLink_gps_raw_int_message(0, 1, 0, 0, 0, 0, 0, 0, 0, 0), 0.05)
    if fault == "reboot":
        flight.hear(common.MAVLink_attitude_message(5, 0, 0, 0, 0, 0, 0), 0.1)
    elif fault == "NaN attitude":
        flight.hear(common.MAVLink_attitude_message(100_100, math.nan, 0, 0, 0, 0, 0), 0.1)
    else:
        flight.report(100.1, 0.1, lat=0 if fault == "latitude 0" else 47)
    assert flight.extrinsics.pose_at(0.15) is None
    flight.hear(common.MAVLink_gps_raw_int_message(0, 3, 0, 0, 0, 0, 0, 0, 0, 9), 0.2)
    flight.report(0.105 if fault == "reboot" else 100.2, 0.2)
    assert flight.extrinsics.pose_at(0.25).position_m == pytest.approx([0, 0, 0])


def test_timesync_takes_out_the_latency_of_the_link():
    clock, random = BootClock(), np.random.default_rng(0)
    for second in range(30):
        out_s, back_s = 0.02 + random.exponential(0.005, 2)
        clock.exchange(second, 500 + second + out_s, second + out_s + back_s)
        mapped_s = clock.node_time(500 + second + 0.5, second + 0.5 + back_s)
    assert mapped_s == pytest.approx(29.5, abs=0.003)


def test_one_wild_position_is_soon_forgotten():
    flight = Flight()
    for step in range(300):
        flight.report(10 + step / 10, step / 10, lat=-47 if step == 5 else 47)
        assert flight.extrinsics.pose_at(step / 10 + 0.05).covariance.max() < 101**2
    assert flight.extrinsics.pose_at(29.95).covariance.max() < 0.1


@given(st.floats(-90, 90), st.floats(-180, 180), st.tuples(*[st.floats(-3e5, 3e5)] * 2, st.floats(-1e3, 2e4)))
def test_coordinates_lead_back_to_the_same_place_by_pymap3d(lat, lon, position_m):
    (place,) = WorldFrame((lat, lon, 400.0)).to_geodetic(np.array([position_m]))
    assert pymap3d.geodetic2enu(*place, lat, lon, 400.0) == pytest.approx(position_m, abs=1e-4)


@given(st.integers(0, 2**32 - 1))
def test_a_turn_about_any_axis_is_interpolated_as_scipy_does_however_long_the_flight(seed):
    random, extrinsics = np.random.default_rng(seed), Extrinsics(PoseSettings(), MountSettings())
    times, angles = np.arange(300) / 10, random.normal(0, 0.3, (300, 3))
    for t, each in zip(times, angles, strict=True):
        extrinsics.add(t, Attitude(tuple(each), (0, 0, 0)))
        extrinsics.add(t, GlobalPosition((47, 8, 500), (0, 0, 0), None))
    then = random.uniform(26, 29.9)
    expected = Slerp(times, Rotation.from_euler("ZYX", angles))(then).as_matrix()
    assert extrinsics.pose_at(then).rotation == pytest.approx(SWAP @ expected @ SWAP, abs=1e-8)


def test_a_compass_bias_widens_a_far_target_sideways_only():
    pose = PoseSettings(position_sigma_m=2.0, tilt_sigma_deg=0.0, heading_sigma_deg=math.degrees(0.1))
    predicted = prediction(0, [0, 100, 0], sigma=1)
    own, ahead = Extrinsics(pose, MountSettings()).with_biases(predicted.tracks, predicted.forecasts)
    bias = np.diag([4 + 10**2, 4, 4])
    assert own[0, :3, :3] - predicted.tracks.covariances[0, :3, :3] == pytest.approx(bias)
    assert ahead[0, -1] - predicted.forecasts.covariances[0, -1] == pytest.approx(bias)
