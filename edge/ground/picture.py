"""All that the ground has heard from its nodes. No I/O and no clock, so live and recorded runs share it."""

from array import array
from collections import deque
from dataclasses import dataclass, field

import msgspec

from noctule.edge.core.ambiguity import Ambiguity
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground.fusing import GroundFusion
from noctule.edge.link import payload

STALE_S = 2.5
TRACK_EXPIRY_S = 15.0  # longer than a track waits for its turn on a full radio link
NODE_EXPIRY_S = 120.0
TRAIL_SPACING_S = 0.5
TRAIL_POINTS = 20
MAX_NODES = 1000
MAX_TRACKS_A_NODE = 1000
MAX_HISTORY = 300_000


@dataclass(slots=True)
class HeardTrack:
    payload: bytes
    t: float
    heard_s: float
    name: str | None = None
    trail: "array[float]" = field(default_factory=lambda: array("d"))  # east, north and up of each point, in a row
    trail_t: float = -float("inf")
    ambiguity: Ambiguity | None = None
    ambiguity_heard_s: float = 0.0


@dataclass(slots=True, eq=False)
class HeardNode:
    status: NodeStatus | None = None  # until it comes, the node's positions cannot be placed
    heard_s: float = 0.0
    utc_offset_s: float | None = None  # Unix time less the node's
    unheard_anchors: tuple[str, ...] = ()
    tracks: dict[int, HeardTrack] = field(default_factory=dict)


class HistoryEntry(msgspec.Struct, gc=False):
    """One row of the history that can be exported. There are too many for the garbage collector to walk."""

    status: NodeStatus
    track_id: int
    name: str | None
    payload: bytes
    unix_s: float | None


class Picture:
    def __init__(self, max_history: int | None = MAX_HISTORY) -> None:
        self.nodes: dict[int, HeardNode] = {}
        self.history: deque[HistoryEntry] = deque(maxlen=max_history)
        self.refused = 0
        self.fusion = GroundFusion()  # which each view moves on

    def add(self, payload_type: int, data: bytes, now_s: float) -> None:
        """Other programs' payloads are ignored. Damaged ones, and those past a limit, are counted."""
        try:
            if payload_type == payload.TRACK:
                self._add_track(data, now_s)
            elif payload_type == payload.STATUS:
                status = payload.unpack_status(data)
                self._node(status.run_id, now_s).status = status
            elif payload_type == payload.DATE:
                run_id, offset_s = payload.unpack_date(data)
                self._node(run_id, now_s).utc_offset_s = offset_s
            elif payload_type == payload.UNHEARD:
                run_id, anchors = payload.unpack_unheard(data)
                self._node(run_id, now_s).unheard_anchors = anchors
            elif payload_type == payload.ENDED:
                run_id, track_ids = payload.unpack_ended(data)
                for track_id in track_ids:
                    self._node(run_id, now_s).tracks.pop(track_id, None)
            elif payload_type == payload.NAME:
                run_id, track_id, name = payload.unpack_name(data)
                if track := self._node(run_id, now_s).tracks.get(track_id):
                    track.name = name
            elif payload_type == payload.PLACES:
                run_id, track_id, ambiguity = payload.unpack_places(data)
                if track := self._node(run_id, now_s).tracks.get(track_id):
                    track.ambiguity, track.ambiguity_heard_s = ambiguity, now_s
        except ValueError:
            self.refused += 1

    def expire(self, now_s: float) -> None:
        live_names = {n.status.name for n in self.nodes.values() if n.status and now_s - n.heard_s < STALE_S}
        for run_id, node in list(self.nodes.items()):
            restarted = node.status is not None and node.status.name in live_names
            if now_s - node.heard_s > (TRACK_EXPIRY_S if restarted else NODE_EXPIRY_S):
                del self.nodes[run_id]
            node.tracks = {key: track for key, track in node.tracks.items() if now_s - track.heard_s < TRACK_EXPIRY_S}

    def _node(self, run_id: int, now_s: float) -> HeardNode:
        node = self.nodes.get(run_id)
        if node is None:
            if len(self.nodes) >= MAX_NODES:
                raise ValueError("too many nodes")
            node = self.nodes[run_id] = HeardNode()
        node.heard_s = now_s
        return node

    def _add_track(self, data: bytes, now_s: float) -> None:
        run_id, track_id, t, position_m = payload.track_head(data)
        node = self._node(run_id, now_s)
        track = node.tracks.get(track_id)
        if track is None:
            if len(node.tracks) >= MAX_TRACKS_A_NODE:
                raise ValueError("too many tracks")
            track = node.tracks[track_id] = HeardTrack(data, t, now_s)
        if t < track.t:  # it came by a slower link
            return
        track.payload, track.t, track.heard_s = data, t, now_s
        if now_s - track.ambiguity_heard_s > TRACK_EXPIRY_S:  # the word that one place is left was lost
            track.ambiguity = None
        if t - track.trail_t >= TRAIL_SPACING_S and node.status is not None:
            track.trail.extend(position_m)
            del track.trail[: -3 * TRAIL_POINTS]
            track.trail_t = t
            unix_s = None if node.utc_offset_s is None else t + node.utc_offset_s
            self.history.append(HistoryEntry(node.status, track_id, track.name, data, unix_s))
