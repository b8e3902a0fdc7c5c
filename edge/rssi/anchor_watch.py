"""Notices anchors that should be heard and are not."""

import math
from dataclasses import dataclass

import numpy as np

from noctule.edge.core.tracks import TrackTable
from noctule.edge.rssi.site import Site

PATIENCE_S = 30.0
MISSED_GAPS = 5  # where packets are rare, so many of an anchor's usual gaps must pass as well
GAP_MEMORY = 0.98  # of the longest gap, from packet to packet
FROZEN_PACKETS = 50  # in a row, with one tag and one level; no real channel is so steady for long
AUDIBLE_DBM = -85.0  # by the path-loss law; well above what receivers can hear, to allow for walls


@dataclass(slots=True)
class _Record:
    heard_s: float
    gap_s: float = 0.0
    packet: tuple[str, float] | None = None
    repeats: int = 0
    changed_s: float = -math.inf
    excused_s: float = -math.inf  # when no tag was last within its reach


class AnchorWatch:
    """An anchor's silence counts while a tracked tag is within its reach, and when the whole site has fallen silent."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._records: dict[str, _Record] = {}

    def hear(self, t: float, anchor: str, tag: str, dbm: float) -> None:
        if not self._records:
            self._records = {name: _Record(t) for name in self._site.positions_m}
        if (record := self._records.get(anchor)) is None:
            return
        if record.packet is not None:
            record.gap_s = max(t - record.heard_s, GAP_MEMORY * record.gap_s)
        if (tag, dbm) != record.packet:
            record.packet, record.repeats, record.changed_s = (tag, dbm), 0, t
        record.heard_s, record.repeats = t, record.repeats + 1

    def unheard(self, t: float, tracks: TrackTable) -> list[str]:
        """Call it about once a second. A frozen anchor, which repeats one packet, is as good as unheard."""
        records = self._records
        heard = [record for record in records.values() if record.packet is not None]
        if not heard:
            return []
        usual_gap_s = sorted(record.gap_s for record in heard)[len(heard) // 2]
        all_silent = t - max(record.heard_s for record in heard) > max(PATIENCE_S, MISSED_GAPS * usual_gap_s)
        unheard = []
        for (name, record), in_reach in zip(records.items(), self._in_reach(tracks), strict=True):
            if not in_reach:
                record.excused_s = t
            silent_s = t - max(record.heard_s, record.excused_s)
            frozen = record.repeats >= FROZEN_PACKETS and t - record.changed_s > PATIENCE_S
            if all_silent or frozen or silent_s > max(PATIENCE_S, MISSED_GAPS * max(record.gap_s, usual_gap_s)):
                unheard.append(name)
        return unheard

    def _in_reach(self, tracks: TrackTable) -> list[bool]:
        site = self._site
        anchors = [site.anchors[name] for name in self._records]
        east, north, rise2, power_dbm, exponent = np.array(
            [(each.x, each.y, each.rise2, each.power_dbm, each.exponent) for each in anchors]
        ).T
        tags_m = tracks.states[:, :2] - site.centre_m
        nearest_m2 = ((tags_m[:, :1] - east) ** 2 + (tags_m[:, 1:] - north) ** 2).min(axis=0, initial=math.inf)
        in_reach: list[bool] = (power_dbm - 5 * exponent * np.log10(nearest_m2 + rise2) > AUDIBLE_DBM).tolist()
        return in_reach
