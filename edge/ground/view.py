"""The picture at one moment, in one frame, as the page and the terminal show it."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from noctule.edge.core.geodesy import WorldFrame, world_at
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground.fusing import GroundFusion, NodeTrack
from noctule.edge.ground.picture import STALE_S, TRAIL_POINTS, HeardTrack, Picture
from noctule.edge.link.payload import unpack_tracks
from noctule.firmware_bridge.frames import Floats

COASTING_S = 0.6  # a missed frame, or the pause between a tag's packets, is not worth showing
DECIMALS = 3
_UNMOVED = (np.eye(3), np.zeros(3))


class PlaceView(msgspec.Struct, gc=False):
    position: list[float]
    geodetic: list[float] | None
    weight: float
    radius_m: float


class AmbiguityView(msgspec.Struct, gc=False):
    places: list[PlaceView]
    receiver: list[float]
    bearing_deg: float
    distance_m: float
    text: str


class TrackView(msgspec.Struct, gc=False):
    key: str
    label: str
    nodes: list[str]
    state: str  # "live", "coasting" or "stale"
    position: list[float]
    velocity: list[float]
    ellipse: list[float]  # major and minor sigma, and the major axis's angle from east
    geodetic: list[float] | None
    trail: list[float]  # east and north of each point, in a row
    forecast: list[list[float]]  # east, north and an ellipse
    horizon_s: float
    ambiguity: AmbiguityView | None = None


class NodeView(msgspec.Struct):
    status: NodeStatus
    health: str  # empty if all is well
    position: list[float]
    silent_s: float
    stale: bool
    tracks: int


class View(msgspec.Struct):
    origin: tuple[float, float, float] | None
    nodes: list[NodeView]
    tracks: list[TrackView]
    links: list[dict[str, Any]] = []
    refused: int = 0
    span_s: tuple[float, float] | None = None  # of a recording
    overlay: dict[str, Any] = {}  # what only a demo knows


@dataclass(slots=True)
class _Row:
    status: NodeStatus
    track_id: int
    track: HeardTrack


def view(picture: Picture, now_s: float) -> View:
    """The frame is that of the first node with coordinates."""
    heard = [(node, node.status) for node in picture.nodes.values() if node.status is not None]
    origin = next((status.origin for _, status in heard if status.origin), None)
    world = world_at(origin) if origin else None
    nodes, rows, turns, shifts_m = [], [], [], []
    for node, status in heard:
        turn, shift_m = world.placing_of(world_at(status.origin)) if world and status.origin else _UNMOVED
        position, silent_s = _rounded(turn @ status.position + shift_m), now_s - node.heard_s
        health = msgspec.structs.replace(status, unheard_anchors=node.unheard_anchors).health
        nodes.append(NodeView(status, health, position, round(silent_s, 1), silent_s > STALE_S, len(node.tracks)))
        rows += [_Row(status, track_id, track) for track_id, track in node.tracks.items()]
        turns += [turn.T] * len(node.tracks)
        shifts_m += [shift_m] * len(node.tracks)
    tracks = _Tracks(rows, np.array(turns), np.array(shifts_m), now_s).views(world, picture.fusion) if rows else []
    return View(origin, nodes, tracks, refused=picture.refused)


class _Tracks:
    """All nodes' tracks as arrays in the common frame. A row's position p there is p @ turn + shift."""

    def __init__(self, rows: list[_Row], turns: Floats, shifts_m: Floats, now_s: float) -> None:
        self._rows, self._turns, self._shifts_m, self._now_s = rows, turns, shifts_m, now_s
        received = self._received = unpack_tracks([row.track.payload for row in rows])
        received.positions_m = (received.positions_m[:, None] @ turns)[:, 0] + shifts_m
        received.velocities_mps = (received.velocities_mps[:, None] @ turns)[:, 0]
        received.paths_m = received.paths_m @ turns + shifts_m[:, None]
        turned_rad = np.arctan2(turns[:, 0, 1], turns[:, 0, 0])
        received.spreads[:, 2] += turned_rad
        received.path_spreads[..., 2] += turned_rad[:, None]
        self._states = [
            "stale" if now_s - row.track.heard_s > STALE_S else "coasting" if coasting_s > COASTING_S else "live"
            for row, coasting_s in zip(rows, received.coasting_s.tolist(), strict=True)
        ]

    def views(self, world: WorldFrame | None, fusion: GroundFusion) -> list[TrackView]:
        targets, received = self._fuse(world, fusion), self._received
        places = world.to_geodetic(received.positions_m).round(8).tolist() if world else []
        positions, velocities = _rounded(received.positions_m), _rounded(received.velocities_mps)
        ellipses, horizons = _rounded(received.spreads[:, :3]), _rounded(received.steps * received.step_s)
        forecasts = np.concatenate([received.paths_m[..., :2], received.path_spreads[..., :3]], axis=2)
        paths, trails = _rounded(forecasts[:, : received.steps.max()]), self._trails()
        views = []
        for shown_as, (first, *others) in targets:
            row, members = self._rows[first], [self._rows[index] for index in sorted((first, *others))]
            views.append(
                TrackView(
                    key="{:08x}-{}".format(*shown_as.key),
                    label=next((each.track.name for each in members if each.track.name), str(shown_as.track_id)),
                    nodes=[each.status.name for each in members],
                    state="live" if any(self._states[index] == "live" for index in others) else self._states[first],
                    position=positions[first],
                    velocity=velocities[first],
                    ellipse=ellipses[first],
                    geodetic=places[first] if row.status.origin else None,
                    trail=trails[first],
                    forecast=paths[first][: received.steps[first]],
                    horizon_s=horizons[first],
                    ambiguity=self._ambiguity(first, world if row.status.origin else None),
                )
            )
        return views

    def _ambiguity(self, index: int, world: WorldFrame | None) -> AmbiguityView | None:
        if (heard := self._rows[index].track.ambiguity) is None:
            return None
        here = heard.moved(lambda points_m: points_m @ self._turns[index] + self._shifts_m[index])
        geodetic = world.to_geodetic(here.points_m).round(8).tolist() if world else [None, None]
        places = [
            PlaceView(_rounded(place.position_m), geodetic[number], place.weight, place.radius_m)
            for number, place in enumerate(here.places)
        ]
        return AmbiguityView(places, _rounded(here.receiver_m), here.bearing_deg, here.distance_m, here.as_text(world))

    def _fuse(self, world: WorldFrame | None, fusion: GroundFusion) -> list[tuple[NodeTrack, list[int]]]:
        """For each target, the track that it is shown as, and its rows with the best first."""
        tracks = [
            NodeTrack(row.status, row.track_id, row.track.name, self._now_s - row.track.heard_s) for row in self._rows
        ]
        comparable = [
            index
            for index, row in enumerate(self._rows)
            if self._states[index] != "stale" and row.status.placed and bool(row.status.origin) == bool(world)
        ]
        alone = [(tracks[index], [index]) for index in set(range(len(tracks))).difference(comparable)]
        fused = fusion.step(self._now_s, tracks, self._received, comparable) if comparable else []
        return sorted(alone + fused, key=lambda target: min(target[1]))

    def _trails(self) -> list[list[float]]:
        trails = [row.track.trail for row in self._rows]
        padded = b"".join(trail.tobytes().ljust(3 * TRAIL_POINTS * trail.itemsize, b"\0") for trail in trails)
        points_m = np.frombuffer(padded).reshape(len(trails), -1, 3) @ self._turns + self._shifts_m[:, None]
        numbers = _rounded(points_m[..., :2].reshape(len(trails), -1))
        return [each[: len(trail) // 3 * 2] for each, trail in zip(numbers, trails, strict=True)]


def _rounded(values: Floats) -> Any:
    return values.round(DECIMALS).tolist()
