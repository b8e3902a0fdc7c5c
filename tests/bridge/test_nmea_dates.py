from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from support.wire import decode, random_pieces, sentence

from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream

NOON = datetime(2026, 5, 4, 12, tzinfo=timezone.utc)
HOUR_S, DAY_S = 3600, 86400
ROLLOVER = timedelta(weeks=1024)
DATED = ["GGA RMC", "RMC GGA", "RMC", "GGA ZDA", "ZDA GGA", "ZDA GLL", "GGA RMC ZDA"]


def epoch(kinds, when, status="A"):
    time, place = f"{when:%H%M%S}.00", "4730.0,N,00815.0,E"
    bodies = {
        "GGA": f"{time},{place},{int(status == 'A')},08,1.0,400,M,47,M,,",
        "RMC": f"{time},{status},{place},0,0,{when:%d%m%y},,",
        "GLL": f"{place},{time},{status}",
        "ZDA": f"{time},{when:%d,%m,%Y},00,00",
    }
    return b"".join(sentence(f"GP{kind},{bodies[kind]}") for kind in kinds.split())


def paused(pause_s):
    seconds = np.array([0, 1, 2, 2 + pause_s, 3 + pause_s, 4 + pause_s])
    return seconds, [NOON + timedelta(seconds=int(s)) for s in seconds]


@pytest.fixture
def read(tmp_path):
    def times(epochs):
        (tmp_path / "log").write_bytes(b"".join(epochs))
        return np.array([(t, fix.unix_s) for t, fix in read_capture(tmp_path / "log")]).T

    return times


@pytest.mark.parametrize("kinds", DATED)
@pytest.mark.parametrize("pause_s", [14 * HOUR_S, DAY_S + 1, DAY_S - 30, 400 * DAY_S + 1])
def test_a_file_keeps_a_pause_of_any_length(read, kinds, pause_s):
    seconds, dates = paused(pause_s)
    wire = [epoch(kinds, when) for when in dates]
    t, unix_s = read(wire)
    np.testing.assert_array_equal(t, 12 * HOUR_S + seconds)
    np.testing.assert_array_equal(unix_s[1:], NOON.timestamp() + seconds[1:])
    fixes, _ = decode("nmea", random_pieces(b"".join(wire), longest=20))
    np.testing.assert_array_equal([fix.unix_s for fix in fixes], unix_s)
    assert all(fix.alt == 400 for fix in fixes) == ("GGA" in kinds)


@pytest.mark.parametrize("kinds", DATED)
def test_a_pause_of_exactly_a_day_repeats_no_epoch(read, kinds):
    seconds, dates = paused(DAY_S)
    t, _ = read(epoch(kinds, when) for when in dates)
    assert {*(12 * HOUR_S + seconds[[0, 1, 2, 4, 5]])} <= {*t} <= {*(12 * HOUR_S + seconds)}


def test_without_dates_time_still_runs_forward(read):
    seconds, dates = paused(14 * HOUR_S)
    t, unix_s = read(epoch("GGA", when) for when in dates)
    np.testing.assert_array_equal(t, 12 * HOUR_S + seconds)
    assert np.isnan(unix_s).all()


@pytest.mark.parametrize("kinds", ["GGA RMC", "RMC GGA", "GGA ZDA"])
@pytest.mark.parametrize("pause_s", [14 * HOUR_S, DAY_S, DAY_S + 1, 3 * DAY_S - 30])
def test_live_a_fix_does_not_wait_and_has_its_date_after_a_pause(kinds, pause_s):
    stream, got = Stream(SensorSettings(protocol="nmea")), []
    seconds, dates = paused(pause_s)
    for second, when in zip(seconds.tolist(), dates, strict=True):
        for kind in kinds.split():
            fixes = stream.feed(second, epoch(kind, when))
            assert len(fixes) == (kind == "GGA")
            got += [(t, fix.unix_s - NOON.timestamp()) for t, fix in fixes]
    np.testing.assert_allclose(got[1:], np.column_stack((seconds, seconds))[1:], atol=1e-3)


@pytest.mark.parametrize("kinds", ["RMC GGA", "ZDA GGA"])
@pytest.mark.parametrize(("year", "status"), [(2011, "V"), (1980, "A")])
def test_a_date_from_before_the_receiver_knew_is_not_believed(read, kinds, year, status):
    early = epoch(kinds, NOON.replace(year=year) - timedelta(seconds=1), status)
    t, unix_s = read([early, epoch(kinds, NOON)])
    assert (t[-1], unix_s[-1]) == (12 * HOUR_S, NOON.timestamp())
    assert np.isnan(unix_s[:-1]).all()


@pytest.mark.parametrize("shift", [-ROLLOVER, ROLLOVER, timedelta(days=-3)])
def test_a_date_that_rolls_over_or_goes_back_is_no_pause(read, shift):
    t, _ = read(epoch("GGA RMC", NOON + timedelta(seconds=n) + shift * (n > 2)) for n in range(6))
    np.testing.assert_array_equal(np.diff(t), 1)


@pytest.mark.parametrize(("wrong", "days"), [(0, -1), (-1, 1)])
def test_a_date_that_changes_a_moment_off_midnight(read, wrong, days):
    midnight = NOON + timedelta(hours=12)
    t, unix_s = read(epoch("RMC GGA", midnight + timedelta(days * (n == wrong), n)) for n in range(-4, 4))
    np.testing.assert_array_equal((t - DAY_S, unix_s - midnight.timestamp()), [range(-4, 4)] * 2)


def test_a_rolled_over_receiver_is_put_right_live_and_an_old_file_keeps_its_date(read):
    wire = epoch("RMC GGA", NOON - ROLLOVER)
    ((_, fix),) = Stream(SensorSettings(protocol="nmea")).feed(0.0, wire)
    assert (fix.unix_s, *read([wire])[1]) == (NOON.timestamp(), (NOON - ROLLOVER).timestamp())


@pytest.mark.parametrize("date", ["", "000000", "310226", "x"])
def test_a_fix_with_an_impossible_date_is_still_a_fix(date):
    (fix,), decoder = decode("nmea", [sentence(f"GPRMC,120000,A,4730.0,N,00815.0,E,0,0,{date},,")])
    assert (fix.lat, np.isnan(fix.unix_s), decoder.bad_frames) == (47.5, True, 0)
