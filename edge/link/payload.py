"""The TUNNEL payloads: a track, its name, the tracks that ended, and a node's status. See docs/links.md."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.ambiguity import Ambiguity, Candidate
from noctule.edge.core.status import NAME_BYTES, Fault, NodeStatus
from noctule.edge.measurements import MAX_TIME_S
from noctule.firmware_bridge.frames import Floats

TRACK, ENDED, STATUS, NAME, UNHEARD, DATE, PLACES = range(0x9E01, 0x9E08)  # types above 32767 need no registration
FIND, EVENT, ACKNOWLEDGED, COUNTS, PLAN, ABOUT = range(0x9E08, 0x9E0E)
VERSION = 1
PAYLOAD_BYTES = 128
MAX_STEPS = 8
SMALLEST_SIGMA_M = 1e-3
CODES_PER_OCTAVE = 9
MAX_PLACE_M = 1e30  # within float32

_STEP = np.dtype([("offset", "<i2", 3), ("spread", "u1", 4)])
_TRACK = np.dtype(
    [
        ("version", "u1"),
        ("steps", "u1"),
        ("run_id", "<u4"),
        ("track_id", "<u4"),
        ("t", "<f8"),
        ("position", "<f4", 3),
        ("step_s", "<f4"),
        ("coasting_cs", "<u2"),
        ("velocity_exponent", "i1"),
        ("offset_exponent", "i1"),
        ("velocity", "<i2", 3),
        ("spread", "u1", 4),
        ("path", _STEP, MAX_STEPS),
    ]
)
_TRACK_HEAD = struct.Struct("<BBIId3ff")
_IDS_HEAD = struct.Struct("<BBI")
MAX_IDS = (PAYLOAD_BYTES - _IDS_HEAD.size) // 4
_NAME_HEAD = struct.Struct("<BxII")
_DATE = struct.Struct("<BxId")
_ABOUT = struct.Struct("<B?IIBb")
_PLACES = struct.Struct("<BBII9f2f")
_STATUS = struct.Struct("<BBIdddf3ffffIIIH")


@dataclass(slots=True)
class ReceivedTracks:
    """Many payloads as arrays. A spread is the major, minor and vertical sigma in m, and the major axis's angle."""

    t: Floats
    positions_m: Floats  # (N, 3)
    velocities_mps: Floats  # (N, 3)
    spreads: Floats  # (N, 4): major, minor, angle in rad from east to north, vertical
    coasting_s: Floats
    steps: NDArray[np.uint8]
    step_s: Floats
    paths_m: Floats  # (N, MAX_STEPS, 3); the first `steps` of each count
    path_spreads: Floats  # (N, MAX_STEPS, 4)


class About(NamedTuple):
    run_id: int
    node_id: int  # the same in each run of one node, and another for a node that only shares its name
    status_interval_s: int = 1  # on this link
    stopped: bool = False  # on purpose, and this is its last word
    tilt_deg: int = 0  # of the sensor's boresight, below the horizon


def track_head(payload: bytes) -> tuple[int, int, float, list[float]]:
    """The run id, track id, time and position of a payload that is fit to unpack. Raises `ValueError` for any other."""
    if len(payload) < _TRACK_HEAD.size:
        raise ValueError("too short for a track")
    version, steps, run_id, track_id, *numbers = _TRACK_HEAD.unpack_from(payload)
    size = PAYLOAD_BYTES - (MAX_STEPS - steps) * _STEP.itemsize
    if version != VERSION or steps > MAX_STEPS or len(payload) != size or not math.isfinite(sum(numbers)):
        raise ValueError("not a track of a known version")
    return run_id, track_id, numbers[0], numbers[1:4]


def coasting_s(track: bytes) -> float:
    return int.from_bytes(track[_TRACK_HEAD.size : _TRACK_HEAD.size + 2], "little") / 100


def unpack_tracks(payloads: Sequence[bytes]) -> ReceivedTracks:
    rows = np.array(payloads, dtype=f"S{PAYLOAD_BYTES}").view(_TRACK)
    positions_m = rows["position"].astype(float)
    offsets_m = rows["path"]["offset"] * 2.0 ** rows["offset_exponent"].astype(float)[:, None, None]
    return ReceivedTracks(
        t=rows["t"],
        positions_m=positions_m,
        velocities_mps=rows["velocity"] * 2.0 ** rows["velocity_exponent"].astype(float)[:, None],
        spreads=_spreads(rows["spread"]),
        coasting_s=rows["coasting_cs"] / 100,
        steps=rows["steps"],
        step_s=rows["step_s"].astype(float),
        paths_m=positions_m[:, None] + offsets_m,
        path_spreads=_spreads(rows["path"]["spread"]),
    )


def _spreads(codes: NDArray[np.uint8]) -> Floats:
    spreads: Floats = SMALLEST_SIGMA_M * np.exp2(codes / CODES_PER_OCTAVE)
    spreads[..., 2] = codes[..., 2] * (np.pi / 256)
    return spreads


def pack_ended(run_id: int, ids: Sequence[int]) -> bytes:
    """An acknowledgement has the same layout, with serials for track ids."""
    return _IDS_HEAD.pack(VERSION, len(ids), run_id) + struct.pack(f"<{len(ids)}I", *ids)


def unpack_ended(payload: bytes) -> tuple[int, tuple[int, ...]]:
    if len(payload) < _IDS_HEAD.size or payload[0] != VERSION or len(payload) != _IDS_HEAD.size + 4 * payload[1]:
        raise ValueError("not a list of ids of a known version")
    _, count, run_id = _IDS_HEAD.unpack_from(payload)
    return run_id, struct.unpack_from(f"<{count}I", payload, _IDS_HEAD.size)


def without_forecast(track: bytes) -> bytes:
    return track[:1] + b"\0" + track[2 : PAYLOAD_BYTES - MAX_STEPS * _STEP.itemsize]


def pack_name(run_id: int, track_id: int, name: str) -> bytes:
    return (_NAME_HEAD.pack(VERSION, run_id, track_id) + name.encode())[:PAYLOAD_BYTES]


def unpack_name(payload: bytes) -> tuple[int, int, str]:
    if len(payload) < _NAME_HEAD.size or payload[0] != VERSION:
        raise ValueError("not a name of a known version")
    _, run_id, track_id = _NAME_HEAD.unpack_from(payload)
    return run_id, track_id, printable(payload[_NAME_HEAD.size :])


def pack_places(run_id: int, track_id: int, ambiguity: Ambiguity | None) -> bytes:
    """Without an ambiguity, it says that one place is left."""
    if ambiguity is None:
        return _NAME_HEAD.pack(VERSION, run_id, track_id)
    first, second = ambiguity.places
    numbers = np.clip([*ambiguity.points_m.flat, first.radius_m, second.radius_m], -MAX_PLACE_M, MAX_PLACE_M)
    return _PLACES.pack(VERSION, round(100 * first.weight), run_id, track_id, *numbers)


def unpack_places(payload: bytes) -> tuple[int, int, Ambiguity | None]:
    if len(payload) not in (_NAME_HEAD.size, _PLACES.size) or payload[0] != VERSION:
        raise ValueError("not a beacon's places of a known version")
    if len(payload) == _NAME_HEAD.size:
        _, run_id, track_id = _NAME_HEAD.unpack(payload)
        return run_id, track_id, None
    _, percent, run_id, track_id, *numbers = _PLACES.unpack(payload)
    if percent > 100 or not math.isfinite(sum(numbers)) or min(numbers[9:]) < 0:
        raise ValueError("impossible places")
    first_m, second_m, receiver_m = np.reshape(numbers[:9], (3, 3))
    places = Candidate(first_m, percent / 100, numbers[9]), Candidate(second_m, 1 - percent / 100, numbers[10])
    return run_id, track_id, Ambiguity(places, receiver_m)


def join_message(payload_type: int, payload: bytes) -> bytes:
    """For a link that has no TUNNEL message to hold the type."""
    return payload_type.to_bytes(2, "little") + payload


def split_message(message: bytes) -> tuple[int, bytes]:
    if not 2 < len(message) <= 2 + PAYLOAD_BYTES:
        raise ValueError("not a payload after its type")
    return int.from_bytes(message[:2], "little"), message[2:]


def printable(text: bytes) -> str:
    """Control characters from the field must reach neither a terminal nor an XML file."""
    return "".join(each if each.isprintable() else "\ufffd" for each in text.decode(errors="ignore"))


def about_of(status: NodeStatus) -> About:
    return About(status.run_id, status.node_id, tilt_deg=round(status.tilt_deg))


def status_messages(status: NodeStatus, *, brief: bool = False) -> list[tuple[int, bytes]]:
    """The status, and then the rest of what it holds. A `brief` one leaves out what seldom changes."""
    messages = [(STATUS, pack_status(status))]
    if status.unix_s is not None and not brief:
        messages.append((DATE, _DATE.pack(VERSION, status.run_id, status.unix_s - status.t)))
    if (status.node_id or status.tilt_deg) and not brief:
        messages.append((ABOUT, pack_about(about_of(status))))
    if names := status.unheard_anchors:
        text = "".join(f"{name}\0" for name in names).encode()
        messages.append((UNHEARD, (_NAME_HEAD.pack(VERSION, status.run_id, len(names)) + text)[:PAYLOAD_BYTES]))
    return messages


def pack_about(about: About) -> bytes:
    return _ABOUT.pack(VERSION, about.stopped, about.run_id, about.node_id, about.status_interval_s, about.tilt_deg)


def unpack_about(payload: bytes) -> About:
    if len(payload) < _ABOUT.size or payload[0] != VERSION:
        raise ValueError("not a word on a node of a known version")
    _, stopped, run_id, node_id, interval_s, tilt_deg = _ABOUT.unpack_from(payload)
    return About(run_id, node_id, max(interval_s, 1), stopped, tilt_deg)


def unpack_date(payload: bytes) -> tuple[int, float]:
    """The run id, and the Unix time at 0 on the node's clock."""
    if len(payload) != _DATE.size or payload[0] != VERSION or not abs(_DATE.unpack(payload)[2]) < MAX_TIME_S:
        raise ValueError("not a date of a known version")
    _, run_id, offset_s = _DATE.unpack(payload)
    return run_id, offset_s


def unpack_unheard(payload: bytes) -> tuple[int, tuple[str, ...]]:
    """The run id and the anchors' names. Those that did not fit are counted in a last entry."""
    run_id, count, _ = unpack_name(payload)
    names = [printable(name) for name in payload[_NAME_HEAD.size :].split(b"\0")[:-1]]
    return run_id, (*names, *[f"and {count - len(names)} more"] * (count > len(names)))


def pack_status(status: NodeStatus) -> bytes:
    counts = (status.frames, status.bad_frames, status.dropped_frames)
    return (
        _STATUS.pack(
            VERSION,
            status.placed,
            status.run_id,
            status.t,
            *(status.origin or (math.nan,) * 3),
            *status.position,
            status.heading_deg,
            status.field_of_view_deg,
            status.range_m,
            *(min(count, 0xFFFF_FFFF) for count in counts),
            sum(1 << bit for bit, fault in enumerate(Fault) if fault in status.faults),
        )
        + status.name.encode()[:NAME_BYTES]
    )


def unpack_status(payload: bytes) -> NodeStatus:
    if len(payload) < _STATUS.size or payload[0] != VERSION:
        raise ValueError("not a status of a known version")
    _, placed, run_id, t, lat, lon, alt, east, north, up, *rest, bits = _STATUS.unpack_from(payload)
    origin = None if math.isnan(lat) else (lat, lon, alt)
    faults = tuple(fault for bit, fault in enumerate(Fault) if bits >> bit & 1)
    name = printable(payload[_STATUS.size :])
    return NodeStatus(name, run_id, t, bool(placed), origin, (east, north, up), faults, *rest)
