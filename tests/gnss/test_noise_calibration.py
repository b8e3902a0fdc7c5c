import numpy as np
import pytest
from scipy.signal import lfilter
from support.fixes import coverage, follow, make_source, to_fixes

from noctule.calibration.noise import fit_noise
from noctule.edge.config import load_settings
from noctule.edge.gnss.noise import total_error_m
from noctule.edge.measurements import Position
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.protocols import nmea


def errors_m(count, white_m, wander_m, wander_s, seed=0):
    """At 1 Hz."""
    rng, kept = np.random.default_rng(seed), np.exp(-1 / wander_s)
    wander = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal((count + 500, 2)), axis=0)[500:]
    return white_m * rng.standard_normal((count, 2)) + wander_m * wander


def positions(rows_m):
    return [(float(t), Position(row)) for t, row in enumerate(rows_m)]


def test_known_noise_is_found_despite_gaps_and_a_wild_fix():
    rows_m = errors_m(20000, 1.0, 4.0, 30.0)
    rows_m[700] = 1e4
    frames = positions(rows_m)
    noise = fit_noise(frames[:3000] + frames[4000:9000:2] + frames[9000:]).noise
    assert noise.white_m == pytest.approx(1.0, rel=0.15)
    assert np.hypot(*noise.wander_m) == pytest.approx(4.0, rel=0.1)
    assert noise.wander_s[np.argmax(noise.wander_m)] == pytest.approx(30, rel=0.4)
    assert noise.bias_m == 0


def test_a_short_quiet_log_keeps_the_bias_that_it_cannot_see():
    assert total_error_m(fit_noise(positions(errors_m(300, 0.01, 0.3, 50.0))).noise) == pytest.approx(1.8, rel=0.02)


@pytest.mark.parametrize(
    ("rows_m", "problem"),
    [
        (np.zeros((0, 2)), "no fixes"),
        (errors_m(20, 1, 1, 10), "too few"),
        (np.ones((100, 2)), "never changes"),
        (errors_m(300, 0.3, 1, 10) + np.outer(np.arange(300), [1.0, 0.5]), "seems to move"),
    ],
)
def test_unfit_logs_are_refused(rows_m, problem):
    with pytest.raises(NoctuleError, match=problem):
        fit_noise(positions(rows_m))


def test_the_command_makes_a_poor_receivers_region_honest(noctule, tmp_path):
    fixes = to_fixes(errors_m(3000, 0.5, 8.0, 40.0), hdop=1.2)
    log, table, out = tmp_path / "static.nmea", tmp_path / "static.csv", tmp_path / "noise.toml"
    log.write_bytes(b"".join(nmea.encode(fix, t) for t, fix in enumerate(fixes)))
    table.write_text("t,lat,lon\n" + "".join(f"{t},{fix.lat},{fix.lon}\n" for t, fix in enumerate(fixes)))
    noctule("calibrate", "noise", table, "--out", out)
    from_table = load_settings([out]).gnss.noise
    assert "exists" in noctule("calibrate", "noise", log, "--out", out, status=1).stderr
    noctule("calibrate", "noise", log, "--out", out, "--force")
    noise = load_settings([out]).gnss.noise
    assert noise.hdop == 1.2
    assert total_error_m(noise) == pytest.approx(total_error_m(from_table), rel=0.02)

    times_s = np.arange(1000.0)
    truth_m = np.outer(times_s, [10, 0]) + 100 * np.sin(times_s / 10)[:, None]
    fixes_m = truth_m + errors_m(1000, 0.5, 8.0, 40.0, seed=1)
    states, covariances = follow(times_s, fixes_m, make_source(noise=noise), hdop=1.2)
    assert coverage(states[:, :2] - truth_m, covariances) > 0.9
    states, covariances = follow(times_s, fixes_m, hdop=1.2)
    assert coverage(states[:, :2] - truth_m, covariances) < 0.9
