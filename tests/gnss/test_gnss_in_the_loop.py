"""Receivers on pseudo-terminals, read by the installed node."""

import dataclasses
import math

import numpy as np
from support.fixes import rms
from support.processes import running

from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.sim.gnss import ORIGIN, drive
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.protocols import nmea

FIRST_UTC_S = 86340  # midnight falls within the drive
WORLD = WorldFrame(ORIGIN)


def receiver(moments, speed):
    return FakeDevice([(t, nmea.encode(fix, FIRST_UTC_S + t)) for t, fix in moments], "nmea", speed)


def site(folder, *lines):
    path = folder / "site.toml"
    path.write_text("\n".join([f"[pose]\norigin = {list(ORIGIN)}", *lines]))
    return path


def fresh(node):
    """The tracks of the lines that a fix caused."""
    return [line["tracks"][0] for line in node.lines() if line["tracks"] and not line["tracks"][0]["coasting_s"]]


def test_a_drive_with_a_jump_and_an_outage(tmp_path):
    scene = [moment for moment in drive(200, seed=4) if not 150 <= moment[0] < 155]
    truth_m = np.array([WORLD.to_local(*place) for _, _, place in scene])
    raw_m = np.array([WORLD.to_local(fix.lat, fix.lon, fix.alt) for _, fix, _ in scene])
    sent = [(t, dataclasses.replace(fix, lat=fix.lat + 0.002 * (t == 100))) for t, fix, _ in scene]
    with receiver(sent, 200) as device, running("run", "--config", site(tmp_path), "--sensor", device.port) as node:
        node.until(lambda: len(fresh(node)) == len(scene))
        tracks = fresh(node)
    errors_m = np.array([track["position"] for track in tracks]) - truth_m
    assert {track["id"] for track in tracks} == {1}
    assert np.abs(errors_m[100]).max() < 10
    assert rms(errors_m) < rms(raw_m - truth_m)
    velocities = np.array([track["velocity"] for track in tracks])
    assert rms((velocities - np.gradient(truth_m, axis=0))[5:145]) < 1.5


def test_two_receivers_make_one_track(tmp_path):
    t, fix, _ = next(drive())
    centre_m = WORLD.to_local(fix.lat, fix.lon, fix.alt)

    def standing(east_m):
        lat, lon, alt = WORLD.to_geodetic(centre_m + np.array([[east_m, 0, 0]]))[0]
        return receiver([(t + k / 10, dataclasses.replace(fix, lat=lat, lon=lon, alt=alt)) for k in range(20)], 2)

    with standing(-2) as first, standing(2) as second:
        config = site(tmp_path, f'[[more_sensors]]\nport = "{second.port}"')
        with running("run", "--config", config, "--sensor", first.port) as node:
            node.until(lambda: len(fresh(node)) == 40)
            tracks = fresh(node)
    assert {track["id"] for track in tracks} == {1}
    assert math.dist(tracks[-1]["position"], centre_m) < 0.2


def test_a_receiver_without_a_fix_is_explained(noctule, tmp_path):
    searching = b"$GPGGA,,,,,,0,00,99.99,,,,,,*48\r\n"
    wire = [(n / 5, searching) for n in range(200)]
    with FakeDevice(wire, "nmea", 10) as device, running("run", "--sensor", device.port) as node:
        node.until(lambda: "no fix yet" in node.log)
    (tmp_path / "indoors.nmea").write_bytes(searching * 20)
    assert "gave no tracks" in noctule("track", tmp_path / "indoors.nmea").stderr
