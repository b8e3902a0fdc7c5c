import math

import numpy as np
import pytest
from support.fields import FIELDS, Field, attitude_errors_deg, steady, with_faults
from support.predictions import prediction

from noctule.edge import Tracker
from noctule.edge.measurements import SensorPose
from noctule.edge.pose._correction import PoseCorrector
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.pose.settings import MountSettings, PoseSettings
from noctule.edge.sim.points import cars, walkers


def corrector(max_doppler_mps=None, **keywords):
    return PoseCorrector(*np.radians([2, 3]), 0.05, math.radians(30), max_doppler_mps or math.inf, **keywords)


def fly(field, seconds, seed=0):
    """A row a frame: the errors of heading and tilt, the stated sigma, and the error of the sensor's own velocity."""
    learner, rows = corrector(field.max_doppler_mps), []
    for t, points, reported, true in field.frames(seconds, seed):
        pose = learner.correct(t, points, reported)
        sigma_deg = math.degrees(math.sqrt(learner.heading_variance + pose.covariance[5, 5]))
        error_mps = math.dist(pose.velocity_mps @ pose.rotation, true.velocity_mps @ true.rotation)
        rows.append((*np.abs(attitude_errors_deg(pose, true)), sigma_deg, error_mps))
    return np.transpose(rows)


@pytest.mark.parametrize(
    "name", ["Compass 10° off", "Compass 45° off", "10°, at 15 m/s, Doppler wraps at 4 m/s", "10°, flying sideways"]
)
def test_a_compass_error_is_found_within_half_a_second(name):
    heading_deg, tilt_deg, sigma_deg, error_mps = fly(FIELDS[name], 4)[:, 5:]
    assert heading_deg.max() < 2
    assert tilt_deg.max() < 1.2
    assert (heading_deg < 2.5 * sigma_deg).all()
    assert np.median(error_mps) < 0.2


def test_a_radar_without_elevation_corrects_the_heading_and_leaves_the_tilt():
    heading_deg, tilt_deg, *_ = fly(FIELDS["10°, no elevation"], 6)[:, 20:]
    assert heading_deg.max() < 3
    assert tilt_deg.max() < 1.2


def test_a_step_of_the_compass_is_taken_out_in_its_own_frame():
    assert fly(Field(compass_deg=lambda t, heading_rad: 15 * (t > 3)), 5)[0].max() < 2.5


def test_an_error_that_changes_with_the_heading_is_followed():
    assert np.median(fly(FIELDS["±15° with the heading, circling in 20 s"], 20)[0]) < 2


def test_a_wrong_pitch_of_the_mount_is_not_taken_for_a_compass_error():
    heading_deg, tilt_deg, *_ = fly(FIELDS["Mount's pitch 8° off"], 10)[:, 50:]
    assert heading_deg.max() < 1.2
    assert tilt_deg.max() < 2.5


def test_a_hover_corrects_the_velocity_and_claims_nothing_of_the_heading():
    heading_deg, _, sigma_deg, error_mps = fly(FIELDS["Velocity 0.8 m/s off, in a hover"], 5)[:, 5:]
    assert heading_deg.max() < 1.2
    assert sigma_deg.min() > 1.9
    assert error_mps.max() < 0.15


def test_what_was_learnt_lasts_over_water_while_its_doubt_grows():
    field = Field(compass_deg=steady(10), ground_points=lambda t: 60 * (t < 4), turn_radps=0.05)
    heading_deg, _, sigma_deg, _ = fly(field, 14)
    assert heading_deg[-1] < 2.5
    assert sigma_deg[-1] > 2 * sigma_deg[39]


@pytest.mark.parametrize("ground_points", [0, 15])
@pytest.mark.parametrize("ship_mps", [(2, 0, 0), (0, -4, 0), (6, 5, 0)])
def test_a_ship_that_fills_the_view_is_not_taken_for_the_ground(ship_mps, ground_points):
    field = Field(
        ground_points=lambda t: 60 if t < 2 else ground_points, ship_points=lambda t: 80 * (t >= 2), ship_mps=ship_mps
    )
    heading_deg, tilt_deg, _, error_mps = fly(field, 5)
    assert max(heading_deg.max(), tilt_deg.max()) < 1.2
    assert error_mps.max() < 0.4


@pytest.mark.parametrize("scene", [{}, {"ground_points": 0, "count": 15}])
def test_a_right_attitude_is_left_alone_among_cars(scene):
    learner = corrector()
    for t, frame, _, pose in cars(10, seed=1, **scene):
        assert np.abs(attitude_errors_deg(learner.correct(t, frame.points, pose), pose)).max() < 0.3


def test_a_crowd_does_not_move_a_vehicle_that_stands():
    learner, pose = corrector(), SensorPose(covariance=np.eye(9) * 1e-4)
    for t, frame, _, _ in walkers(5, seed=2, count=20, furniture=0):
        assert np.linalg.norm(learner.correct(t, frame.points, pose).velocity_mps) < 0.3


def test_zeros_that_stand_for_unknown_doppler_say_nothing():
    learner = corrector()
    for t, points, pose, _ in Field(speed_mps=steady(0.5)).frames(2, 0):
        assert learner.correct(t, points * [1, 1, 1, 0, 1], pose).velocity_mps == pytest.approx(pose.velocity_mps)


@pytest.mark.parametrize("seed", range(5))
def test_absurd_input_gives_a_sound_pose_and_is_soon_forgotten(seed):
    random, learner = np.random.default_rng(seed), corrector(heading_sigma_rad=0.035 * (seed > 0))
    frames = list(Field().frames(5, seed))
    for t, points, pose, _ in frames[:20]:
        wild = np.where(random.random(points.shape) < 0.1, random.choice([np.nan, np.inf, 0, 1e30]), points)
        scales = 10.0 ** random.choice([0, 0, -9, 3, 7], 3)
        given = SensorPose(
            pose.position_m, pose.rotation * scales[0], pose.velocity_mps * scales[1], pose.covariance * scales[2]
        )
        found = learner.correct(t * random.choice([1, -1, 1e9]), wild[: random.integers(60)], given)
        assert np.isfinite([*found.rotation.flat, *found.velocity_mps, learner.heading_variance]).all()
        assert np.linalg.eigvalsh(found.covariance).min() >= 0
    for t, points, pose, true in frames[20:]:
        errors_deg = attitude_errors_deg(learner.correct(t, points, with_faults(pose, 20)), true)
    assert np.abs(errors_deg).max() < 3


def test_the_reported_covariances_follow_what_is_known_of_the_compass():
    extrinsics = Extrinsics(PoseSettings(position_sigma_m=0, heading_sigma_deg=10), MountSettings())
    extrinsics.corrector, ahead = corrector(heading_sigma_rad=extrinsics.heading_sigma_rad), prediction(0, [0, 50, 0])

    def sideways_sigma_m():
        return math.sqrt(extrinsics.with_biases(ahead.tracks, ahead.forecasts)[0][0, 0, 0])

    assert sideways_sigma_m() == pytest.approx(50 * math.radians(10), rel=0.01)
    for t, points, pose, _ in FIELDS["Compass 10° off"].frames(2, 0):
        extrinsics.corrector.correct(t, points, pose)
    assert 0.5 < sideways_sigma_m() < 1.5


def test_a_tracker_makes_no_tracks_of_an_empty_field_when_the_compass_is_10_degrees_off():
    tracker = Tracker()
    for t, frame, _, pose in cars(15, seed=3, count=0):
        assert tracker.step(t, frame.points, with_faults(pose, 10)) == []
    assert math.degrees(tracker.corrector.heading_rad) == pytest.approx(-10, abs=1.5)
