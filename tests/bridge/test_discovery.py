"""The machine's list of ports is replaced, so that only pseudo-terminals are ever opened."""

import argparse
import os
import select
import time
from contextlib import closing
from itertools import count

import pytest
from support.wire import PROFILE, SAMPLES, Eavesdropper, cloud

from noctule.edge import sensors
from noctule.edge.cli import doctor
from noctule.edge.sensors import SensorSlot
from noctule.firmware_bridge import diagnosis, discovery, radar_console
from noctule.firmware_bridge.discovery import Port, PortFinder
from noctule.firmware_bridge.errors import NoctuleError, SensorLostError
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.fake_firmware import TiFirmware
from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols import nmea, ti
from noctule.firmware_bridge.settings import SensorSettings

XDS110, CP2105, FTDI, PIXHAWK = (0x0451, 0xBEF3), (0x10C4, 0xEA70), (0x0403, 0x6001), (0x26AC, 0x0011)


@pytest.fixture
def ports(monkeypatch):
    plugged = []
    monkeypatch.setattr(discovery, "list_ports", lambda: list(plugged))
    monkeypatch.setattr(sensors, "RETRY_S", 0.05)
    return plugged


def stream(sample="ti sdk3"):
    protocol, encode = SAMPLES[sample]
    return FakeDevice(((n * 0.05, encode(n % 60)) for n in count()), protocol, firmware=Eavesdropper())


def stopped_radar(**answers):
    chunks = ((n * 0.05, ti.encode(cloud(n))) for n in count())
    return FakeDevice(chunks, firmware=TiFirmware(running=False, answers=answers), one_port=False)


def board(device, usb_id=XDS110, serial="R2091049"):
    data_interface = discovery.TI_BRIDGES[usb_id]
    return [
        Port(device.command_port, usb_id, serial, "1-1", 0),
        Port(device.port, usb_id, serial, "1-1", data_interface),
    ]


def serve(slot, until):
    """As the node's loop does. `until` sees the frames so far."""
    frames, end_s = [], time.monotonic() + 60
    while not until(frames):
        assert time.monotonic() < end_s
        descriptors = [] if slot.fileno() is None else [slot.fileno()]
        if select.select(descriptors, [], [], 0.02)[0] or slot.deadline_s <= time.monotonic():
            frames += slot.service(time.monotonic())
    return frames


@pytest.mark.parametrize(("usb_id", "protocol"), [(XDS110, None), (CP2105, "ti")])
def test_a_stopped_radar_gets_its_shipped_profile_and_nothing_else_is_written_to(ports, monkeypatch, usb_id, protocol):
    monkeypatch.setattr(discovery, "SEARCH_S", 2.0)
    with stopped_radar() as radar, stream("nmea") as receiver:
        ports += [Port(receiver.port, FTDI), *board(radar, usb_id)]
        with closing(SensorSlot(SensorSettings(protocol=protocol), 0, wait=False)) as slot:
            assert serve(slot, len)[0][1].number == 0
    assert "profileCfg 0 60.25 30 7 51 0 0 30 1 128 3000 0 0 158" in radar.firmware.commands
    assert receiver.firmware.heard == b""


@pytest.mark.parametrize(("usb_id", "serial"), [(XDS110, "L201A07F"), (CP2105, "R0D4A1")])
def test_a_bridge_that_may_be_another_products_is_never_written_to(ports, examine, usb_id, serial):
    with FakeDevice([], firmware=Eavesdropper()) as other:
        ports += board(other, usb_id, serial)
        with pytest.raises(SensorLostError, match="if it is a radar, add --protocol ti"):
            PortFinder(SensorSettings()).locate()
        assert "if it is a radar, add --protocol ti" in examine()[1]
        assert examine("--sensor", other.port)[0] == 1
    assert other.firmware.heard == b""


def test_a_streaming_sensor_is_found_but_ports_of_others_are_left_alone(ports):
    with stream("nmea") as receiver, stream() as taken, stream() as autopilot, stream() as held:
        ports += [
            Port(taken.port, FTDI),
            Port(autopilot.port, PIXHAWK),
            Port(held.port, FTDI),
            Port(receiver.port, FTDI),
        ]
        descriptor = os.open(held.port, os.O_RDONLY | os.O_NOCTTY)
        found = PortFinder(SensorSettings(), taken=[taken.port]).locate()
        os.close(descriptor)
    assert (found.port, found.protocol) == (receiver.port, "nmea")


def test_the_command_port_is_the_usb_sibling_whichever_is_named(ports, tmp_path):
    (cfg := tmp_path / "radar.cfg").write_text(PROFILE)
    ports += [Port("/absent/A", CP2105, "1", "1-2", 0), Port("/absent/B", CP2105, "1", "1-2", 1)]
    for name in ("/absent/A", "/absent/B"):
        found = PortFinder(SensorSettings(port=name, cfg=cfg)).locate()
        assert (found.command_port, found.port) == ("/absent/A", "/absent/B")
    assert PortFinder(SensorSettings(port="/absent/B", cfg=tmp_path / "xwrl6432")).locate().port == "/absent/A"


@pytest.mark.parametrize(
    ("platform", "name"),
    [("xWR68xx", "xwr68xx"), ("xWR64xx", "xwr68xx"), ("xWR68xx_AOP", "xwr68xx-aop"), ("XWRL6432", "xwrl6432")],
)
def test_platforms_have_their_profiles(platform, name):
    assert discovery.shipped_profile(platform).read_text()
    assert discovery.shipped_profile(platform).stem == name


def test_a_search_that_cannot_succeed_says_why(ports):
    with pytest.raises(SensorLostError, match="no sensor found"):
        PortFinder(SensorSettings()).locate()
    with pytest.raises(NoctuleError, match="unless polled"):
        PortFinder(SensorSettings(protocol="urad")).locate()


def test_field_fault_9_absent_at_boot_then_back_under_another_name(ports, tmp_path, caplog):
    name = tmp_path / "ttyUSB0"
    with closing(SensorSlot(SensorSettings(port=str(name)), 0, wait=True)) as slot, stream() as returned:
        serve(slot, lambda _: "no such port" in caplog.text)
        assert slot.silent
        with stream() as first:
            ports[:] = [Port(first.port, FTDI, "A1", "1-1")]
            name.symlink_to(first.port)
            serve(slot, len)
            ports.clear()
        with stream("nmea") as usurper:
            name.unlink()
            name.symlink_to(usurper.port)
            ports[:] = [Port(usurper.port, FTDI, "B2", "1-1")]
            serve(slot, lambda _: "is unplugged" in caplog.text)
            ports.append(Port(returned.port, FTDI, "A1", "1-4"))
            assert (serve(slot, len)[0][1].number, slot.silent) == (0, False)


def test_field_fault_8_the_slot_restarts_a_radar_that_stops(ports, tmp_path, caplog):
    (cfg := tmp_path / "radar.cfg").write_text(PROFILE)
    with stopped_radar() as radar:
        settings = SensorSettings(port=radar.port, command_port=radar.command_port, cfg=cfg, silence_s=0.5)
        with closing(SensorSlot(settings, 0, wait=False)) as slot:
            serve(slot, len)
            radar.firmware.running = False
            serve(slot, lambda _: "nothing arrives" in caplog.text)
            assert serve(slot, len)
    assert radar.firmware.commands.count("sensorStart") >= 2


@pytest.fixture
def examine(ports, capsys, monkeypatch):
    monkeypatch.setattr(diagnosis, "STOPPED_S", 60)  # so that a loaded machine does not seem a stopped sensor
    monkeypatch.setattr(radar_console, "WAKE_TRIES", 1)

    def run(*options):
        parser = argparse.ArgumentParser()
        doctor.configure(parser)
        return doctor.run(parser.parse_args(map(str, options))), capsys.readouterr().out

    return run


def test_doctor_on_a_working_sensor_and_on_none(examine):
    status, text = examine()
    assert (status, "no serial port found" in text) == (1, True)
    with stream() as device:
        status, text = examine("--sensor", device.port)
    assert (status, text.startswith(f"ok: {device.port}: ti at 921600 baud")) == (0, True)
    assert device.firmware.heard == b""


def test_doctor_points_from_a_missing_port_to_the_sensor(examine, ports, tmp_path):
    with stream("ld2450") as device:
        ports.append(Port(device.port, FTDI))
        status, text = examine("--sensor", tmp_path / "ttyUSB7")
    assert (status, "no such port" in text, f"{device.port}: ld2450" in text) == (1, True, True)


def test_field_fault_2_doctor_names_swapped_ports(examine):
    with stopped_radar() as radar:
        status, text = examine("--sensor", radar.command_port, "--command-port", radar.port)
    assert (status, f"swapped: use --sensor {radar.port} --command-port {radar.command_port}" in text) == (1, True)
    assert set(radar.firmware.commands) == {"version"}


def test_doctor_finds_a_radar_that_waits_for_its_profile(examine, ports):
    with stopped_radar() as radar:
        ports += board(radar)
        assert f"--sensor {radar.port} --command-port {radar.command_port} --cfg xwr68xx" in examine()[1]


def test_doctor_tells_no_fix_and_a_wrong_protocol(examine, monkeypatch):
    monkeypatch.setattr(discovery, "SEARCH_S", 1.0)
    with FakeDevice(((n / 10, nmea.encode(Fix(0, 0, quality=0), n)) for n in count()), "nmea") as device:
        assert "no fix yet" in examine("--sensor", device.port)[1]
        assert "speaks nmea" in examine("--sensor", device.port, "--protocol", "ti")[1]


def test_doctor_checks_a_profile_alone(examine, tmp_path):
    status, text = examine("--cfg", "xwr68xx", "--own-speed", 8)
    assert (status, "range to 15.0 m in steps of 0.117 m" in text, "note: Doppler wraps" in text) == (0, True, True)
    (tmp_path / "map.cfg").write_text(PROFILE.replace("-1 1 0 0 0 0 0", "-1 1 0 0 0 1 0"))
    status, text = examine("--cfg", tmp_path / "map.cfg")
    assert (status, "would halt" in text) == (1, True)
