import numpy as np
import pytest
from support.wire import PROFILE, SAMPLES, cloud

from noctule.firmware_bridge.frames import Fix, RssiReading
from noctule.firmware_bridge.protocols import ld2450, nmea, rssi_text, ti
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream


@pytest.fixture
def times(tmp_path):
    def read(pieces, **settings):
        (tmp_path / "capture").write_bytes(b"".join(pieces))
        return [t for t, _ in read_capture(tmp_path / "capture", SensorSettings(**settings))]

    return read


def live(arrivals, **settings):
    stream = Stream(SensorSettings(**settings))
    return np.array([t for now_s, data in arrivals for t, _ in stream.feed(now_s, data)])


def test_where_a_captures_period_comes_from(times, tmp_path, caplog):
    (cfg := tmp_path / "radar.cfg").write_text(PROFILE)
    wire = [ti.encode(cloud(n), time_s=21.4 + n * 0.04) for n in range(8)]  # the cycle counter wraps among these
    assert times(wire, rate_hz=4, cfg=cfg)[1] == 0.25
    assert times(wire, cfg=cfg)[1] == 0.05
    assert times(wire)[1] == 0.04
    assert times([ld2450.encode(cloud(n)) for n in range(2)])[1] == 0.1
    assert not caplog.records
    cfg.unlink()
    assert times([ti.encode(cloud(n)) for n in range(8)])[1] == 0.1
    assert ["assuming 10 frames a second" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([5, 6, 9, 10], [0, 1, 4, 5]),
        ([700, 701, 3, 4], [0, 1, 2, 3]),
        ([2**32 - 2, 2**32 - 1, 1], [0, 1, 3]),
        ([5, 6, 7 + 256, 8], [0, 1, 2, 3]),
        ([5, 5, 5], [0, 1, 2]),
    ],
    ids=["lost frames", "reset", "wrap", "damaged counter", "no counting"],
)
def test_capture_time_follows_the_counter(times, numbers, expected):
    assert times([ti.encode(cloud(n)) for n in numbers], rate_hz=1) == expected


def test_a_sensors_own_time_never_runs_backwards(times):
    wire = [rssi_text.encode_json(RssiReading("a", "t", -50), t) for t in (100, 101, 100.9, 102, 3, 4)]
    assert times(wire, rate_hz=2) == [100, 101, 101, 102, 102.5, 103.5]


@pytest.mark.parametrize("rate_hz", [20, None])
def test_live_jitter_is_smoothed_and_lost_frames_leave_a_gap(rate_hz):
    numbers = np.delete(np.arange(400), [200, 201])
    true_s = 50 + numbers * 0.05001
    arrivals_s = true_s + np.random.default_rng(0).exponential(0.005, len(true_s))
    t = live(zip(arrivals_s, (ti.encode(cloud(int(n))) for n in numbers), strict=True), rate_hz=rate_hz)
    assert (t <= arrivals_s + 1e-9).all()
    assert np.abs(t - true_s)[40:].max() < 0.005 < (arrivals_s - true_s).max() / 5
    assert np.std(np.diff(t - true_s)[40:]) < np.std(np.diff(arrivals_s - true_s)) / 6


@pytest.mark.parametrize("sample", ["ti sdk3", "ld2450", "nmea"])
def test_a_burst_is_spread_back_over_its_time(sample):
    wire = [SAMPLES[sample][1](n) for n in range(15)]
    t = live([*((n / 10, wire[n]) for n in range(10)), (1.4, b"".join(wire[10:]))])
    np.testing.assert_allclose(t, np.arange(15) / 10, atol=1e-6)


def test_live_time_survives_a_reset_a_damaged_counter_and_a_pause():
    numbers, arrivals_s = [8, 9, 10, 1, 2, 3 + 4096, 4, 5, 6], [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 9.0, 9.1]
    for rate_hz in (10, None):
        t = live(zip(arrivals_s, (ti.encode(cloud(n)) for n in numbers), strict=True), rate_hz=rate_hz)
        np.testing.assert_allclose(t, arrivals_s, atol=1e-6)


def test_a_receiver_that_sets_its_clock_stays_on_the_hosts():
    epochs_s = [10, 11, 5000, 5001, 20, 21]
    np.testing.assert_allclose(live(enumerate(nmea.encode(Fix(1, 2), t) for t in epochs_s)), range(6), atol=1e-5)


def test_a_fast_receiver_that_sets_its_clock_does_not_run_ahead():
    epochs_s = [5000, 5000.1, 5000.2, 20, 20.1, 9000, 9000.1]
    arrivals = [(n / 10, nmea.encode(Fix(1, 2), t)) for n, t in enumerate(epochs_s)]
    np.testing.assert_allclose(live(arrivals), np.arange(7) / 10, atol=1e-5)


def test_a_fast_replay_keeps_the_stated_period():
    t = live(((n * 0.005, ti.encode(cloud(n))) for n in range(50)), rate_hz=20)
    np.testing.assert_allclose(np.diff(t), 0.05, rtol=0.011)


def test_readings_that_arrive_together_still_rise():
    t = live([(5.0, b"".join(map(SAMPLES["rylr"][1], range(4))))])
    assert (np.diff(t) > 0).all()
    assert 4.999 < t[0] < t[-1] <= 5.0 + 1e-9


@pytest.mark.parametrize("family", ["sdk1", "sdk2", "sdk3", "people-counting-3d", "area-scanner", "medium-range"])
def test_each_familys_cycle_counter_runs_at_its_own_rate(times, family):
    assert times([ti.encode(cloud(n), family, time_s=1 + n * 0.055) for n in range(4)]) == [0, 0.055, 0.11, 0.165]
