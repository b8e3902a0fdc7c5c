"""One run of a node as the ground has heard it, and its form in the history."""

from typing import Any

import msgspec
from msgspec.structs import replace

from noctule.edge.core.status import NodeStatus
from noctule.edge.ground._heard import HeardTrack
from noctule.edge.link import payload

STALE_S = 2.5
TRACK_EXPIRY_S = 15.0  # longer than a track waits for its turn on a full radio link
MAX_INTERVAL_S = 8
MAX_EARLIER_RUNS = 20

Origin = tuple[float, float, float]


class HeardNode(msgspec.Struct, eq=False, array_like=True):
    """The history stores these fields in this order, so new ones go last."""

    run_id: int
    first_turn: int  # when it was first and last heard, in the order of all payloads
    turn: int = 0
    heard_s: float = 0.0
    status: NodeStatus | None = None  # until it comes, the node's positions cannot be placed
    label: str = ""  # its name, with a number if another node has that too
    health: str = ""
    node_id: int = 0  # the same in each run; 0 if it gives none
    interval_s: int = 1  # between its statuses
    stopped: bool = False
    tilt_deg: float = 0.0
    replaced_by: int | None = None  # the run that came after it
    earlier_runs: tuple[int, ...] = ()
    clock_offset_s: float = 0.0  # the ground's clock less the node's
    utc_offset_s: float | None = None  # Unix time less the node's
    unheard_anchors: tuple[str, ...] = ()
    counts: dict[str, int] = {}  # by zone
    tracks: dict[int, HeardTrack] = {}
    stalest_s: float = 0.0  # when the oldest of its tracks' newest logged reports was heard, as of the latest batch

    @property
    def stale_s(self) -> float:
        return STALE_S * min(self.interval_s, MAX_INTERVAL_S)

    @property
    def expiry_s(self) -> float:
        return max(TRACK_EXPIRY_S, 3 * self.stale_s)

    def judge_health(self) -> None:
        status = self.status
        self.health = replace(status, unheard_anchors=self.unheard_anchors).health if status and status.faults else ""

    def may_precede(self, other: "HeardNode") -> bool:
        is_another = bool(self.node_id and other.node_id) and self.node_id != other.node_id and not self.stopped
        return self.turn < other.first_turn and not is_another

    def follow(self, earlier: "HeardNode") -> None:
        earlier.replaced_by, self.label = self.run_id, earlier.label
        self.earlier_runs = (*earlier.earlier_runs, earlier.run_id)[-MAX_EARLIER_RUNS:]


def _stored_track(track: HeardTrack) -> object:
    """What its reports do not say."""
    return track.name if track.ambiguity is None else [track.name, payload.pack_places(0, 0, track.ambiguity)]


def _restored_track(_: type, stored: Any) -> HeardTrack:
    track = HeardTrack()
    if stored is None or isinstance(stored, str):
        track.name = stored
    else:
        track.name, track.ambiguity = stored[0], payload.unpack_places(stored[1])[2]
    return track


encode_nodes = msgspec.msgpack.Encoder(enc_hook=_stored_track).encode
decode_nodes = msgspec.msgpack.Decoder(list[HeardNode], dec_hook=_restored_track).decode
