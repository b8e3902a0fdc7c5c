"""What the pipeline hands on, and its JSON form."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from noctule.edge.core._lines import line_tracks
from noctule.edge.core.ambiguity import Ambiguity, Candidate
from noctule.edge.core.events import ZoneEvent
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.core.utc import format_utc, parse_utc
from noctule.edge.pose.settings import Latitude, Longitude, Metres

if TYPE_CHECKING:
    from noctule.edge.core.geodesy import WorldFrame

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]
_RunId = Annotated[int, msgspec.Meta(ge=0, le=0xFFFF_FFFF)]


class Prediction(msgspec.Struct, eq=False, gc=False):
    t: float
    tracks: TrackTable
    forecasts: Forecasts
    world: "WorldFrame | None" = None  # known once the node has coordinates
    names: dict[int, str] = {}  # by track id, for targets that say who they are
    smoothed: tuple[float, TrackTable] | None = None  # a single target at an earlier time, if a lag is set
    sensors: list[tuple[int, ...]] | None = None  # behind each track
    run: int = 0  # drawn when a node starts; 0 for a file that no node recorded
    unix_s: float | None = None  # the date of `t`, once that is known
    ambiguities: dict[int, Ambiguity] = {}  # by track id, for beacons that fit two places
    zones: dict[str, list[int]] = {}  # the ids of the tracks inside each
    events: list[ZoneEvent] = []


class _Step(msgspec.Struct, gc=False):
    t: float
    position: Vector
    covariance: Matrix


class _Place(msgspec.Struct, gc=False):
    position: Vector
    weight: Annotated[float, msgspec.Meta(ge=0, le=1)]
    radius_m: Annotated[float, msgspec.Meta(ge=0)]
    lat: float | None
    lon: float | None


class _Leg(msgspec.Struct, gc=False):
    bearing_deg: float
    distance_m: float
    receiver: Vector


class _Track(msgspec.Struct, gc=False):
    id: int
    tag: str | None
    position: Vector
    velocity: Vector
    covariance: Matrix
    coasting_s: float
    lat: float | None
    lon: float | None
    alt: float | None
    forecast: list[_Step]
    sensors: tuple[int, ...] = ()
    existence: float = 1.0
    places: tuple[_Place, _Place] | UnsetType = UNSET
    fly: _Leg | UnsetType = UNSET
    zones: list[str] | UnsetType = UNSET


class _Smoothed(msgspec.Struct, gc=False):
    t: float
    position: Vector
    velocity: Vector
    covariance: Matrix


class _Line(msgspec.Struct, gc=False):
    t: float
    origin: tuple[Latitude, Longitude, Metres] | None
    tracks: list[_Track]
    utc: str | None = None
    run: _RunId = 0
    run_id: _RunId | UnsetType = UNSET
    smoothed: _Smoothed | UnsetType = UNSET
    zones: dict[str, int] = {}
    events: list[ZoneEvent] = []


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Line).decode
_NOWHERE = (None, None, None)


def to_json(prediction: Prediction, run_id: int = 0) -> bytes:
    """One line, with its newline. MQTT has the run under the key `run_id` too."""
    t, world, tracks = prediction.t, prediction.world, line_tracks(prediction, _Track)
    for track in tracks if prediction.ambiguities else ():
        if ambiguity := prediction.ambiguities.get(track.id):
            track.places = _place(ambiguity.places[0], world), _place(ambiguity.places[1], world)
            track.fly = _Leg(ambiguity.bearing_deg, ambiguity.distance_m, ambiguity.receiver_m.tolist())
    counts = {}
    if zones := prediction.zones:
        counts = {name: len(inside) for name, inside in zones.items()}
        for track in tracks:
            track.zones = [name for name, inside in zones.items() if track.id in inside]
    smoothed = _smoothed(*prediction.smoothed) if prediction.smoothed else UNSET
    origin, utc = world.origin if world else None, format_utc(prediction.unix_s)
    line = _Line(t, origin, tracks, utc, prediction.run, run_id or UNSET, smoothed, counts, prediction.events)
    return _encode(line) + b"\n"


def _place(place: Candidate, world: "WorldFrame | None") -> _Place:
    lat, lon, _ = world.to_geodetic(place.position_m[None])[0].tolist() if world else _NOWHERE
    return _Place(place.position_m.tolist(), place.weight, place.radius_m, lat, lon)


def _smoothed(t: float, table: TrackTable) -> _Smoothed:
    state = table.states[0].tolist()
    return _Smoothed(t, state[:3], state[3:], table.covariances[0, :3, :3].tolist())


def from_json(text: bytes) -> tuple[Prediction, int]:
    """Reads a line and its run id back, but for the velocity's covariance. Raises `ValueError` for anything else."""
    try:
        line = _decode(text)
        return _prediction(line), line.run_id or line.run
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _prediction(line: _Line) -> Prediction:
    from noctule.edge.core.geodesy import world_at

    tracks, count = line.tracks, len(line.tracks)
    steps = len(tracks[0].forecast) if tracks else 0
    covariances = np.zeros((count, 6, 6))
    covariances[:, :3, :3] = np.reshape([track.covariance for track in tracks], (count, 3, 3))
    table = TrackTable(
        np.array([track.id for track in tracks], dtype=np.int64),
        np.reshape([track.position + track.velocity for track in tracks], (count, 6)),
        covariances,
        np.full((count, 3), np.nan),
        np.array([track.coasting_s for track in tracks]),
        np.array([track.existence for track in tracks]),
    )
    forecasts = Forecasts(
        np.array([track.forecast[0].t - line.t if track.forecast else 0.0 for track in tracks]),
        np.reshape([[step.position for step in track.forecast] for track in tracks], (count, steps, 3)),
        np.reshape([[step.covariance for step in track.forecast] for track in tracks], (count, steps, 3, 3)),
    )
    names = {track.id: track.tag for track in tracks if track.tag is not None}
    world, sensors = world_at(line.origin) if line.origin else None, [track.sensors for track in tracks]
    ambiguities = {}
    for track in tracks:
        if track.places is not UNSET and track.fly is not UNSET:
            first, second = (Candidate(np.array(each.position), each.weight, each.radius_m) for each in track.places)
            ambiguities[track.id] = Ambiguity((first, second), np.array(track.fly.receiver))
    zones = {name: [track.id for track in tracks if name in (track.zones or ())] for name in line.zones}
    unix_s = parse_utc(line.utc)
    return Prediction(
        line.t, table, forecasts, world, names, None, sensors, line.run, unix_s, ambiguities, zones, line.events
    )
