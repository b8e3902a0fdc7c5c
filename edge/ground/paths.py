"""The history's reports, gathered track by track."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from noctule.edge.core.geodesy import WorldFrame, world_at
from noctule.edge.ground._heard import split
from noctule.edge.ground.history import History, Span
from noctule.edge.ground.nodes import decode_nodes
from noctule.edge.link.payload import ReceivedTracks, unpack_tracks
from noctule.firmware_bridge.frames import Floats

MAX_REPORTS = 500_000  # held at once


@dataclass
class TrackPath:
    node: str
    run_id: int
    track_id: int
    world: WorldFrame | None
    tag: str | None = None
    payloads: list[bytes] = field(default_factory=list)
    heard_unix_s: list[float] = field(default_factory=list)
    utc_offsets_s: list[float | None] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.node} {self.tag or self.track_id}"

    @cached_property
    def rows(self) -> ReceivedTracks:
        return unpack_tracks(self.payloads)

    @cached_property
    def lon_lat_alt(self) -> Floats | None:
        return self.world.to_geodetic(self.rows.positions_m)[:, [1, 0, 2]].round(8) if self.world else None

    @cached_property
    def unix_s(self) -> list[float]:
        """By the node's date where it knew one, and otherwise when the station heard it."""
        times = zip(self.rows.t.tolist(), self.utc_offsets_s, self.heard_unix_s, strict=True)
        return [heard_s if offset_s is None else t + offset_s for t, offset_s, heard_s in times]


def track_paths(history: History, span: Span) -> Iterator[TrackPath]:
    """A long history comes in parts, each with its own paths."""
    paths: dict[object, TrackPath] = {}
    held = 0
    for unix_s, batch in history.batches(span):
        nodes = {node.run_id: node for node in decode_nodes(batch.nodes)} if batch.points else {}
        for run_id, track_id, heard_s, data in split(batch.points, batch.details):
            node, heard_unix_s = nodes.get(run_id), unix_s + (heard_s - batch.at_s)
            if node is None or node.status is None or not span.start_s <= heard_unix_s <= span.end_s:
                continue
            origin = node.status.origin
            if (path := paths.get(key := (run_id, track_id, origin))) is None:
                path = paths[key] = TrackPath(node.status.name, run_id, track_id, world_at(origin) if origin else None)
            if track := node.tracks.get(track_id):
                path.tag = track.name or path.tag
            path.payloads.append(data)
            path.heard_unix_s.append(heard_unix_s)
            path.utc_offsets_s.append(node.utc_offset_s)
            held += 1
        if held > MAX_REPORTS:
            yield from _emptied(paths)
            held = 0
    yield from _emptied(paths)


def _emptied(paths: dict[object, TrackPath]) -> Iterator[TrackPath]:
    for key in list(paths):
        yield paths.pop(key)
