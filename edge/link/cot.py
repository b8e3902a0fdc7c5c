"""Cursor-on-Target: tracks as markers in TAK."""

import logging
import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, timezone
from xml.etree import ElementTree

from noctule.edge.core.predictions import Prediction
from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input

log = logging.getLogger(__name__)

INTERVAL_S = 1.0
STALE_AFTER = timedelta(seconds=5)
UNKNOWN = 9999999.0


class CotLink(ChannelLink):
    """Each track is due once a second. Tracks take turns, so a slow peer slows all alike."""

    tracks_expire = True

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        super().__init__(url, context)
        self._round_s = -math.inf
        self._due: dict[int, None] = {}  # track ids, in order of turn
        self._latest: tuple[Prediction, datetime] | None = None
        self._warned = False

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        inputs = super().service(now_s)
        self._send_due()
        return inputs

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if prediction.world is None and not self._warned:
            self._warned = True
            log.warning("no markers go to TAK until the node has coordinates: set pose.origin, or link an autopilot")
        self._latest = prediction, datetime.now(timezone.utc)
        if now_s - self._round_s >= INTERVAL_S and prediction.world is not None and len(prediction.tracks.ids):
            self._round_s = now_s
            live = dict.fromkeys(prediction.tracks.ids.tolist())
            self._due = {track_id: None for track_id in self._due if track_id in live} | live
        self._send_due()

    def _send_due(self) -> None:
        if not (self._due and self._latest and self.channel.ready):
            return
        prediction, moment = self._latest
        rows = {track_id: row for row, track_id in enumerate(prediction.tracks.ids.tolist())}
        for event in events(prediction, self.context, moment, self._turns(rows)):
            self.channel.write(event)

    def _turns(self, rows: dict[int, int]) -> Iterator[int]:
        while self._due and self.channel.ready:
            del self._due[track_id := next(iter(self._due))]
            if track_id in rows:
                yield rows[track_id]


def events(
    prediction: Prediction, context: LinkContext, now: datetime, rows: Iterable[int] | None = None
) -> Iterator[bytes]:
    """Course, speed and errors are in the axes at the target, which turn away from the origin's with distance."""
    world, table, settings = prediction.world, prediction.tracks, context.settings.cot
    if world is None:
        return
    start, stale = (moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ") for moment in (now, now + STALE_AFTER))
    for row in range(len(table.ids)) if rows is None else rows:
        track_id = int(table.ids[row])
        lat, lon, alt = world.to_geodetic(table.states[row : row + 1, :3])[0]
        axes = world.axes_at(lat, lon)
        east_mps, north_mps, _ = table.states[row, 3:] @ axes
        variances = (axes.T @ table.covariances[row, :3, :3] @ axes).diagonal().clip(min=0)
        uid = f"noctule.{context.run_id:08x}.{track_id}"
        event = ElementTree.Element(
            "event", version="2.0", uid=uid, type=settings.type, how="m-f", time=start, start=start, stale=stale
        )
        separation_m = settings.geoid_separation_m
        ElementTree.SubElement(
            event,
            "point",
            lat=f"{lat:.8f}",
            lon=f"{lon:.8f}",
            hae=f"{UNKNOWN if separation_m is None else alt + separation_m:.2f}",
            ce=f"{math.sqrt(variances[0] + variances[1]):.2f}",
            le=f"{UNKNOWN if separation_m is None else math.sqrt(variances[2]):.2f}",
        )
        callsign = prediction.names.get(track_id, f"{context.name} {track_id}")
        detail = ElementTree.SubElement(event, "detail")
        ElementTree.SubElement(detail, "contact", callsign="".join(filter(str.isprintable, callsign)))
        course_deg, speed_mps = (
            round(math.degrees(math.atan2(east_mps, north_mps)), 1) % 360,
            math.hypot(east_mps, north_mps),
        )
        ElementTree.SubElement(detail, "track", course=f"{course_deg:.1f}", speed=f"{speed_mps:.2f}")
        yield ElementTree.tostring(event, encoding="utf-8", xml_declaration=True)
