import struct
from math import isnan

import pytest
from support.wire import LOW_POWER_PROFILE, PROFILE

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.profile_checks import COSTS, check_profile, point_room
from noctule.firmware_bridge.protocols.ti import MAGIC
from noctule.firmware_bridge.radar_profile import SHIPPED_PROFILES, parse_profile, read_profile

STOCK = PROFILE.replace("60 200 7 57 0 0 70 1 256 5209", "60 7 3 24 0 0 166 1 256 12500").replace("32 0 50", "32 0 100")


def test_the_stock_profile_worked_by_hand():
    profile = parse_profile(STOCK)
    derived = (profile.range_resolution_m, profile.max_range_m, profile.velocity_resolution_mps, profile.max_speed_mps)
    assert derived == pytest.approx((0.0441, 11.29, 1.215, 19.44), rel=1e-3)
    assert (profile.frame_period_s, profile.data_baud, profile.low_power) == (0.1, 921600, False)


def test_a_low_power_profile():
    profile = parse_profile(LOW_POWER_PROFILE)
    assert (profile.range_resolution_m, profile.max_range_m) == pytest.approx((0.0651, 4.164), rel=1e-3)
    assert (profile.frame_period_s, profile.data_baud, profile.low_power) == (0.05, 1250000, True)


def test_a_profile_as_editors_save_it(tmp_path):
    typed = "% 5 µs\n\n" + PROFILE.replace(" ", " \t").replace("sensorStart\n", "  sensorStart % go")
    for content in (typed.replace("\n", "\r\n").encode("utf-8-sig"), typed.encode("cp1252")):
        (tmp_path / "radar.cfg").write_bytes(content)
        assert read_profile(tmp_path / "radar.cfg") == parse_profile(PROFILE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("profileCfg", "%", "not a TI radar profile"),
        ("frameCfg", "%", "lacks a line 'frameCfg"),
        ("0 50 1", "0 50,5 1", "argument 5 must be a number"),
        ("256 5209", "256 0", "argument 11 must be at least"),
        ("frameCfg 0 1", "frameCfg 4 5", "chirps 4 to 5"),
        ("256 5209", "inf 5209", "argument 10 is too large"),
    ],
)
def test_a_broken_profile_names_its_line(old, new, message):
    with pytest.raises(NoctuleError, match=message):
        parse_profile(PROFILE.replace(old, new))


def test_field_fault_5_coarse_doppler_and_own_speed_are_warned_of():
    assert check_profile(parse_profile(PROFILE)) == []
    (coarse,) = check_profile(parse_profile(STOCK))
    (wraps,) = check_profile(parse_profile(PROFILE), own_speed_mps=10)
    assert "1.21 m/s wide" in coarse
    assert "wraps around at 2.3 m/s" in wraps


def test_field_fault_6_output_beyond_the_uart_is_refused_with_the_numbers():
    heat_map = parse_profile(PROFILE.replace("-1 1 0 0 0 0 0", "-1 1 0 0 0 1 0"))
    with pytest.raises(
        NoctuleError, match=r"16432 bytes a frame, but 921600 baud carries 3092 in the 33\.6 ms that are free"
    ):
        check_profile(heat_map)


def test_chirps_that_outlast_their_frame_are_refused():
    with pytest.raises(NoctuleError, match=r"chirps take 16\.4 ms, but a frame lasts 10 ms"):
        check_profile(parse_profile(PROFILE.replace("32 0 50", "32 0 10")))


def changed(text, *pairs):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return parse_profile(text)


def test_the_awr2944_has_its_period_after_the_sample_count():
    profile = changed(PROFILE, ("32 0 50 1 0", "32 0 256 100 1 0"), ("adcCfg 2 1", "adcCfg 2 0"))
    assert (profile.frame_period_s, profile.not_understood) == (0.1, "")
    assert profile.max_range_m == pytest.approx(11.15 / 2, rel=1e-3)


@pytest.mark.parametrize(("channels", "more"), [("153 255", ""), ("1 3", "antGeometryBoard xWRL6844EVM")])
def test_the_xwrl6844_has_a_faster_clock_paired_bits_and_a_second_port(channels, more):
    lines = f"channelCfg {channels} 0", "chirpComnCfg 10 0 0 256 1 16 3", "chirpTimingCfg 6 50 0 128 58", more
    profile = parse_profile("\n".join((*lines, "frameCfg 64 0 1600 1 100 0", "guiMonitor 1 0 0 0 0 0")))
    transmitters = 1 if more else 4
    derived = (profile.range_resolution_m, profile.max_range_m, profile.max_speed_mps * transmitters)
    assert derived == pytest.approx((0.0915, 11.71, 57.6), rel=1e-3)  # 20 Msps; 22 µs a chirp at 59.14 GHz
    assert (profile.data_baud, profile.one_port, profile.subframes[0].antennas) == (1250000, False, transmitters**2)


@pytest.mark.parametrize(
    ("masks", "more", "turns"),
    [
        ((5, 5), "bpmCfg -1 1 0 1", 2),
        ((5, 2, 5), "bpmCfg -1 1 0 2", 3),
        ((5, 5), "bpmCfg -1 0 0 1", 1),
        ((1, 4, 1, 4), "", 2),
        ((1, 4), "extendedMaxVelocity -1 1", 1),
    ],
)
def test_speed_follows_the_chirps_of_a_loop(masks, more, turns):
    chirps = "".join(f"chirpCfg {n} {n} 0 0 0 0 0 {mask}\n" for n, mask in enumerate(masks))
    profile = changed(PROFILE, ("frameCfg 0 1", f"{chirps}{more}\nframeCfg 0 {len(masks) - 1}"))
    assert (profile.max_speed_mps * turns, profile.not_understood) == (pytest.approx(4.688, rel=1e-3), "")
    assert profile.velocity_resolution_mps == pytest.approx(2 * 4.688 / (32 * len(masks)), rel=1e-3)


@pytest.mark.parametrize(
    ("text", "pairs", "reason"),
    [
        (PROFILE, [("0 50 1 0", "0 256 4 50 1 0")], "frameCfg has 9 arguments"),
        (PROFILE, [("0 0 30", "0 0 30 1")], "profileCfg has 15 arguments"),
        (PROFILE, [("0 50 1 0", "0 256 50 1 0"), (" 0 1\nchirp", " 0 15\nchirp"), (" 0 4\n", " 0 15\n")], "by Doppler"),
        (PROFILE, [("chirpCfg 1 1 0 0 0 0", "chirpCfg 1 1 0 0 0 30")], "differ in shape"),
        (PROFILE, [("chirpCfg 1 1 0", "chirpCfg 1 1 1")], "differ in shape"),
        (PROFILE, [("chirpCfg 1 1", "chirpCfg 1 2"), ("frameCfg 0 1", "frameCfg 0 2")], "uneven turns"),
        (PROFILE, [("frameCfg 0 1", "frameCfg 0 2")], "not defined"),
        (PROFILE, [("frameCfg", "advFrameCfg 1 0 0 1 0\nsubFrameCfg 0 0 0 2 16 20 0 2 1 50\n%")], "several bursts"),
        (LOW_POWER_PROFILE, [("frameCfg 2", "frameCfg 8")], "several loops"),
        (LOW_POWER_PROFILE, [("1 30 0", "1 30 0 0 0 0")], "chirpComnCfg has 10 arguments"),
    ],
)
def test_a_kind_that_is_not_understood_is_called_so_and_gives_no_speeds(text, pairs, reason):
    profile = changed(text, *pairs)
    (warning,) = check_profile(profile)
    assert "not understood" in warning
    assert reason in warning
    assert isnan(profile.subframes[0].doppler_step_mps)
    assert profile.frame_period_s == (None if "frameCfg has" in reason else 0.05)


def test_a_stray_letter_is_read_as_the_console_reads_it():
    profile = changed(PROFILE, (" 0 4\n", " 0 4x\n"))
    assert profile.subframes == parse_profile(PROFILE).subframes
    assert check_profile(profile) == ["'chirpCfg 1 1 0 0 0 0 0 4x': the radar reads 4x as 4"]


def test_doppler_that_is_turned_off_is_warned_of():
    profile = changed((SHIPPED_PROFILES / "xwrl6432.cfg").read_text(), ("32 2 1 2", "32 2 1 0"))
    (warning,) = check_profile(profile)
    assert (profile.measures_doppler, "argument 4 of sigProcChainCfg" in warning) == (False, True)


@pytest.mark.parametrize(
    ("name", "pairs", "expected"),
    [
        ("xwr68xx", [], True),
        ("xwr68xx", [("frameCfg 0 2", "frameCfg 0 1")], False),
        ("xwr68xx-ods", [("frameCfg 0 2", "frameCfg 0 0")], True),
        ("xwr18xx", [("frameCfg 0 2", "frameCfg 0 1")], None),  # level on the BOOST, upright on the AOP
        ("xwr16xx", [], False),
        ("xwr68xx", [("calibData", "antGeometry1" + " 0" * 12 + "\n%")], False),
        ("xwrl6432", [], True),
    ],
)
def test_whether_elevation_is_measured(name, pairs, expected):
    assert changed((SHIPPED_PROFILES / f"{name}.cfg").read_text(), *pairs).measures_elevation is expected


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_PROFILES.glob("*.cfg")))
def test_shipped_profiles_pass_their_checks_and_keep_within_their_chips_limits(name):
    profile, flight = read_profile(name), "flight" in name
    (chirps,), lines = profile.subframes, {words[0]: words for words in map(str.split, profile.commands)}
    assert check_profile(profile, own_speed_mps=12 if flight else 4) == []
    assert 0.8 * profile.max_range_m > (37 if flight else 9 if profile.low_power else 11.9)
    if profile.low_power:
        start_ghz, ramp_us, band_ghz = float(lines["chirpTimingCfg"][5]), float(lines["chirpComnCfg"][6]), (57, 63.5)
    else:
        start_ghz, ramp_us = float(lines["profileCfg"][2]), float(lines["profileCfg"][5])
        band_ghz = (77, 81) if start_ghz > 70 else (60, 64)
    end_hz = start_ghz * 1e9 + chirps.sweep.slope_hz_per_s * ramp_us * 1e-6
    assert band_ghz[0] * 1e9 <= start_ghz * 1e9 < chirps.sweep.start_hz + chirps.bandwidth_hz < end_hz
    assert end_hz <= band_ghz[1] * 1e9
    assert chirps.sweep.sample_rate_hz <= (12.5e6 if profile.low_power else 6.25e6)
    assert chirps.range_bins * chirps.loops * (4 * chirps.antennas + 2) <= (64 if profile.low_power else 512) << 10
    assert chirps.loops * chirps.loop_s < chirps.period_s / 4


@pytest.mark.parametrize("folder", ["awr1642-sdk21", "awr1843-sdk36-moving", "iwr6843aop-sdk36"])
def test_the_time_allowed_for_a_frame_covers_what_real_radars_report(recordings, folder):
    (cfg,), (capture,) = ((recordings / "radar" / folder).glob(pattern) for pattern in ("*.cfg", "*.dat"))
    profile = read_profile(cfg)
    (chirps,), costs = profile.subframes, COSTS[profile.demo]
    frames = capture.read_bytes().split(MAGIC)[1:-1]
    assert len(frames) > 90
    for frame in frames:
        (points,) = struct.unpack_from("<I", frame, 20)
        (processing_us,) = struct.unpack_from("<I", frame, frame.rindex(struct.pack("<II", 6, 24)) + 8)
        cells = chirps.range_bins * chirps.doppler_bins * chirps.antennas
        assert processing_us / 1e6 <= cells * costs.cell_s + points * costs.point_s
        assert points <= point_room(profile)


def test_every_real_profile_is_understood_and_may_be_sent(recordings):
    paths = list((recordings / "radar").glob("*/*.cfg"))
    assert len(paths) >= 17
    for path in paths:
        assert not any("not understood" in warning for warning in check_profile(read_profile(path))), path


@pytest.mark.parametrize(("ours", "theirs"), [("xwr68xx", "xwr68xx-3d"), ("xwr18xx", "sdk35-xwr18xx-uav")])
def test_shipped_profiles_have_the_commands_and_arity_of_working_ones(recordings, ours, theirs):
    def shapes(profile):
        return {(command.split()[0], len(command.split())) for command in profile.commands}

    assert shapes(read_profile(ours)) >= shapes(read_profile(recordings / f"radar/ti-cfg/{theirs}.cfg"))
