import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from noctule.edge.dsp._modes import Splitter
from noctule.edge.dsp.isvmd import isvmd, isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.firmware_bridge.errors import NoctuleError

RATE_HZ = 1000.0
TONES_HZ = np.array([50.0, 100.0, 150.0])


def three_tones(samples, rng, snr_db=10.0):
    tones = np.cos(2 * np.pi * (TONES_HZ[:, None] * np.arange(samples) / RATE_HZ + rng.random((3, 1))))
    return tones, tones.sum(axis=0) + rng.normal(0, np.sqrt(1.5 / 10 ** (snr_db / 10)), samples)


@pytest.mark.parametrize("samples", [256, 1000, 4001])
@pytest.mark.parametrize("snr_db", [10, 60, 300])
def test_finds_exactly_the_three_tones(samples, snr_db):
    rng = np.random.default_rng(samples)
    for _ in range(20):
        tones, signal = three_tones(samples, rng, snr_db)
        result = isvmd(signal, RATE_HZ)
        assert result.frequencies_hz == pytest.approx(TONES_HZ, abs=1.0)
        assert (np.std(result.modes - tones, axis=1) < 0.25).all()


def test_complex_tones_keep_their_sign():
    tones = [[1], [0.05], [0.5]] * np.exp(2j * np.pi * np.outer([-203.3, 41.7, 499.0], np.arange(1000)) / RATE_HZ)
    result = isvmd(tones.sum(axis=0), RATE_HZ)
    assert result.frequencies_hz == pytest.approx([-203.3, 41.7, 499.0], abs=0.1)
    assert (np.linalg.norm(result.modes - tones, axis=1) < 0.2 * np.linalg.norm(tones, axis=1)).all()


@pytest.mark.parametrize("slow_hz", [2, 3, 5, 9])
def test_a_slow_tone_is_no_trend(slow_hz):
    tones = [[1], [1 / 4], [1 / 16]] * np.cos(2 * np.pi * np.outer([slow_hz, 24, 288], np.arange(1000)) / RATE_HZ + 1)
    result = isvmd(tones.sum(axis=0), RATE_HZ)
    assert result.frequencies_hz == pytest.approx([slow_hz, 24, 288], abs=0.5)
    assert np.std(result.modes - tones, axis=1).max() < 0.06


def test_beta_changes_the_modes_whatever_the_amplitude():
    _, signal = three_tones(256, np.random.default_rng(1))
    weak, strong = (isvmd(signal, RATE_HZ, beta=beta).modes for beta in (0.1, 1.0))
    assert np.linalg.norm(strong - weak) > 0.01 * np.linalg.norm(weak)
    for scale in (1e-200, 1e200):
        np.testing.assert_allclose(isvmd(signal * scale, RATE_HZ, beta=1.0).modes / scale, strong, atol=1e-9)


def test_a_mode_minimises_the_l1_and_l2_objective():
    rng = np.random.default_rng(2)
    spectrum = rng.normal(size=64) + 1j * rng.normal(size=64)
    spectrum[16], alpha, beta = 10.0, 30.0, 0.8
    distance = np.abs((np.arange(64) / 64 - 0.25 + 0.5) % 1 - 0.5)

    def cost(mode):
        return (
            abs(spectrum - mode) ** 2 + 4 * alpha * (distance * abs(mode)) ** 2 + 2 * beta * 10 * distance * abs(mode)
        )

    mode = Splitter(np.ones(64), True).share(spectrum[None].view(float), [[0.25]], alpha, beta)[0, 0].view(complex)
    assert (mode == 0).any()
    assert all((cost(mode) < cost(mode + nudge)).all() for nudge in (1e-3, -1e-3, 1e-3j, -1e-3j))


@pytest.mark.parametrize("samples", [8, 33, 200])
def test_a_real_series_is_shared_as_its_mirrored_extension_would_be(samples):
    rows, centres, ones = np.random.default_rng(5).normal(size=(1, samples)), np.array([[0.2]]), np.ones(1)
    splitter = Splitter(np.ones(samples), False)
    (plain, reordered), lines, _ = splitter.prepare(rows, ones)
    shared = splitter.share(np.fft.rfft(reordered).view(float), centres, 40.0, 0.0).view(complex)
    found = splitter.restore(np.fft.irfft(shared, samples, norm="forward"), 0 * lines, centres, ones, 40.0)
    gains = 1 / (1 + 4 * 40.0 * (np.fft.rfftfreq(2 * samples) - 0.2) ** 2)
    expected = np.fft.irfft(gains * np.fft.rfft(np.append(plain, plain[:, ::-1])))[:samples]
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-12)


@pytest.mark.parametrize("samples", [20, 64, 1000])
def test_noise_rarely_gives_a_mode(samples):
    noise = np.random.default_rng(3).normal(size=(300, samples))
    assert sum(len(isvmd(row, RATE_HZ).modes) > 0 for row in noise) <= 3


def test_a_batch_separates_each_trend_from_its_sway():
    rng = np.random.default_rng(4)
    t = np.arange(64) / 10
    trends = rng.normal(0, 1e5, (6, 1)) + rng.normal(0, 20, (6, 1)) * t
    series = trends + np.sin(2 * np.pi * 1.5 * t) + rng.normal(0, 0.02, trends.shape)
    result = isvmd_batch(series, 10.0, IsvmdSettings(max_modes=3))
    assert result.frequencies_hz == pytest.approx(np.tile([0, 1.5, 0], (6, 1)), abs=0.02)
    assert np.std(result.modes[:, 0] - trends) < 0.1
    assert not result.modes[:, 2].any()
    np.testing.assert_allclose(isvmd(series[3], 10.0).modes, result.modes[3, :2], atol=1e-6)


@pytest.mark.parametrize("signal", [[], [1.0], [1, 5, 2], np.zeros(100), np.full(100, 3 + 1j)])
def test_degenerate_signals_have_no_modes(signal):
    assert isvmd(signal, RATE_HZ).modes.shape == (0, len(signal))


@pytest.mark.parametrize(
    ("signal", "rate", "settings", "message"),
    [
        ([1.0, np.nan] * 20, 1, {}, "NaN"),
        ([1.0, np.inf], 1, {}, "infinite"),
        (np.ones((4, 40)), 1, {}, "1-D"),
        (["a"], 1, {}, "numbers"),
        (np.ones(40), 0, {}, "sample_rate_hz"),
        (np.ones(40), 1, {"alfa": 3}, "alpha"),
    ],
)
def test_mistakes_are_named(signal, rate, settings, message):
    with pytest.raises(NoctuleError, match=message):
        isvmd(signal, rate, **settings)


@given(arrays(float, st.integers(0, 80), elements=st.floats(-1e300, 1e300)), st.floats(1e-9, 1e18), st.booleans())
def test_any_finite_signal_gives_finite_modes(signal, alpha, is_complex):
    signal = signal + 1j * signal[::-1] if is_complex else signal
    for result in (isvmd(signal, 1.0, alpha=alpha), isvmd_batch(signal[None])):
        assert np.isfinite(result.modes).all()
        assert (np.abs(result.frequencies_hz) <= 0.5).all()
