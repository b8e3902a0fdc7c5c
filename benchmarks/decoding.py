"""Sensor bytes to frames."""

import contextlib
import struct
from functools import partial

import numpy as np
import pynmea2

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.firmware_bridge.protocols.nmea import NmeaDecoder
from noctule.firmware_bridge.protocols.ti import MAGIC, TiDecoder
from noctule.firmware_bridge.recordings import BLOCK_BYTES, read_capture
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream

SDK3 = {
    "xWR1843, moving": "awr1843-sdk36-moving/dynmer1.dat",
    "xWR6843, moving": "iwr6843-sdk33-moving/srs_test_1.crd",
    "xWR1843, gesture": "awr1843-sdk36-gesture/smackin.dat",
    "xWR1843, idle": "awr1843-sdk36-idle/nothin.dat",
}
OTHER_FAMILIES = {
    "xWR1443, SDK 2.1": "iwr1443-sdk21-objects/ball1.dat",
    "People tracking": "iwr6843-people-tracking/pHistBytes_115.bin",
    "Old people counting": "iwr6843-people-counting-legacy/data.bin",
    "IWRL6432": "iwrl6432-sdk53/15_19_20_pHistBytes_1.bin",
}
NMEA = "gnss/gpsd/ublox-neo-m9n-nmea.log"
TARGET_MB_PER_S = 100


def decode(kind, data):
    decoder = kind(SensorSettings())
    return sum(len(decoder.feed(data[at : at + BLOCK_BYTES])) for at in range(0, len(data), BLOCK_BYTES))


def numpy_sdk3(data):
    """A tuned NumPy reader of this one family, which checks nothing but the frame's length."""
    for packet in data.split(MAGIC)[1:]:
        _, size, _, _, _, count, tlvs, _ = struct.unpack_from("<8I", packet)
        if size > len(packet) + len(MAGIC):
            continue
        points, offset = np.empty((count, 5)), 32
        for _ in range(tlvs):
            kind, length = struct.unpack_from("<II", packet, offset)
            if kind == 1:
                points[:, :4] = np.frombuffer(packet, "<f4", 4 * count, offset + 8).reshape(-1, 4)
            elif kind == 7:
                points[:, 4] = np.frombuffer(packet, "<i2", 2 * count, offset + 8)[::2] / 10
            offset += 8 + length


def live(chunks):
    stream = Stream(SensorSettings(protocol="ti"))
    for t, data in chunks:
        stream.feed(t, data)


def with_pynmea2(data):
    """It is given only the sentences with a position, which is its fastest use."""
    for line in data.decode("latin-1").splitlines():
        if line[3:6] in ("GGA", "RMC", "GLL", "GNS"):
            with contextlib.suppress(pynmea2.ParseError):
                sentence = pynmea2.parse(line, check=True)
                _ = sentence.latitude, sentence.longitude, sentence.timestamp


def ti_row(name, path, is_sdk3):
    data, chunks = path.read_bytes(), list(read_capture(path, SensorSettings(rate_hz=10)).chunks())
    frames = decode(TiDecoder, data)
    contenders = {
        "noctule": partial(decode, TiDecoder, data),
        "file": lambda: sum(1 for _ in read_capture(path, SensorSettings(rate_hz=10))),
        "live": partial(live, chunks),
    }
    seconds = race(contenders | ({"numpy": partial(numpy_sdk3, data)} if is_sdk3 else {}))
    rate = {key: f"{len(data) / value / 1e6:.0f}" for key, value in seconds.items()}
    target = TARGET_MB_PER_S if is_sdk3 else ""
    speeds = (target, rate.get("numpy", ""), rate["noctule"], rate["file"])
    return name, len(data) // frames, *speeds, duration(seconds["live"] / frames)


def report():
    rows = [ti_row(name, RECORDINGS / "radar" / path, name in SDK3) for name, path in (SDK3 | OTHER_FAMILIES).items()]
    log = (RECORDINGS / NMEA).read_bytes()
    seconds = race({"pynmea2": partial(with_pynmea2, log), "Noctule": partial(decode, NmeaDecoder, log)})
    epochs = decode(NmeaDecoder, log)
    header = ["Capture", "Bytes a frame", "Target", "NumPy reader", "Noctule", "From the file", "Live, a frame"]
    return f"""# Decoding

CPU time on one core, over real recordings.

## TI frames to arrays

In MB/s. "Noctule" is the decoder, fed {BLOCK_BYTES >> 10} KiB at a time; it recognises the family, checks each frame,
and returns an (N, 5) array for it. "From the file" is `read_capture`, which also opens, recognises and dates. "Live"
is the whole path from one frame's bytes to a dated frame. The NumPy reader is written for this benchmark; it knows
SDK 3 alone, and trusts each frame. Small frames are limited by the making of a Python object for each.

{table(header, rows)}

## NMEA

An epoch of a u-blox M9N, which is {log.count(b"$") // epochs} sentences. pynmea2 parses the three that hold a position;
Noctule also finds them among any other bytes, and merges them into one fix.

{table(list(seconds), [[duration(value / epochs) for value in seconds.values()]])}
"""
