"""Fusion on the ground: each node is a source, and its payloads are its local tracks."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from noctule.edge.core.status import NodeStatus
from noctule.edge.core.tracks import TrackTable
from noctule.edge.fusion._fusion import Fusion
from noctule.edge.fusion.reports import Report, SensorKind
from noctule.edge.link.payload import ReceivedTracks
from noctule.firmware_bridge.frames import Floats

VELOCITY_SIGMA_MPS = 0.2  # which a payload does not give


class NodeTrack(NamedTuple):
    status: NodeStatus
    track_id: int
    name: str | None
    age_s: float  # since it was heard

    @property
    def key(self) -> tuple[int, int]:
        return self.status.run_id, self.track_id


class GroundFusion:
    def __init__(self) -> None:
        self._fusion = Fusion()
        self._first: dict[int, NodeTrack] = {}  # under which each system track was first shown

    def step(
        self, now_s: float, tracks: Sequence[NodeTrack], received: ReceivedTracks, rows: list[int]
    ) -> list[tuple[NodeTrack, list[int]]]:
        """Fuses the `rows`, which share a frame and are in order of node.

        For each target it gives the track that it was first shown as, and its rows. The first of those is the best,
        and is moved, with its forecast, to their joint position.
        """
        states = np.hstack([received.positions_m, received.velocities_mps])
        ages_s = np.array([track.age_s for track in tracks])
        states[:, :3] += ages_s[:, None] * states[:, 3:]
        ids = np.array([track.track_id for track in tracks])
        table = TrackTable(
            ids, states, state_covariances(received.spreads), states[:, :3], received.coasting_s + ages_s
        )
        nodes = [list(own) for _, own in groupby(rows, lambda row: tracks[row].status.run_id)]
        fused = self._fusion.step(
            now_s, [_report([tracks[row] for row in own], table.rows(np.array(own))) for own in nodes]
        )
        groups = [[nodes[node][row] for node, row in members] for members in fused.members]
        if shared := [index for index, group in enumerate(groups) if len(group) > 1]:
            leads = [groups[index][0] for index in shared]
            shifts_m = fused.tracks.states[shared, :2] - states[leads, :2]
            received.positions_m[leads, :2] += shifts_m
            received.paths_m[leads, :, :2] += shifts_m[:, None]
            variances, axes = np.linalg.eigh(fused.tracks.covariances[shared, :2, :2])
            received.spreads[leads, :2] = np.sqrt(np.abs(variances[:, ::-1]))
            received.spreads[leads, 2] = np.arctan2(axes[:, 1, 1], axes[:, 0, 1])
        targets = list(zip(fused.tracks.ids.tolist(), groups, strict=True))
        owners = {tracks[row].key: system_id for system_id, group in targets for row in group}
        before, self._first = self._first, {}
        for system_id, group in targets:
            first = before.get(system_id)
            # A track that has split off is shown under its own id, so the rest must give that up.
            is_free = first is not None and owners.get(first.key, system_id) == system_id
            self._first[system_id] = first if first and is_free else tracks[min(group)]
        return [(self._first[system_id], group) for system_id, group in targets]


def _report(tracks: list[NodeTrack], table: TrackTable) -> Report:
    """A node does not say how its radar is tilted, so its silence is no evidence here."""
    status, names = tracks[0].status, {track.track_id: track.name for track in tracks if track.name}
    kind = SensorKind.RADAR if status.field_of_view_deg else SensorKind.TAG if names else SensorKind.RECEIVER
    return Report(status.run_id, table, kind, names)


def state_covariances(spreads: Floats) -> Floats:
    """From rows of major sigma, minor sigma, angle and vertical sigma."""
    cosine, sine = np.cos(spreads[:, 2]), np.sin(spreads[:, 2])
    axes = np.stack([cosine, -sine, sine, cosine], axis=1).reshape(-1, 2, 2) * spreads[:, None, :2]
    covariances = np.tile(np.eye(6) * VELOCITY_SIGMA_MPS**2, (len(spreads), 1, 1))
    covariances[:, :2, :2], covariances[:, 2, 2] = axes @ axes.transpose(0, 2, 1), spreads[:, 3] ** 2
    return covariances
