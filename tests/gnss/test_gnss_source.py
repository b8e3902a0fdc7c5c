import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from support.fixes import ORIGIN, coverage, follow, make_source, rms, to_fixes

from noctule.edge import load_settings
from noctule.edge.config import Settings
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.edge.sim.gnss import coloured_noise, drive, manoeuvring_track, track_of
from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols import nmea
from noctule.firmware_bridge.settings import SensorSettings


def road(times_s, speed_mps=12.0):
    return np.outer(times_s, [0.6 * speed_mps, 0.8 * speed_mps])


def noisy(truth_m, size_m, exponent=0, seed=0):
    return truth_m + size_m * coloured_noise(np.random.default_rng(seed), len(truth_m), truth_m.shape[1], exponent)


def test_the_first_fix_is_a_track():
    table = make_source().step(5.0, to_fixes([[3.0, 4.0, 5.0]])[0])
    assert table.ids.tolist() == [1]
    np.testing.assert_allclose(table.states[0], [3, 4, 5, 0, 0, 0], atol=1e-6)
    assert 1 < table.covariances[0, 0, 0] < 10 < table.covariances[0, 3, 3]


@pytest.mark.parametrize("kind", ["still", "walker", "car", "legs"])
@pytest.mark.parametrize(("rate_hz", "exponent", "most"), [(1, 0, 0.9), (1, 1, 1.0), (10, 0, 0.6), (10, 1, 0.95)])
def test_noise_is_learned_and_reduced(kind, rate_hz, exponent, most):
    times_s = np.arange(400) / rate_hz
    truth_m = track_of(kind, np.random.default_rng(1), len(times_s), 1 / rate_hz)
    fixes_m = noisy(truth_m, 2.0, exponent)
    states, covariances = follow(times_s, fixes_m)
    assert rms(states[:, :2] - truth_m) < most * rms(fixes_m - truth_m)
    assert coverage(states[:, :2] - truth_m, covariances) > 0.9


@pytest.mark.parametrize("scale", [0.1, 1, 8])
def test_smooth_fixes_pass_unchanged_and_give_the_velocity(scale):
    times_s = np.arange(600) / 10
    truth_m = scale * manoeuvring_track(np.random.default_rng(2), len(times_s), 0.1)
    fixes_m = noisy(truth_m, 0.003) + np.array([1.5, -1.0])
    states, covariances = follow(times_s, fixes_m)
    np.testing.assert_allclose(states[:, :2], fixes_m, atol=1e-6)
    assert rms((states[:, 3:5] - np.gradient(truth_m, times_s, axis=0))[5:-1]) < 0.03 + 0.02 * scale
    assert coverage(states[:, :2] - truth_m, covariances) == 1  # the bias shows in no fix


def test_quality_and_hdop_set_the_uncertainty():
    times_s = np.arange(30.0)
    kinds = [{"quality": 4}, {"quality": 5}, {"hdop": 0.5}, {"hdop": 99.99}, {"hdop": 4.0}]
    sigmas_m = [follow(times_s, road(times_s), **fields)[1][-1, 0, 0] ** 0.5 for fields in kinds]
    np.testing.assert_allclose(sigmas_m, [0.03, 0.7, 1.44, 1.8, 7.2], rtol=0.05)


@pytest.mark.parametrize("rate_hz", [1, 10])
@pytest.mark.parametrize("noise_m", [0.01, 1.0])
@pytest.mark.parametrize("offsets_m", [[80], [80, 80, 80], [90, -200, 400], [3e4]])
def test_a_brief_jump_is_ignored(rate_hz, noise_m, offsets_m):
    times_s = np.arange(100) / rate_hz
    fixes_m = noisy(road(times_s), noise_m)
    fixes_m[60 : 60 + len(offsets_m), 0] += offsets_m
    states, _ = follow(times_s, fixes_m)
    assert np.abs(states[50:, :2] - road(times_s)[50:]).max() < 0.5 + 5 * noise_m
    assert np.abs(states[50:, 3:5] - [7.2, 9.6]).max() < 0.3 + 2 * noise_m


@pytest.mark.parametrize("kind", ["walker", "legs"])
@pytest.mark.parametrize("size_m", [8, 25])
def test_outliers_that_pass_for_manoeuvres_never_carry_the_track_away(kind, size_m):
    rng, times_s = np.random.default_rng(8), np.arange(1200.0)
    truth_m = track_of(kind, rng, len(times_s))
    fixes_m = noisy(truth_m, 1.0, 4) + size_m * rng.standard_normal(truth_m.shape) * (rng.random((1200, 1)) < 0.05)
    assert rms(follow(times_s, fixes_m)[0][:, :2] - truth_m) <= rms(fixes_m - truth_m)


def test_a_lasting_jump_is_believed_and_meanwhile_within_the_region():
    times_s = np.arange(200) / 10
    fixes_m = noisy(road(times_s), 0.01)
    fixes_m[100:, 1] += 50
    states, covariances = follow(times_s, fixes_m)
    np.testing.assert_allclose(states[:149, :2], road(times_s)[:149], atol=0.1)
    np.testing.assert_allclose(states[151:, :2], fixes_m[151:], atol=0.1)
    assert coverage(states[:, :2] - fixes_m, covariances) == 1
    assert np.abs(states[20:, 3:5] - [7.2, 9.6]).max() < 0.2


def with_velocity(fixes_m, velocities_mps, **fields):
    speeds, courses = np.hypot(*velocities_mps.T), np.degrees(np.arctan2(*velocities_mps.T))
    rows = zip(to_fixes(fixes_m), speeds.tolist(), courses.tolist(), strict=True)
    return [dataclasses.replace(fix, **{"speed_mps": v, "course_deg": course} | fields) for fix, v, course in rows]


def sigmas_and_errors(times_s, fixes, truth_m):
    source = make_source()
    tables = [source.step(t, fix) for t, fix in zip(times_s.tolist(), fixes, strict=True)]
    errors_m = np.array([each.states[0, :2] for each in tables]) - truth_m
    return np.column_stack([[each.covariances[0, 0, 0] ** 0.5 for each in tables], errors_m])


@pytest.mark.parametrize(("kind", "size_m"), [("still", 20), ("still", 80), ("walker", 80)])
def test_slow_error_that_the_receivers_velocity_lacks_widens_the_region(kind, size_m):
    rng, times_s = np.random.default_rng(5), np.arange(2000.0)
    truth_m = track_of(kind, rng, len(times_s))
    errors_m = gaussian_filter1d(rng.normal(size=truth_m.shape), 20, axis=0)
    velocities_mps = np.gradient(truth_m, axis=0) + rng.normal(0, 0.1, truth_m.shape)
    fixes = with_velocity(truth_m + size_m * errors_m / errors_m.std(), velocities_mps)
    sigmas_m, *errors_m = sigmas_and_errors(times_s, fixes, truth_m)[200:].T
    assert np.mean(np.hypot(*errors_m) < CHI_SQUARED_95[2] ** 0.5 * sigmas_m) > 0.85
    assert np.median(sigmas_m) < 2.5 * size_m


@pytest.mark.parametrize("kind", ["walker", "car", "piloted drone", "banking drone"])
@pytest.mark.parametrize("fields", [{}, {"course_deg": math.nan}, {"speed_mps": 0.0}])
def test_a_good_receivers_region_stays_though_its_velocity_is_late_or_lacking(kind, fields):
    times_s = np.arange(600.0)
    truth_m = track_of(kind, np.random.default_rng(6), len(times_s))
    late_mps = np.gradient(truth_m, axis=0)[np.maximum(np.arange(600) - 1, 0)]
    fixes = with_velocity(noisy(truth_m, 0.5, 2), late_mps, **fields)
    assert np.quantile(sigmas_and_errors(times_s, fixes, truth_m)[:, 0], 0.9) < 2


def test_a_held_position_gains_nothing_from_a_better_hdop():
    source, times_s = make_source(), np.arange(60.0)
    follow(times_s[:30], road(times_s[:30]), source, hdop=2.0)
    _, covariances = follow(times_s[30:], road(np.full(30, 29.0)), source, hdop=0.8)
    assert covariances[-1, 0, 0] ** 0.5 == pytest.approx(2 * 2.0 * 1.8, rel=0.02)


def test_the_first_fixes_after_an_outage_are_trusted_less():
    times_s = np.r_[0:30, 60:260].astype(float)
    sigmas_m = follow(times_s, road(times_s))[1][[29, 30, -1], 0, 0] ** 0.5
    np.testing.assert_allclose(sigmas_m, [1.8, 3.6, 1.8], rtol=0.02)
    minutes_s = 60 * np.arange(10.0)
    assert follow(minutes_s, road(minutes_s))[1][-1, 0, 0] ** 0.5 == pytest.approx(1.8, rel=0.02)


@pytest.mark.parametrize("log", ["sim33-static/GPS-20170525T163439.txt", "static-poor-sky/east_gnss.csv"])
def test_real_poor_receivers_are_mostly_within_their_region(recordings, log):
    tables = [each.tracks for each in Pipeline().run(read_inputs(recordings / "gnss" / log, Settings()))]
    states, covariances = (np.array([getattr(t, name)[0] for t in tables]) for name in ("states", "covariances"))
    half = len(states) // 2
    assert coverage((states - states.mean(axis=0))[half:], covariances[half:]) > 0.8


def test_rmc_gives_its_velocity_to_its_own_epoch_and_the_next():
    body = b"GPRMC,000001,A,4730.0,N,00815.0,E,10.0,45.5,010126,,"
    rmc = b"$%s*%02X\r\n" % (body, np.bitwise_xor.reduce(list(body)))
    gga = [nmea.encode(Fix(47.5, 8.25, 400), t) for t in range(4)]
    fixes = [each[0] for each in nmea.NmeaDecoder(SensorSettings()).feed(b"".join([gga[0], rmc, *gga[1:]]))]
    np.testing.assert_allclose([fix.speed_mps for fix in fixes], [np.nan, 5.1444, 5.1444, np.nan], rtol=1e-4)
    assert fixes[1].course_deg == 45.5


def test_a_jump_to_a_better_fix_is_believed_at_once():
    source, times_s = make_source(), np.arange(50) / 10
    follow(times_s[:40], road(times_s[:40]) + 20, source)
    states, _ = follow(times_s[40:], road(times_s[40:]), source, quality=4)
    np.testing.assert_allclose(states[:, :2], road(times_s[40:]), atol=1e-3)


def test_a_wild_first_fix_and_a_sudden_reversal_are_outlived():
    times_s = np.arange(100) / 10
    fixes_m = road(5 - np.abs(times_s - 5))
    fixes_m[0] += 5000
    states, _ = follow(times_s, fixes_m)
    np.testing.assert_allclose(states[:, :2], fixes_m, atol=1e-3)
    np.testing.assert_allclose(states[56:, 3:5], np.tile([-7.2, -9.6], (44, 1)), atol=0.1)


def test_an_outage_in_a_long_turn_is_bridged():
    source, times_s = make_source(), np.arange(1200) / 10

    def circle(t):
        return 100 * np.column_stack([np.cos(0.2 * t), np.sin(0.2 * t)])

    follow(times_s, noisy(circle(times_s), 0.005), source)
    end_s = times_s[-1:] + 5
    table = source.coast(end_s[0])
    assert np.linalg.norm(table.states[0, :2] - circle(end_s)) < 7  # a straight line misses by 49 m
    assert table.coasting_s[0] == pytest.approx(5)
    assert np.isnan(table.measured_m).all()
    assert len(source.coast(end_s[0] + 30).ids) == 0
    states, _ = follow(end_s + 60, circle(end_s + 60), source)
    np.testing.assert_allclose(states[:, :2], circle(end_s + 60), atol=0.1)


def test_braking_ends_at_rest():
    source, times_s = make_source(), np.arange(90) / 10
    follow(times_s, np.outer(20 * times_s - times_s**2, [1, 0]), source)
    assert source.coast(20.0).states[0, 0] == pytest.approx(100, abs=3)
    coasted_m = [source.coast(times_s[-1] + dt).states[0, :2] for dt in (1, 2, 3)]
    np.testing.assert_allclose(source.coast(times_s[-1]).states[0, :2] + source.ahead(1.0, 3), coasted_m, atol=1e-6)


def test_coasting_changes_no_estimate():
    plain, watched = make_source(), make_source()
    for t, fix, _ in drive(40):
        watched.coast(t + 3)
        assert np.array_equal(plain.step(t, fix).states, watched.step(t, fix).states)


def test_the_receivers_clock_spaces_the_fixes_through_midnight_and_a_reset():
    source, times_s = make_source(), np.arange(100) / 10
    came_s = times_s + np.random.default_rng(0).uniform(0, 0.06, 100) * (np.abs(times_s - 7) > 0.15)
    utc_s = np.where(times_s < 7, (86397 + times_s) % 86400, 500 + times_s)
    for index, fix in enumerate(to_fixes(road(times_s))):
        table = source.step(came_s[index], dataclasses.replace(fix, utc_s=utc_s[index]))
        assert index < 3 or np.abs(table.states[0, 3:5] - [7.2, 9.6]).max() < 0.01


def test_height_is_followed_and_may_be_missing():
    source, times_s = make_source(), np.arange(80.0)
    fixes = to_fixes(np.outer(times_s, [3, 0, 2]))
    flat = [dataclasses.replace(fix, alt=math.nan) for fix in fixes]
    tables = [source.step(t, fix) for t, fix in zip(times_s, flat[:5] + fixes[5:30] + flat[30:], strict=True)]
    assert tables[4].covariances[0, 2, 2] > 1e3 > tables[29].covariances[0, 2, 2]
    np.testing.assert_allclose(tables[32].states[0], [96, 0, 64, 3, 0, 2], atol=0.05)
    assert tables[-1].covariances[0, 2, 2] > 1e3
    assert tables[-1].states[0, 5] == pytest.approx(0, abs=1e-3)  # the ground curves away


def test_a_second_receiver_helps_and_may_outlast_the_first():
    times_s = np.arange(400.0)
    truth_m = manoeuvring_track(np.random.default_rng(3), 400)
    first_m, second_m = noisy(truth_m, 2.0, 1, seed=1), noisy(truth_m, 2.0, 1, seed=2)
    node, positions_m = Pipeline(load_settings(flags={"pose": {"origin": ORIGIN}, "more_sensors": [{}]})), []
    for t, one, other in zip(times_s, to_fixes(first_m), to_fixes(second_m), strict=True):
        if t < 300:
            node.step(t, one)
        (state,) = node.step(t, other, sensor=1)[0].tracks.states
        positions_m.append(state[:2])
    errors_m = positions_m - truth_m
    assert rms(errors_m[:300]) < 0.8 * rms((follow(times_s, first_m)[0][:, :2] - truth_m)[:300])
    assert rms(errors_m[300:]) < 1.05 * rms((second_m - truth_m)[300:])


def test_repeated_and_impossible_fixes_are_counted():
    source = make_source()
    assert source.step(1.0, Fix(47, 8)) is not None
    bad = [(1.0, Fix(47, 8)), (0.5, Fix(47, 8)), (2.0, Fix(math.nan, 8)), (2.0, Fix(91, 8)), (math.inf, Fix(47, 8))]
    assert [source.step(t, fix) for t, fix in bad] == [None] * 5
    assert source.dropped_frames == 5


NEAR = st.floats(-1e-4, 1e-4) | st.floats(-40, 40) | st.just(0.0)
STEPS = st.tuples(st.sampled_from([0.001, 0.1, 1, 1, 30, 3000, 1e5]), NEAR, NEAR, *[st.floats(0, 50) | st.floats()] * 4)


@given(st.lists(st.tuples(STEPS, st.integers(0, 9)), min_size=1, max_size=30))
def test_any_fixes_give_a_finite_state_and_a_sound_covariance(steps):
    source, t = make_source(), 0.0
    for (dt, north, east, alt, hdop, speed, course), quality in steps:
        t += 1.01 * dt
        for table in (
            source.step(t, Fix(47 + north, 8 + east, alt, quality, None, hdop, 0.0, math.nan, speed, course)),
            source.coast(t + 4),
        ):
            assert np.isfinite(table.states).all()
            sigmas = np.sqrt(np.diag(table.covariances[0]))
            assert np.linalg.eigvalsh(table.covariances[0] / np.outer(sigmas, sigmas)).min() > -1e-9


@pytest.mark.parametrize("exponent", [0, 1, 2])
def test_simulated_noise_has_its_size_and_slope(exponent):
    noise = coloured_noise(np.random.default_rng(0), 256, 1000, exponent)
    power = np.mean(np.abs(np.fft.rfft(noise, axis=0)) ** 2, axis=1)
    assert noise.std() == pytest.approx(1, abs=0.03)
    assert np.polyfit(np.log(np.arange(1, 129)), np.log(power[1:]), 1)[0] == pytest.approx(-exponent, abs=0.03)


def test_the_real_car(recordings):
    rows = np.loadtxt(recordings / "gnss/car-10hz-rtk/Data.txt", skiprows=1)
    source, states, covariances, coasted_m = make_source(), [], [], []
    for index, (t, fix) in enumerate(zip(rows[:, 0], to_fixes(rows[:, 1:3], hdop=0.5), strict=True)):
        table = source.step(t, fix)
        states.append(table.states[0])
        covariances.append(table.covariances[0])
        if index % 5 == 0:
            coasted_m.append(source.coast(t + 5).states[0, :2])
    errors_m = np.array(states)[:, :2] - rows[:, 3:5]
    assert np.linalg.norm(errors_m, axis=1).mean() <= np.linalg.norm(rows[:, 1:3] - rows[:, 3:5], axis=1).mean() + 1e-6
    assert coverage(errors_m, np.array(covariances)) >= 0.9
    assert np.linalg.norm(coasted_m[:-10] - rows[50::5, 3:5], axis=1).mean() <= 4.65
