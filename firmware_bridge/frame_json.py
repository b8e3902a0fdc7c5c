"""Frames as the plain records that `noctule decode` prints. NaN is left for the JSON encoder to make null."""

from typing import Any

import numpy as np

from noctule.firmware_bridge.frames import BeatFrame, Fix, Frame, PointFrame, RssiReading, Samples


def to_record(t: float, frame: Frame) -> dict[str, Any]:
    if isinstance(frame, PointFrame):
        return {"kind": "points", "t": t, "frame": frame.number, **_points(frame)}
    if isinstance(frame, BeatFrame):
        return {"kind": "beat", "t": t, "frame": frame.number, **_beat(frame)}
    if isinstance(frame, RssiReading):
        return {"kind": "rssi", "t": t, **frame.fields()}
    return {"kind": "fix", "t": t, **_fix(frame)}


def _points(frame: PointFrame) -> dict[str, Any]:
    record: dict[str, Any] = {"points": frame.points.tolist()}
    if frame.tracks:
        tracks = zip(frame.tracks.ids.tolist(), frame.tracks.states.tolist(), strict=True)
        record["firmware_tracks"] = [{"id": id_, "position": state[:3], "velocity": state[3:]} for id_, state in tracks]
    if frame.beat:
        record["beat"] = _beat(frame.beat)
    return record


def _beat(frame: BeatFrame) -> dict[str, Any]:
    sweep = frame.sweep
    return {
        "sample_rate_hz": sweep.sample_rate_hz,
        "slope_hz_per_s": sweep.slope_hz_per_s,
        "start_hz": sweep.start_hz,
        "up": _samples(frame.up),
        "down": None if frame.down is None else _samples(frame.down),
    }


def _samples(samples: Samples) -> dict[str, Any]:
    return {"i": samples.real.tolist(), "q": samples.imag.tolist() if np.iscomplexobj(samples) else None}


def _fix(fix: Fix) -> dict[str, Any]:
    return {name: getattr(fix, name) for name in ("lat", "lon", "alt", "quality", "satellites", "hdop")}
