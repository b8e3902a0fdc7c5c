"""Sensor bytes to frames."""

import re
import struct
from dataclasses import astuple
from functools import partial
from math import nan

import numpy as np
import pynmea2
from pynmeagps import NMEAParseError, NMEAReader, NMEATypeError

from benchmarks.harness import RECORDINGS, duration, judged, race, table
from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols import nmea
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
SENTENCE = re.compile(rb"\$([A-OQ-Z][A-Z](GGA|GNS|RMC|GLL|GST|ZDA),[^$*]*)(?:\*([0-9A-Fa-f]{2}))?")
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


class LibraryDecoder(nmea.NmeaDecoder):
    """Noctule's decoder, in which a library checks and reads each sentence that holds a position."""

    def parse(self, line, end):
        decoded = []
        for match in () if line.startswith(b"# ") else SENTENCE.finditer(line):
            if match[2] in (b"GST", b"ZDA"):
                continue
            try:
                has_height = match[2] in (b"GGA", b"GNS")
                fix = self.read(match[0], match[2], has_height)
                if fix and abs(fix.utc_s - self._velocity[0]) <= nmea.VELOCITY_KEEPS_S:
                    _, fix.speed_mps, fix.course_deg = self._velocity
                decoded += self._merge(fix, has_height, end)
            except (ValueError, TypeError, AttributeError, NMEAParseError, NMEATypeError):
                self.bad_frames += 1
        return decoded

    def note_velocity(self, fix, knots, course_deg):
        self._velocity = fix.utc_s, nmea.KNOT_MPS * number(knots), number(course_deg)


class Pynmea2(LibraryDecoder):
    def read(self, text, kind, has_height):
        got = pynmea2.parse(text.decode("latin-1"), check=True)
        if kind == b"GGA":
            quality = got.gps_qual
        else:
            mode = got.faa_mode if kind == b"GLL" else got.mode_indicator
            quality = mode_quality(mode, has_height or got.status == "A")
        if not (quality and got.lat):
            return None
        rest = (got.altitude, got.num_sats, got.data[7], got.data[10 if kind == b"GGA" else 9]) if has_height else ()
        fix = make_fix(got.latitude, got.longitude, got.timestamp, quality, *rest)
        if kind == b"RMC":
            self.note_velocity(fix, got.spd_over_grnd, got.true_course)
        return fix


class Pynmeagps(LibraryDecoder):
    def read(self, text, kind, has_height):
        got = NMEAReader.parse(text)
        quality = (
            got.quality
            if kind == b"GGA"
            else mode_quality(getattr(got, "posMode", ""), has_height or got.status == "A")
        )
        if not quality or got.lat == "":
            return None
        rest = (got.alt, got.numSV, got.HDOP, got.sep) if has_height else ()
        fix = make_fix(got.lat, got.lon, got.time, quality, *rest)
        if kind == b"RMC":
            self.note_velocity(fix, got.spd, got.cog)
        return fix


def mode_quality(mode, is_valid):
    return is_valid and nmea.QUALITIES.get((mode or "A").encode().strip(b"N")[:1], 0)


def number(field):
    return nan if field in ("", None) else float(field)


def make_fix(lat, lon, time, quality, alt="", satellites="", hdop="", separation=""):
    alt, hdop, separation = number(alt), number(hdop), number(separation)
    utc_s = time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6
    return Fix(lat, lon, alt, quality, None if satellites == "" else int(satellites), hdop, separation, utc_s)


def fixes(kind, data):
    decoder = kind(SensorSettings())
    return np.array([astuple(fix)[:-2] for fix, _, _ in decoder.feed(data) + decoder.finish()], float)


def nmea_rows():
    kinds = {"pynmeagps": Pynmeagps, "pynmea2": Pynmea2, "Noctule": nmea.NmeaDecoder}
    logs = [path.read_bytes() for path in sorted((RECORDINGS / "gnss/gpsd").glob("*.log"))]
    log = (RECORDINGS / NMEA).read_bytes()
    inputs = (log, b"".join(line for line in log.splitlines(True) if line[3:6] in (b"GGA", b"RMC")))
    seconds = [race({name: partial(decode, kind, data) for name, kind in kinds.items()}) for data in inputs]
    epochs = decode(nmea.NmeaDecoder, log)
    for name, kind in kinds.items():
        pairs = ((fixes(kind, data), fixes(nmea.NmeaDecoder, data)) for data in logs)
        same = sum(a.shape == b.shape and np.allclose(a, b, 0, 1e-8, equal_nan=True) for a, b in pairs)
        costs = (f"{duration(each[name] / epochs)} ({each[name] / each['Noctule']:.1f}x)" for each in seconds)
        yield name, *costs, "" if name == "Noctule" else f"{same} of {len(logs)}"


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
    target = judged(TARGET_MB_PER_S, len(data) / seconds["noctule"] / 1e6 >= TARGET_MB_PER_S) if is_sdk3 else ""
    speeds = (target, rate.get("numpy", ""), rate["noctule"], rate["file"])
    return name, len(data) // frames, *speeds, duration(seconds["live"] / frames)


def report():
    rows = [ti_row(name, RECORDINGS / "radar" / path, name in SDK3) for name, path in (SDK3 | OTHER_FAMILIES).items()]
    header = ["Capture", "Bytes a frame", "Target", "NumPy reader", "Noctule", "From the file", "Live, a frame"]
    return f"""# Decoding

CPU time on one core, over real recordings.

## TI frames to arrays

In MB/s. "Noctule" is the decoder, fed {BLOCK_BYTES >> 10} KiB at a time; it recognises the family, checks each frame,
and returns an (N, 5) array for it. "From the file" is `read_capture`, which also opens, recognises and dates. "Live"
is the whole path from one frame's bytes to a dated frame. The NumPy reader is written for this benchmark; it knows
SDK 3 alone, and trusts each frame.

{table(header, rows)}

## NMEA

From bytes to one fix an epoch, on a u-blox M9N's log. Each library stands in Noctule's decoder in place of its parser,
so that finding lines and merging an epoch are the same code for all. It is given only the sentences that hold a
position, which is its fastest use. The last column counts gpsd's logs on which every field of every fix is Noctule's.

{table(["Parser", "An epoch as logged", "Its GGA and RMC alone", "Same fixes"], nmea_rows())}
"""
