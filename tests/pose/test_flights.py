import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.flights import (
    false_tracks_over_ground,
    ground_frames,
    over_ground,
    real_flight,
    simulated_flight,
    still_target_errors,
)

from noctule.calibration.mount import fit_mount
from noctule.edge import NoctuleError, Pipeline, load_settings
from noctule.edge.scoring import CHI_SQUARED_95


@pytest.mark.parametrize("log", ["dronekit-copter/flight.tlog", "arduleader-plane/test.tlog"])
def test_a_still_target_stays_still_along_a_real_flight(recordings, log):
    rows, frames = still_target_errors(real_flight(recordings / "mavlink" / log, 60), 60, np.random.default_rng(0))
    error_m, distance, _, speed_distance, _ = rows.T
    assert np.median(error_m) < 1.5
    assert 0.8 * frames < len(rows) < 1.2 * frames
    assert np.mean(distance < CHI_SQUARED_95[3]) >= 0.95
    assert np.mean(speed_distance < CHI_SQUARED_95[3]) >= 0.9


def test_a_still_target_stays_put_with_a_fast_attitude_stream():
    random = np.random.default_rng(1)
    rows, frames = still_target_errors(simulated_flight(random, 20), 20, random)
    assert set(rows[:, 4]) == {1}
    assert len(rows) > 0.95 * frames
    assert (rows[:, [0, 2]].mean(axis=0) < [0.1, 0.15]).all()


@pytest.mark.parametrize(
    ("mount_deg", "delay_s", "max_speed_mps"), [((3, -35, -2), 0.085, None), ((170, -88, 10), 0.03, 3.0)]
)
def test_mount_calibration_recovers_angles_and_delay(mount_deg, delay_s, max_speed_mps):
    random, lever_m = np.random.default_rng(2), (0.0, 0.2, -0.1)
    flight = simulated_flight(random, 40)
    inputs = flight.inputs(ground_frames(flight, random, 40, mount_deg, delay_s, lever_m, max_speed_mps))
    found = fit_mount(inputs, load_settings(flags={"mount": {"offset_m": lever_m}}), max_speed_mps or np.inf).mount
    true, fitted = Rotation.from_euler(
        "ZYX", [mount_deg, (found.yaw_deg, found.pitch_deg, found.roll_deg)], degrees=True
    )
    assert np.degrees((true.inv() * fitted).magnitude()) < 1
    assert (found.delay_s, found.offset_m) == (pytest.approx(delay_s, abs=0.01), lever_m)


def test_a_hover_is_refused_rather_than_fitted():
    random = np.random.default_rng(3)
    flight = simulated_flight(random, 15, reach_m=(0.05, 0, 0))
    with pytest.raises(NoctuleError, match="fly forward, back and to both sides"):
        fit_mount(flight.inputs(ground_frames(flight, random, 15, (0, -30, 0), 0.05)), load_settings())


def test_the_stated_doubt_in_a_mount_matches_its_errors():
    scores = []
    for seed in range(200, 205):
        random = np.random.default_rng(seed)
        flight = simulated_flight(random, 40)
        fit = fit_mount(flight.inputs(ground_frames(flight, random, 40, (3, -35, -2), 0.06)), load_settings())
        scores.append((fit.mount.delay_s - 0.06) / fit.delay_sigma_s)
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 2


def test_a_node_whose_compass_is_off_makes_no_tracks_of_the_ground():
    flight = simulated_flight(np.random.default_rng(4), 10, reach_m=(20, 20, 1.5))
    off, on = (
        false_tracks_over_ground(flight, 10, np.random.default_rng(0), 20, correct_pose=each) for each in (False, True)
    )
    assert (off > 2, on) == (True, 0)


@pytest.mark.parametrize("log", ["dronekit-copter/flight.tlog", "arduleader-plane/test.tlog"])
def test_a_compass_error_is_learnt_from_slow_real_telemetry(recordings, log):
    tracks, learnt_deg = over_ground(real_flight(recordings / "mavlink" / log, 60), 60, np.random.default_rng(0), 10)
    assert (tracks, learnt_deg) == (0, pytest.approx(10, abs=1))


def test_a_node_starts_from_the_stated_accuracy_of_its_compass_and_learns_a_better_one():
    random = np.random.default_rng(5)
    flight = simulated_flight(random, 8, reach_m=(20, 20, 1.5))
    pipeline = Pipeline(load_settings(flags={"pose": {"heading_sigma_deg": 10}, "mount": {"pitch_deg": -35}}))
    frames = [(t, points[: 30 * (t > 2)]) for t, points in ground_frames(flight, random, 8, (0, -35, 0), 0)]
    variances = [pipeline.extrinsics.corrector.heading_variance for _ in pipeline.run(flight.inputs(frames))]
    first_deg, *_, last_deg = np.degrees(np.sqrt(variances))
    assert first_deg == pytest.approx(10, rel=0.05)
    assert last_deg < first_deg / 3
