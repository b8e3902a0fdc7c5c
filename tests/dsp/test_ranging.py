import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import loadmat
from scipy.optimize import least_squares
from scipy.signal import butter, lfilter
from support.wire import LOW_POWER_PROFILE, decode

from noctule.edge.dsp._tones import ToneFit
from noctule.edge.dsp.ranging import Ranger, beat_ranges
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, Sweep
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.radar_profile import parse_profile

RATE_HZ, SLOPE = 6.4e6, 32e12
PAPER = BeatRadar(Sweep(RATE_HZ, SLOPE, 77e9), 256, noise=10**-0.5)
URAD = BeatRadar(Sweep(200e3, 240e9, 24.005e9), 200, triangular=True, noise=3, leakage=300, leakage_range_m=0.4)


def tone(range_m, samples=256):
    return np.exp(2j * np.pi * (2 * SLOPE * range_m / 299_792_458) * np.arange(samples) / RATE_HZ)


@pytest.mark.parametrize(
    ("changes", "limit_mm"),
    [
        ({}, 1.1),
        ({"echoes": 3}, 1.3),
        ({"interference": 20}, 1.2),
        ({"interference": 2}, 1.2),
        ({"interference": 20, "interference_samples": 80}, 2.0),
        ({"leakage": 30, "leakage_range_m": 0.15}, 1.2),
        ({"leakage": 300, "leakage_range_m": 0.1}, 1.2),
        ({"is_complex": False}, 2.1),
        ({"antennas": 4}, 0.55),
    ],
)
def test_range_is_near_the_bound_and_its_variance_is_honest(changes, limit_mm):
    radar, ranger, rng = replace(PAPER, **changes), Ranger(), np.random.default_rng(5)
    truths = rng.uniform(1, 6, 200)
    found = [ranger.step(radar.frame([Reflector(truth)], rng)) for truth in truths]
    errors = [echoes.values[0, 0] for echoes in found] - truths
    assert np.sqrt(np.mean(errors**2)) < limit_mm / 1000
    assert 0.7 < np.mean(errors**2 / [echoes.variances[0, 0] for echoes in found]) < 1.4
    assert radar.echoes or all(len(echoes.values) == 1 for echoes in found)


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_fit_agrees_with_a_general_solver(is_complex):
    rng = np.random.default_rng(6)
    turns = (np.arange(100) - 49.5) / 100
    rows = rng.normal(size=(2, 3)) @ np.exp(2j * np.pi * np.outer([11.2, 12.5, 30.7], turns))
    rows += rng.normal(0, 0.01, (2, 200)).view(complex)
    rows = rows if is_complex else rows.real.copy()
    kept = np.ones(100, bool)
    kept[:3] = kept[40:52] = False

    def residual(cells):
        columns = np.exp(2j * np.pi * np.outer(turns[kept], [*np.linspace(-1.5, 1.5, 7), *cells]))
        columns = columns if is_complex else np.hstack((columns, columns.conj()))
        left = rows.T[kept] - columns @ np.linalg.lstsq(columns, rows.T[kept], rcond=1e-10)[0]
        return np.concatenate((left.real, left.imag)).ravel()

    reference = least_squares(residual, [11.2, 12.5, 30.7])
    fit = ToneFit(rows, 8)
    fit.blank((~kept).view(np.uint8))
    fit.seed(np.array([11.0, 12.8, 30.5]))
    fit.refine()
    fit.refine()
    figures, _ = fit.tones(np.full(200 if is_complex else 101, 4.0 if is_complex else 2.0))
    assert figures[0] == pytest.approx(reference.x, abs=1e-4)
    assert figures[1] == pytest.approx(np.diag(np.linalg.inv(reference.jac.T @ reference.jac)), rel=0.02)
    assert np.sum(np.abs(fit.residual) ** 2) == pytest.approx(2 * reference.cost, rel=1e-3)


def test_clean_targets_come_exactly_and_strongest_first():
    signal = 0.2 * tone(2.0) + tone(7.3) + 0.003 * tone(11.0) + 2000
    for variant in (signal, signal.real, signal.real + 0j, signal * 1e-200, np.stack((signal, 1j * signal))):
        assert beat_ranges(variant, RATE_HZ, SLOPE) == pytest.approx([7.3, 2.0, 11.0], abs=1e-4)
    assert beat_ranges(signal.conj(), RATE_HZ, -SLOPE, 2.5, max_range_m=10) == pytest.approx([7.3], abs=1e-4)


def test_complex_sampling_reaches_past_half_the_rate_but_an_image_is_no_target():
    assert beat_ranges(tone(22.0), RATE_HZ, SLOPE) == pytest.approx([22.0], abs=1e-4)
    assert beat_ranges(tone(5.0) + 0.1 * tone(5.0).conj(), RATE_HZ, SLOPE) == pytest.approx([5.0], abs=1e-4)


@pytest.mark.parametrize(
    "radar",
    [PAPER, URAD, replace(PAPER, is_complex=False, samples=64), replace(PAPER, antennas=3, interference=20, leakage=9)],
)
def test_noise_and_leakage_give_no_target(radar):
    rng, ranger = np.random.default_rng(7), Ranger()
    assert not any(len(ranger.step(radar.frame([], rng)).values) for _ in range(300))


def test_noise_that_a_filter_has_shaped_seldom_gives_a_target():
    noise = lfilter(*butter(4, 0.3), np.random.default_rng(9).normal(size=(100, 400)))[:, -256:]
    assert sum(len(beat_ranges(row, RATE_HZ, SLOPE)) > 0 for row in noise) <= 6


def test_a_wrong_start_among_close_echoes_is_undone():
    rng, ranger = np.random.default_rng(10), Ranger()
    radar = replace(PAPER, echoes=2, echo_delays_m=(0.12, 0.3), echo_gains=(0.1, 0.4))
    errors = [
        ranger.step(radar.frame([Reflector(truth)], rng)).values[0, 0] - truth for truth in rng.uniform(1, 6, 300)
    ]
    assert np.abs(errors).max() < 0.015


def test_a_triangular_sweep_pairs_several_targets():
    targets = [Reflector(30, -12, 0.5, 60), Reflector(12, 3, -0.3, 40), Reflector(36, 20, -0.8, 30)]
    radar, ranger, rng = replace(URAD, antennas=4), Ranger(), np.random.default_rng(8)
    found = [ranger.step(radar.frame(targets, rng)) for _ in range(60)]
    errors = np.array([each.values for each in found]) - [(t.range_m, t.azimuth_rad, t.speed_mps) for t in targets]
    assert (np.abs(errors) < (0.01, 0.01, 0.05)).all()
    assert np.mean(errors**2 / [each.variances for each in found], axis=(0, 1)) == pytest.approx([1, 1, 1], abs=0.4)


def test_calibration_and_limits_apply():
    frame = replace(PAPER, noise=0, antennas=2).frame([Reflector(4.18), Reflector(9)], np.random.default_rng(0))
    frame.up[1] *= 1j
    settings = RangingSettings(range_bias_m=0.1, range_scale=1.02, antenna_phases_deg=(0, 90), max_range_m=5)
    assert Ranger(settings).step(frame).values == pytest.approx(np.array([[4, 0, np.nan]]), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("signal", [[], [1.0], np.arange(9), np.zeros(256), np.full(256, 4095), np.arange(256.0)])
def test_degenerate_signals_have_no_targets(signal):
    assert beat_ranges(signal, RATE_HZ, SLOPE).shape == (0,)
    rows = np.atleast_2d(signal)
    assert Ranger().step(BeatFrame(0, PAPER.sweep, rows, rows)).values.shape == (0, 3)


def test_a_clipped_signal_keeps_its_target_first():
    assert beat_ranges(np.clip(tone(3.0).real, -0.2, 0.2), RATE_HZ, SLOPE)[0] == pytest.approx(3.0, abs=0.003)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([np.nan] * 99, 1, 1), "NaN"), ((tone(1), 1, 0), "slope"), ((tone(1), -1, 1), "rate"), ((1.0, 1, 1), "1-D")],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(NoctuleError, match=message):
        beat_ranges(*arguments)


@pytest.mark.filterwarnings("error")
@given(arrays(float, st.tuples(st.just(4), st.integers(0, 90)), elements=st.floats(-1e300, 1e300)), st.booleans())
def test_any_finite_frame_gives_finite_echoes(rows, is_complex):
    rows = rows + 1j * rows[::-1, ::-1] if is_complex else rows
    echoes = Ranger().step(BeatFrame(0, URAD.sweep, rows[:2], rows[2:]))
    assert np.isfinite(echoes.values).all()
    assert (echoes.variances > 0).all()
    assert np.isfinite(beat_ranges(rows[0], 1.0, 1.0)).all()


@pytest.mark.parametrize("samples", [1800, 2000])
def test_finds_the_real_building_and_cables(recordings, samples):
    folder = recordings / "radar/sband-fmcw-known-range"
    for name, facts in json.loads((folder / "expected.json").read_text())["captures"].items():
        slope = (facts["f_stop_hz"] - facts["f_start_hz"]) / facts["ramp_s"]
        ranges = beat_ranges(loadmat(folder / name)["data_read"].ravel()[:samples], facts["sample_rate_hz"], slope)
        distance_m = ranges[0] * facts["range_to_stated_distance_factor"]
        assert distance_m == pytest.approx(facts["hann_fft_peak_distance_m"], abs=0.4), name


def test_a_real_cars_speed_agrees_with_its_change_of_range(recordings):
    rows = np.loadtxt(recordings / "radar/urad-24ghz-triangular/IQ_0_1024_sweeps.txt", skiprows=460, max_rows=150)
    ramps = (rows[:, :400] + 1j * rows[:, 400:800]).reshape(-1, 2, 1, 200)
    ranger = Ranger()
    found = [ranger.step(BeatFrame(0, URAD.sweep, *sweep)).values for sweep in ramps]
    assert min(values[:, 0].min() for values in found) > 3
    car = [
        (t, r, v)
        for t, values in zip(rows[:, 800], found, strict=True)
        for r, _, v in values
        if r > 27 and -12 < v < -4
    ]
    t, ranges, speeds = np.transpose(car)
    assert len(car) > 90
    assert np.median(speeds) == pytest.approx(np.polyfit(t - t[0], ranges, 1)[0], abs=0.6)


def test_a_low_power_radar_gives_azimuth_only_once_its_antennas_are_set():
    profile = parse_profile(LOW_POWER_PROFILE.replace("guiMonitor 2", "guiMonitor 0"))
    sent = BeatRadar(profile.sweep, 128, antennas=6).frame([Reflector(2, 0, 0.4, 200)], np.random.default_rng(0), 1)
    sent.up = sent.up.real
    [frame], _ = decode("ti", [ti.encode(sent, "low-power")], profile=profile)
    assert Ranger().step(frame).values[0, :2] == pytest.approx([2, np.nan], abs=0.02, nan_ok=True)
    row = RangingSettings(antennas=tuple((-x, 0) for x in range(6)))
    assert Ranger(row).step(frame).values[0, :2] == pytest.approx([2, 0.4], abs=0.02)


def test_a_column_is_one_antennas_samples_and_transposed_rows_are_refused():
    beat = np.exp(2j * np.pi * (2 * 3.0 * 32e12 / 3e8) * np.arange(256) / 6.4e6)
    assert beat_ranges(beat[:, None], 6.4e6, 32e12)[0] == pytest.approx(3.0, abs=0.01)
    with pytest.raises(NoctuleError, match="transpose"):
        beat_ranges(np.column_stack([beat] * 4), 6.4e6, 32e12)
