"""TI mmWave radars: the UART frames of the SDKs' demos, and of the toolboxes' firmware for people and vehicles."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.firmware_bridge.frames import BeatFrame, FirmwareTracks, Floats, Frame, PointFrame, Sweep
from noctule.firmware_bridge.protocols._ti import MAGIC, Scanner
from noctule.firmware_bridge.protocols.decoder import Decoded, Decoder
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

__all__ = ["FAMILIES", "MAGIC", "TiDecoder", "encode"]

PADDING_BYTES = 32
FIXED_POINT_SHIFT = 9
VEHICLE_SHIFT = 7  # of the medium- and short-range radars
FLAT_TRACK_BYTES = 68
ADC_SAMPLES_TLV = 316


class TiDecoder(Decoder):
    name = "ti"
    bauds = (921600, 115200, 1250000, 1843200, 3125000)

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        steps_mps = [chirps.doppler_step_mps for chirps in profile.subframes] if profile else []
        self._scanner = Scanner(steps_mps, self._add_samples)

    def feed(self, data: bytes) -> list[Decoded]:
        decoded = self._scanner.feed(data)
        self.messages += len(decoded)
        self.bad_frames, self.missing_bytes = self._scanner.bad_frames, self._scanner.missing_bytes
        return decoded

    def finish(self) -> list[Decoded]:
        self._scanner.finish()
        return self.feed(b"")

    def _add_samples(self, frame: PointFrame, payload: bytes) -> Frame:
        """Only the profile tells the samples' shape, and whether they are all that the radar was asked for."""
        samples = np.frombuffer(payload, "<i2", len(payload) // 2).astype(np.float64)
        profile = self.profile
        if profile is None or len(samples) != (chirps := profile.subframes[0]).antennas * chirps.samples:
            frame.beat = BeatFrame(frame.number, Sweep(nan, nan, nan), samples[None])
            return frame
        frame.beat = BeatFrame(frame.number, profile.sweep, samples.reshape(-1, chirps.samples), in_a_row=False)
        return frame if profile.sends_points else frame.beat


@dataclass(frozen=True, slots=True)
class Family:
    """How one line of firmware lays out a frame."""

    header_bytes: int
    version: int
    points_tlv: int
    pack_points: Callable[[Floats], bytes]
    side_info_tlv: int | None = None
    tracks_tlv: int | None = None  # the points' track ids have the next number
    track_bytes: int = 112
    height_last: bool = False  # in a track's record, after the horizontal acceleration
    padded: bool = True  # where not, a TLV's length counts its own header
    clock_hz: float = 200e6
    platform: int = 0xA6843


def encode(
    frame: PointFrame | BeatFrame, family: str = "sdk3", *, time_s: float = 0.0, doppler_step_mps: float = 0.1
) -> bytes:
    """One frame as firmware of `FAMILIES` sends it. Values beyond a packed format's reach are clipped.

    `time_s` sets the cycle counter, from which a reader learns the frame rate. Fixed-point Doppler counts steps.
    """
    layout = FAMILIES[family]
    if isinstance(frame, BeatFrame):
        frame = PointFrame(frame.number, np.empty((0, 5)), beat=frame)
    tlvs = _tlvs(frame, layout, doppler_step_mps)
    own_bytes = 0 if layout.padded else 8
    body = b"".join(struct.pack("<II", kind, len(payload) + own_bytes) + payload for kind, payload in tlvs)
    if layout.padded:
        body += bytes(-(layout.header_bytes + len(body)) % PADDING_BYTES)
    return _header(frame, layout, len(body), len(tlvs), time_s) + body


def _tlvs(frame: PointFrame, layout: Family, doppler_step_mps: float) -> list[tuple[int, bytes]]:
    points = np.nan_to_num(frame.points)
    if layout.pack_points is _fixed:
        points[:, 3] /= doppler_step_mps
    tlvs = [(layout.points_tlv, layout.pack_points(points))] if len(points) else []
    if layout.side_info_tlv and not np.isnan(frame.points[:, 4]).all():
        tlvs.append((layout.side_info_tlv, _records(("<i2", points[:, 4] * 10), ("<i2", 0))))
    if layout.tracks_tlv and frame.tracks:
        tlvs.append((layout.tracks_tlv, _tracks(frame.tracks, layout)))
    if layout.tracks_tlv and frame.point_track_ids is not None:
        tlvs.append((layout.tracks_tlv + 1, frame.point_track_ids.tobytes()))
    if frame.beat:
        tlvs.append((ADC_SAMPLES_TLV, _records(("<i2", frame.beat.up.real.ravel()))))
    return tlvs


def _header(frame: PointFrame, layout: Family, body_bytes: int, tlv_count: int, time_s: float) -> bytes:
    size, platform = layout.header_bytes + body_bytes, layout.platform
    number, cycles = (frame.number or 0) % 2**32, round(time_s * layout.clock_hz) % 2**32
    words = {
        36: (size, platform, number, cycles, len(frame.points), tlv_count),
        40: (size, platform, number, cycles, len(frame.points), tlv_count, 0),
        44: (size, platform, number, cycles, len(frame.points), tlv_count, 0, 0),
        48: (size, platform, number, 0, 0, 0, 0, 0, tlv_count),
        52: (platform, cycles, size, number, 0, 0, 0, 0, 0, tlv_count),
    }[layout.header_bytes]
    header = MAGIC + struct.pack(f"<{1 + len(words)}I", layout.version, *words)
    if layout.header_bytes < 48:
        return header
    total = sum(struct.unpack(f"<{len(header) // 2}H", header))
    return header[:-2] + struct.pack("<H", ~(total + (total >> 16)) & 0xFFFF)


def _records(*columns: tuple[str, ArrayLike]) -> bytes:
    """Packed rows from typed columns, the first of which is an array."""
    rows: NDArray[Any] = np.empty(np.shape(columns[0][1]), [(str(i), kind) for i, (kind, _) in enumerate(columns)])
    for i, (kind, values) in enumerate(columns):
        whole = "f" not in kind
        rows[str(i)] = np.clip(np.rint(values), np.iinfo(kind).min, np.iinfo(kind).max) if whole else values
    return rows.tobytes()


def _floats(*columns: Floats) -> bytes:
    return np.column_stack(columns).astype("<f4").tobytes()


def _angular(points: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Range, azimuth, elevation, Doppler, and SNR as a ratio."""
    x, y, z, doppler, snr_db = points.T
    horizontal = np.hypot(x, y)
    return np.hypot(horizontal, z), np.arctan2(x, y), np.arctan2(z, horizontal), doppler, 10 ** (snr_db / 10)


def _fixed(points: Floats) -> bytes:
    axes = [("<i2", axis * 2**FIXED_POINT_SHIFT) for axis in points.T[:3]]
    rows = _records(("<u2", np.zeros(len(points))), ("<i2", points[:, 3]), ("<u2", 0), *axes)
    return struct.pack("<HH", len(points), FIXED_POINT_SHIFT) + rows


def _medium_range(points: Floats, axes: int = 3) -> bytes:
    scaled = points.T * 2**VEHICLE_SHIFT
    rows = _records(("<i2", scaled[3]), ("<u2", 0), *(("<i2", axis) for axis in scaled[:axes]))
    return struct.pack("<HH", len(points), VEHICLE_SHIFT) + rows


def _short_range(points: Floats) -> bytes:
    return _medium_range(points, axes=2)


def _cartesian(points: Floats) -> bytes:
    return _floats(points[:, :4])


def _spherical(points: Floats) -> bytes:
    return _floats(*_angular(points)[:4])


def _spherical_snr(points: Floats) -> bytes:
    return _floats(*_angular(points))


def _polar_snr(points: Floats) -> bytes:
    range_m, azimuth, _, doppler, snr = _angular(points)
    return _floats(range_m, azimuth, doppler, snr)


def _scaled(*columns: tuple[str, Floats, float]) -> bytes:
    """Each column's unit, then the rows as whole numbers of those units."""
    units = struct.pack(f"<{len(columns)}f", *(unit for _, _, unit in columns))
    return units + _records(*((kind, values / unit) for kind, values, unit in columns))


def _packed_polar(points: Floats) -> bytes:
    range_m, azimuth, _, doppler, snr = _angular(points)
    azimuth_deg = ("i1", np.degrees(azimuth), 2 / 3)
    return _scaled(azimuth_deg, ("i1", doppler, 0.04), ("<u2", range_m, 0.00025), ("<u2", snr, 0.04))


def _packed_spherical(points: Floats) -> bytes:
    range_m, azimuth, elevation, doppler, snr = _angular(points)
    angles = (("i1", elevation, 0.01), ("i1", azimuth, 0.01))
    return _scaled(*angles, ("<i2", doppler, 0.00028), ("<u2", range_m, 0.00025), ("<u2", snr, 0.04))


def _packed_cartesian(points: Floats) -> bytes:
    motion_unit, snr_unit = 0.001, 0.25
    motion = [("<i2", column / motion_unit) for column in points.T[:4]]
    units = struct.pack("<4f2H", motion_unit, motion_unit, snr_unit, 1.0, len(points), 0)
    return units + _records(*motion, ("u1", points[:, 4] / snr_unit), ("u1", 0))


def _tracks(tracks: FirmwareTracks, layout: Family) -> bytes:
    states, horizontal = tracks.states, tracks.states[:, [0, 1, 3, 4]]
    if layout.height_last:
        states = np.column_stack((horizontal, np.zeros((len(horizontal), 2)), states[:, [2, 5]]))
    elif layout.track_bytes == FLAT_TRACK_BYTES:
        states = horizontal
    rest = [("<f4", 0.0)] * (layout.track_bytes // 4 - 1 - states.shape[1])
    return _records(("<u4", tracks.ids), *(("<f4", column) for column in states.T), *rest)


FAMILIES = {
    "sdk1": Family(36, 0x01020005, 1, _fixed, platform=0xA1443),
    "sdk2": Family(40, 0x02010004, 1, _fixed, clock_hz=600e6, platform=0xA1642),
    "sdk3": Family(40, 0x03060000, 1, _cartesian, side_info_tlv=7),
    "sdk3-spherical": Family(40, 0x03060000, 1000, _spherical, side_info_tlv=7, tracks_tlv=1010),
    "people-counting-2d": Family(52, 0x02000004, 6, _polar_snr, tracks_tlv=7, track_bytes=68, padded=False),
    "people-counting-3d": Family(52, 0x03010102, 6, _spherical_snr, tracks_tlv=7, track_bytes=40, padded=False),
    "sense-and-direct": Family(52, 0x03030003, 6, _packed_polar, tracks_tlv=7, track_bytes=68, padded=False),
    "traffic": Family(52, 0x03050004, 6, _spherical, side_info_tlv=9, tracks_tlv=7),
    "people-counting": Family(48, 0x03050004, 6, _packed_spherical, tracks_tlv=7, padded=False),
    "people-tracking": Family(40, 0x03050004, 1020, _packed_spherical, tracks_tlv=1010),
    "low-power": Family(40, 0x05030002, 301, _packed_cartesian, tracks_tlv=308, platform=0xA6432),
    "area-scanner": Family(
        44, 0x03050004, 1, _spherical, side_info_tlv=7, tracks_tlv=10, track_bytes=40, height_last=True
    ),
    "medium-range": Family(40, 0x03050004, 1, _medium_range, clock_hz=600e6, platform=0xA1642),
    "short-range": Family(40, 0x02010004, 1, _short_range, clock_hz=600e6, platform=0xA1642),
}
