"""Fusion on the node: the system tracks from its own sensors' sources."""

import math
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from noctule.edge.core.tracks import TrackTable
from noctule.edge.fusion._fusion import Fusion
from noctule.edge.fusion.reports import Coverage, Fused, Report, SensorKind
from noctule.edge.stages import Source

LIVE_S = 0.5  # a radar whose last frame is older is no witness


@dataclass(slots=True, eq=False)
class Feed:
    """A source at work."""

    number: int
    source: Source[Any]
    sensors: tuple[int, ...]  # whose frames it has had
    stage_name: str  # in the site memory
    reported_s: float = -math.inf


class SystemTracks(Struct, gc=False):
    table: TrackTable
    names: dict[int, str]
    sensors: list[tuple[int, ...]]  # behind each row
    leads: list[Feed]  # that knows each row best


class SourceFusion:
    def __init__(self) -> None:
        self._fusion = Fusion()

    def step(self, t: float, feeds: list[Feed], reporter: Feed, table: TrackTable) -> SystemTracks:
        """Takes one source's new tracks. The other sources' coast up to `t`."""
        if len(feeds) > 1:
            if (late_s := t - reporter.reported_s) > 0:
                table = replace(table, states=table.states.copy())
                table.states[:, :3] += late_s * table.states[:, 3:]
            reports = [_report(feed, t, table if feed is reporter else feed.source.coast(t), True) for feed in feeds]
            return _system_tracks(self._fusion.step(t, reports), feeds)
        system, names = self._fusion.relabel(t, reporter.number, table, reporter.source.names), {}
        if local_names := reporter.source.names:
            pairs = zip(system.ids.tolist(), table.ids.tolist(), strict=True)
            names = {system_id: local_names[local_id] for system_id, local_id in pairs if local_id in local_names}
        count = len(table.ids)
        return SystemTracks(system, names, [reporter.sensors] * count, [reporter] * count)

    def coast(self, t: float, feeds: list[Feed]) -> SystemTracks:
        """Has no effect on later steps."""
        reports = [_report(feed, t, feed.source.coast(t), len(feeds) > 1) for feed in feeds]
        return _system_tracks(self._fusion.carry(reports), feeds)


def _report(feed: Feed, t: float, table: TrackTable, among_others: bool) -> Report:
    source, extrinsics = feed.source, feed.source.extrinsics
    report = Report(feed.number, table, source.kind, source.names, path_tests=source.path_tests)
    if source.kind is SensorKind.RECEIVER and among_others and not source.names:
        report.names = dict.fromkeys(table.ids.tolist(), f"gps {feed.sensors[0]}")
    if source.measures_from_vehicle and extrinsics.flying:
        report.bias_m2 = extrinsics.position_sigma_m**2
    elif t - feed.reported_s < LIVE_S and (field_of_view_deg := source.field_of_view_deg()):
        report.coverage = Coverage(extrinsics.latest.position_m, extrinsics.latest.rotation[:, 1], field_of_view_deg)
    return report


def _system_tracks(fused: Fused, feeds: list[Feed]) -> SystemTracks:
    members = [[feeds[report] for report, _ in each] for each in fused.members]
    sensors = [tuple(sorted({sensor for feed in each for sensor in feed.sensors})) for each in members]
    return SystemTracks(fused.tracks, fused.names, sensors, [each[0] for each in members])
