import pytest
from support.wire import LOW_POWER_PROFILE, PROFILE

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.profile_checks import check_profile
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
    with pytest.raises(NoctuleError, match="16432 bytes a frame, but 921600 baud carries 4608 in 50 ms"):
        check_profile(heat_map)


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_PROFILES.glob("*.cfg")))
def test_shipped_profiles_pass_their_checks_and_fit_their_frames(name):
    profile = read_profile(name)
    (chirps,) = profile.subframes
    assert check_profile(profile, own_speed_mps=4) == []
    assert 0.8 * profile.max_range_m > (9 if profile.low_power else 11.9)
    assert chirps.loops * chirps.loop_s < chirps.period_s / 2


@pytest.mark.parametrize(("ours", "theirs"), [("xwr68xx", "xwr68xx-3d"), ("xwr18xx", "sdk35-xwr18xx-uav")])
def test_shipped_profiles_have_the_commands_and_arity_of_working_ones(recordings, ours, theirs):
    def shapes(profile):
        return {(command.split()[0], len(command.split())) for command in profile.commands}

    assert shapes(read_profile(ours)) >= shapes(read_profile(recordings / f"radar/ti-cfg/{theirs}.cfg"))
