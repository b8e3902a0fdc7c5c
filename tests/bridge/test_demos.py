"""The shipped profiles and the start-up, against stand-ins that are as strict as TI's demos."""

from contextlib import contextmanager
from itertools import count
from math import inf
from pathlib import Path

import pytest
from support.wire import cloud, decode, listen

from noctule.firmware_bridge import radar_console
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.fake_demos import Sdk3Demo, Xwrl6432Demo, Xwrl6844Demo
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.profile_checks import point_room
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.radar_profile import SHIPPED_PROFILES, parse_profile, read_profile
from noctule.firmware_bridge.sensor import SerialSensor
from noctule.firmware_bridge.settings import SensorSettings

PLATFORMS = {
    "xwr16xx": "xWR16xx",
    "xwr18xx": "xWR18xx",
    "xwr68xx": "xWR68xx",
    "xwr68xx-flight": "xWR68xx",
    "xwr68xx-aop": "xWR68xx_AOP",
    "xwr68xx-aop-flight": "xWR68xx_AOP",
    "xwr68xx-ods": "xWR68xx_AOP",
    "xwrl6432": "XWRL6432",
    "xwrl6432-aop": "XWRL6432AOP",
}
XWRL6844 = """\
sensorStop 0
channelCfg 153 255 0
chirpComnCfg 10 0 0 256 1 16 3
chirpTimingCfg 6 50 0 128 58
frameCfg 128 0 3000 1 100 0
guiMonitor 1 0 0 0 0 1
sensorStart 0 0 0 0
"""


def text_of(name):
    return (SHIPPED_PROFILES / f"{name}.cfg").read_text()


def started(demo, text):
    """Without a port: the demo is handed each line at the rate that it expects."""
    profile = parse_profile(text)
    demo.console_baud, demo.data_baud = 115200, profile.data_baud
    for command in profile.commands:
        answer = demo.answer(f"{command}\n".encode())
        if command.startswith("baudRate"):
            demo.console_baud = profile.data_baud
        elif b"Done" not in answer and not command.startswith("bpmCfg"):
            pytest.fail(f"{command}: {answer}")
    return demo


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(radar_console, "CHARACTER_S", 0.0)


@contextmanager
def plugged(demo, cfg, family="sdk3"):
    one_port = isinstance(demo, Xwrl6432Demo)
    frames = ((n / 10, ti.encode(cloud(n), family)) for n in count())
    with FakeDevice(frames, speed=20 if one_port else inf, firmware=demo, one_port=one_port) as device:
        yield SensorSettings(port=device.port, command_port=None if one_port else device.command_port, cfg=Path(cfg))


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_PROFILES.iterdir()))
def test_a_shipped_profile_is_accepted_and_carries_the_points_that_doctor_promises(name):
    low_power, room = "6432" in name, point_room(read_profile(name))
    demo = started((Xwrl6432Demo if low_power else Sdk3Demo)(PLATFORMS[name]), text_of(name))
    wire = ti.encode(cloud(1, room), "low-power" if low_power else "sdk3")
    assert room > 200
    assert (demo.send(wire), demo.may_send()) == (wire, True)


def test_the_chirps_count_against_the_frame_and_an_overrun_halts_the_demo():
    text = text_of("xwr68xx").replace("64 0 100", "64 0 50")
    demo = started(Sdk3Demo(), text)
    demo.send(ti.encode(cloud(1, point_room(parse_profile(text)))))
    assert demo.may_send()
    demo.send(ti.encode(cloud(2, 160)))  # 35 ms on the wire, where the chirps leave 34
    assert (demo.may_send(), demo.answer(b"sensorStop\n")) == (False, b"")


def test_the_low_power_demo_drops_a_late_frame_and_needs_telling_to_keep_doppler():
    wire = ti.encode(cloud(1), "low-power")
    demo = started(Xwrl6432Demo(), text_of("xwrl6432").replace("sigProcChainCfg 32 2 1 2", "sigProcChainCfg 32 2 1 0"))
    ((frame,), _) = decode("ti", [demo.send(wire)])
    assert (len(frame.points), frame.points[:, 3].any()) == (3, False)
    assert (demo.send(ti.encode(cloud(1, 900), "low-power")), demo.may_send()) == (b"", True)


def test_the_xwrl6432_changes_its_rate_and_is_found_there_the_next_time():
    with plugged(Xwrl6432Demo(), "xwrl6432", "low-power") as settings:
        for _ in range(2):
            with SerialSensor(settings) as sensor:
                frames = listen(sensor, 3)
                assert sensor.baud == 1250000
            assert all(frame.points[:, 3].all() for _, frame in frames)


def test_the_xwrl6844_sends_on_its_second_port(tmp_path):
    (cfg := tmp_path / "radar.cfg").write_text(XWRL6844.replace("sensorStart", "baudRate 2500000\nsensorStart"))
    with plugged(Xwrl6844Demo(), cfg) as settings, SerialSensor(settings) as sensor:
        assert (listen(sensor, 1)[0][1].number, sensor.baud) == (0, 2500000)
    cfg.write_text(XWRL6844)
    with plugged(Xwrl6844Demo(), cfg) as settings, SerialSensor(settings) as sensor:
        assert (listen(sensor, 1)[0][1].number, sensor.baud) == (0, 1250000)


def test_a_line_with_an_argument_too_few_is_shown(tmp_path):
    (cfg := tmp_path / "radar.cfg").write_text(text_of("xwrl6432").replace(" 4 4 0 0.5", " 4 4 0"))
    with plugged(Xwrl6432Demo(), cfg) as settings, pytest.raises(NoctuleError, match=r"Invalid usage.*sigProcChainCfg"):
        SerialSensor(settings)


@pytest.mark.parametrize(
    ("demo", "name", "advice"),
    [
        (Sdk3Demo("xWR68xx_AOP"), "xwr68xx-flight", "--cfg xwr68xx-aop or --cfg xwr68xx-ods"),
        (Xwrl6432Demo("XWRL6432AOP"), "xwrl6432", "--cfg xwrl6432-aop"),
    ],
)
def test_another_boards_shipped_profile_is_not_sent(demo, name, advice):
    with plugged(demo, name) as settings, pytest.raises(NoctuleError, match=f"another board's antennas.*{advice}"):
        SerialSensor(settings)
    assert {command.split()[0] for command in demo.commands} <= {"sensorStop", "version"}


def test_an_ods_board_gets_its_own_signs():
    demo = Sdk3Demo("xWR68xx_AOP")
    with plugged(demo, "xwr68xx-ods") as settings, SerialSensor(settings) as sensor:
        assert listen(sensor, 1)
    (phases,) = (command.split() for command in demo.commands if command.startswith("compRangeBias"))
    assert phases[2::2] == ["1", "-1", "-1", "1"] * 3
