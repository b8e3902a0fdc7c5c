"""The picture at one moment, in one frame, as the page and the terminal show it."""

from typing import Any

import msgspec
import numpy as np

from noctule.edge.geodesy import WorldFrame, world_at
from noctule.edge.ground.merging import intersect, plan_covariances, same_targets
from noctule.edge.ground.picture import STALE_S, HeardNode, HeardTrack, Picture
from noctule.edge.link.payload import ReceivedTracks, unpack_tracks
from noctule.edge.status import NodeStatus
from noctule.firmware_bridge.frames import Floats

COASTING_S = 0.3  # a frame or two without a measurement is not worth showing
DECIMALS = 3


class TrackView(msgspec.Struct, gc=False):
    key: str
    label: str
    nodes: list[str]
    state: str  # "live", "coasting" or "stale"
    position: list[float]
    velocity: list[float]
    ellipse: list[float]  # major and minor sigma, and the major axis's angle from east
    geodetic: list[float] | None
    trail: list[list[float]]
    forecast: list[list[float]]  # east, north and an ellipse
    horizon_s: float


class NodeView(msgspec.Struct):
    status: NodeStatus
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


def view(picture: Picture, now_s: float) -> View:
    nodes = [(node, node.status) for node in picture.nodes.values() if node.status is not None]
    origin = next((status.origin for _, status in nodes if status.origin), None)
    world = world_at(origin) if origin else None
    heard = [(index, key, track) for index, (node, _) in enumerate(nodes) for key, track in node.tracks.items()]
    owners = np.array([index for index, _, _ in heard], dtype=np.int64)

    placings = [_placing(status, world) for _, status in nodes]
    turns, shifts_m = (
        np.reshape([each[k] for each in placings], (-1, *shape)) for k, shape in enumerate([(3, 3), (3,)])
    )
    received = unpack_tracks([track.payload for _, _, track in heard])
    turned = turns[owners].transpose(0, 2, 1)
    received.positions_m = (received.positions_m[:, None] @ turned)[:, 0] + shifts_m[owners]
    received.velocities_mps = (received.velocities_mps[:, None] @ turned)[:, 0]
    received.paths_m = received.paths_m @ turned + shifts_m[owners, None]

    states = [
        _state(track, coasting_s, now_s) for (_, _, track), coasting_s in zip(heard, received.coasting_s, strict=True)
    ]
    # Only nodes that know where they are can be compared.
    comparable = [
        row for row, owner in enumerate(owners) if states[row] != "stale" and _shares_frame(nodes[owner][1], origin)
    ]
    groups = _merge(received, owners, [track.name for _, _, track in heard], comparable)
    hidden = {row for group in groups.values() for row in group[1:]}

    places = world.to_geodetic(received.positions_m).round(8).tolist() if world else []
    forecasts = np.concatenate([received.paths_m[..., :2], received.path_spreads[..., :3]], axis=2)
    columns = (received.positions_m, received.velocities_mps, received.spreads[:, :3], received.steps * received.step_s)
    positions, velocities, ellipses, horizons = (column.round(DECIMALS).tolist() for column in columns)
    paths = forecasts[:, : received.steps.max(initial=0)].round(DECIMALS).tolist()
    trails = _trails([track for _, _, track in heard], turned, shifts_m[owners])
    tracks = [
        TrackView(
            key=f"{nodes[owner][1].run_id:08x}-{track_id}",
            label=next((name for each in groups.get(row, [row]) if (name := heard[each][2].name)), str(track_id)),
            nodes=[nodes[heard[each][0]][1].name for each in groups.get(row, [row])],
            state="live" if any(states[each] == "live" for each in groups.get(row, ())) else states[row],
            position=positions[row],
            velocity=velocities[row],
            ellipse=ellipses[row],
            geodetic=places[row] if nodes[owner][1].origin else None,
            trail=trails[row],
            forecast=paths[row][: received.steps[row]],
            horizon_s=horizons[row],
        )
        for row, (owner, track_id, _) in enumerate(heard)
        if row not in hidden
    ]
    node_views = [_node_view(*each, *placing, now_s) for each, placing in zip(nodes, placings, strict=True)]
    return View(origin, node_views, tracks, refused=picture.refused)


def _placing(status: NodeStatus, world: WorldFrame | None) -> tuple[Floats, Floats]:
    return world.placing_of(world_at(status.origin)) if world and status.origin else (np.eye(3), np.zeros(3))


def _shares_frame(status: NodeStatus, origin: tuple[float, float, float] | None) -> bool:
    return status.placed and (status.origin is None) == (origin is None)


def _state(track: HeardTrack, coasting_s: float, now_s: float) -> str:
    return "stale" if now_s - track.heard_s > STALE_S else "coasting" if coasting_s > COASTING_S else "live"


def _merge(received: ReceivedTracks, owners: Any, names: list[str | None], rows: list[int]) -> dict[int, list[int]]:
    """Moves each group's first track, with its forecast, to the group's joint position. Returns groups by that row."""
    plan = plan_covariances(received.spreads)
    found = same_targets(
        owners[rows],
        [names[row] for row in rows],
        received.positions_m[rows],
        received.velocities_mps[rows],
        plan[rows],
    )
    groups = [sorted(rows[index] for index in group) for group in found]
    for group in groups:
        position_m, received.spreads[group[0], :3] = intersect(received.positions_m[group], plan[group])
        received.paths_m[group[0], :, :2] += position_m - received.positions_m[group[0], :2]
        received.positions_m[group[0], :2] = position_m
    return {group[0]: group for group in groups}


def _trails(tracks: list[HeardTrack], turned: Floats, shifts_m: Floats) -> list[list[list[float]]]:
    lengths = np.array([len(track.trail) for track in tracks], dtype=int)
    points_m = np.reshape([number for track in tracks for point in track.trail for number in point], (-1, 1, 3))
    placed_m = (points_m @ turned.repeat(lengths, axis=0))[:, 0] + shifts_m.repeat(lengths, axis=0)
    flat = placed_m[:, :2].round(DECIMALS).tolist()
    return [flat[end - length : end] for end, length in zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True)]


def _node_view(node: HeardNode, status: NodeStatus, turn: Floats, shift_m: Floats, now_s: float) -> NodeView:
    silent_s = now_s - node.heard_s
    position = (turn @ status.position + shift_m).round(DECIMALS).tolist()
    return NodeView(status, position, round(silent_s, 1), silent_s > STALE_S, len(node.tracks))
