"""Points, tracks and the sensor's pose as the JSON messages that Foxglove draws."""

import math
from typing import Any

import numpy as np

from noctule.edge.core.predictions import Prediction
from noctule.edge.measurements import SensorPose
from noctule.firmware_bridge.frames import Floats, PointFrame

Message = dict[str, Any]

WORLD, SENSOR = "world", "sensor"
FLOAT32 = 7
LINE_STRIP = 0
DELETE_ALL = 1
KNOWN_COVARIANCE = 3
SIGMAS = 2  # of the spheroid about each track
POINT_FIELDS = [
    {"name": name, "offset": 4 * column, "type": FLOAT32}
    for column, name in enumerate(("x", "y", "z", "doppler", "snr"))
]
UPRIGHT = {"x": 0.0, "y": 0.0, "z": 0.0, "w": 1.0}
AMBER = {"r": 1.0, "g": 0.7, "b": 0.1, "a": 1.0}
UNUSED_PRIMITIVES: Message = {name: [] for name in ("metadata", "arrows", "cubes", "cylinders", "triangles", "models")}


def point_cloud(time_ns: int, frame: PointFrame) -> Message:
    return {
        "timestamp": _time(time_ns),
        "frame_id": SENSOR,
        "pose": _pose([0.0, 0.0, 0.0]),
        "point_stride": 4 * len(POINT_FIELDS),
        "fields": POINT_FIELDS,
        "data": frame.points.astype("<f4").tobytes(),
    }


def frame_transform(time_ns: int, pose: SensorPose) -> Message:
    return {
        "timestamp": _time(time_ns),
        "parent_frame_id": WORLD,
        "child_frame_id": SENSOR,
        "translation": _vector(pose.position_m.tolist()),
        "rotation": _quaternion(pose.rotation),
    }


def scene_update(time_ns: int, prediction: Prediction) -> Message:
    """Replaces the whole scene, so that a track that has ended is gone."""
    tracks, timestamp = prediction.tracks, _time(time_ns)
    sizes_m = 2 * SIGMAS * np.sqrt(tracks.covariances.diagonal(axis1=1, axis2=2)[:, :3])
    columns = (tracks.ids, tracks.states[:, :3], sizes_m, prediction.forecasts.positions)
    entities = [
        _entity(timestamp, track_id, prediction.names.get(track_id, str(track_id)), position, size_m, path)
        for track_id, position, size_m, path in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return {"deletions": [{"timestamp": timestamp, "type": DELETE_ALL, "id": ""}], "entities": entities}


def location_fixes(time_ns: int, prediction: Prediction) -> Message:
    tracks = prediction.tracks
    places = prediction.world.to_geodetic(tracks.states[:, :3]).tolist() if prediction.world else []
    return {
        "fixes": [
            {
                "timestamp": _time(time_ns),
                "frame_id": WORLD,
                "latitude": lat,
                "longitude": lon,
                "altitude": alt,
                "position_covariance": covariance[:3, :3].ravel().tolist(),
                "position_covariance_type": KNOWN_COVARIANCE,
            }
            for (lat, lon, alt), covariance in zip(places, tracks.covariances, strict=False)
        ]
    }


def schema_of(value: Any) -> Message:
    """The JSON Schema that a message exemplifies. Foxglove goes by its name, and needs it to tell bytes from text."""
    if isinstance(value, dict):
        return {"type": "object", "properties": {name: schema_of(each) for name, each in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0] if value else {})}
    if isinstance(value, bytes):
        return {"type": "string", "contentEncoding": "base64"}
    return {"type": {bool: "boolean", int: "integer", float: "number", str: "string"}[type(value)]}


def _entity(
    timestamp: Message, track_id: int, label: str, position: list[float], size_m: list[float], path: list[list[float]]
) -> Message:
    on_screen = {"scale_invariant": True, "color": AMBER}
    points = [_vector(point) for point in (position, *path)]
    line = {"type": LINE_STRIP, "pose": _pose([0.0, 0.0, 0.0]), "thickness": 2.0, "points": points}
    return {
        "timestamp": timestamp,
        "frame_id": WORLD,
        "id": str(track_id),
        "lifetime": _time(0),
        "frame_locked": False,
        "spheres": [{"pose": _pose(position), "size": _vector(size_m), "color": AMBER | {"a": 0.4}}],
        "lines": [{**line, **on_screen, "colors": [], "indices": []}],
        "texts": [{"pose": _pose(position), "billboard": True, "font_size": 14.0, "text": label, **on_screen}],
        **UNUSED_PRIMITIVES,
    }


def _time(time_ns: int) -> Message:
    return dict(zip(("sec", "nsec"), divmod(time_ns, 10**9), strict=True))


def _vector(xyz: list[float]) -> Message:
    return {"x": xyz[0], "y": xyz[1], "z": xyz[2]}


def _pose(position: list[float]) -> Message:
    return {"position": _vector(position), "orientation": UPRIGHT}


def _quaternion(rotation: Floats) -> Message:
    """From the row of 4 q q' with the largest diagonal, which is well conditioned at any angle."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    row = rows[max(range(4), key=lambda i: rows[i][i])]
    return {name: value / math.hypot(*row) for name, value in zip("xyzw", row, strict=True)}
