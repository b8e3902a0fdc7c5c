"""Cursor-on-Target: tracks as markers in TAK."""

import logging
import math
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from xml.etree import ElementTree

from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.urls import LinkUrl
from noctule.edge.predictions import Prediction

log = logging.getLogger(__name__)

INTERVAL_S = 1.0
STALE_AFTER = timedelta(seconds=5)
UNKNOWN = 9999999.0


class CotLink(ChannelLink):
    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        super().__init__(url, context)
        self._sent_s = -math.inf
        self._warned = False

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if prediction.world is None and not self._warned:
            self._warned = True
            log.warning("no markers go to TAK until the node has coordinates: set pose.origin, or link an autopilot")
        if now_s - self._sent_s >= INTERVAL_S and len(prediction.tracks.ids):
            self._sent_s = now_s
            for event in events(prediction, self.context, datetime.now(timezone.utc)):
                self.channel.write(event)


def events(prediction: Prediction, context: LinkContext, now: datetime) -> Iterator[bytes]:
    if prediction.world is None:
        return
    table, settings = prediction.tracks, context.settings.cot
    places = prediction.world.to_geodetic(table.states[:, :3])
    start, stale = (moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ") for moment in (now, now + STALE_AFTER))
    for track_id, (lat, lon, alt), state, covariance in zip(
        table.ids, places, table.states, table.covariances, strict=True
    ):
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
            ce=f"{math.sqrt(covariance[0, 0] + covariance[1, 1]):.2f}",
            le=f"{UNKNOWN if separation_m is None else math.sqrt(covariance[2, 2]):.2f}",
        )
        callsign = prediction.names.get(track_id, f"{context.name} {track_id}")
        detail = ElementTree.SubElement(event, "detail")
        ElementTree.SubElement(detail, "contact", callsign="".join(filter(str.isprintable, callsign)))
        course_deg, speed_mps = math.degrees(math.atan2(*state[3:5])) % 360, math.hypot(*state[3:5])
        ElementTree.SubElement(detail, "track", course=f"{course_deg:.1f}", speed=f"{speed_mps:.2f}")
        yield ElementTree.tostring(event, encoding="utf-8", xml_declaration=True)
