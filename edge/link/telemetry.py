"""The node's MAVLink link: tracks and status out within a byte budget, the autopilot's messages in."""

import logging
import math
from typing import Any

from noctule.edge.link import payload, vehicle
from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.link.outbox import Outbox
from noctule.edge.link.settings import FollowSettings
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.edge.pose.autopilot import POSE_MESSAGES
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.predictions import Prediction
from noctule.edge.status import NodeStatus

log = logging.getLogger(__name__)

RADIO_BYTES_PER_S = 1000
FOLLOW_INTERVAL_S = 0.2
REQUEST_INTERVAL_S = 3.0
REQUESTS_BEFORE_OLD_STYLE = 2
ENOUGH_RATE_HZ = {"ATTITUDE": 20, "GLOBAL_POSITION_INT": 4}  # below these the streams are asked for again
_VERSION_1_MARKER = 0xFE


class MavlinkLink(ChannelLink):
    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        settings = context.settings
        self._mavlink = Mavlink(settings.system_id or 1, settings.signing_key_file)
        super().__init__(url, context)
        budget = settings.bytes_per_s or (RADIO_BYTES_PER_S if url.transport == "serial" else None)
        self._outbox = Outbox(context.run_id, budget)
        self._autopilot: tuple[int, int] | None = None
        self._version_1 = False
        self._heard = dict.fromkeys(ENOUGH_RATE_HZ, 0)
        self._requests = 0
        self._checked_streams_s = self._followed_s = -math.inf

    @property
    def deadline_s(self) -> float:
        return min(self.channel.deadline_s, self._outbox.deadline_s if self.channel.ready else math.inf)

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        inputs = super().service(now_s)
        self._send_tracks(now_s)
        return inputs

    def receive(self, data: bytes, now_s: float) -> list[tuple[float, Input]]:
        inputs: list[tuple[float, Input]] = []
        for message in self._mavlink.parse(data, datagram=self.channel.datagrams):
            kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
            if kind == "HEARTBEAT" and self._autopilot is None and vehicle.is_autopilot(message):
                self._adopt(message, now_s)
            if sender == self._autopilot and kind in POSE_MESSAGES and self.context.wants_pose:
                self._heard[kind] = self._heard.get(kind, 0) + 1
                inputs.append((now_s, AutopilotMessage(message)))
        self.bad_frames = self._mavlink.bad_frames
        return inputs

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if self.context.settings.follow is not None:
            self._follow(self.context.settings.follow, prediction, now_s)
        self._outbox.replace(prediction)
        self._send_tracks(now_s)

    def announce(self, status: NodeStatus, now_s: float) -> None:
        self._send(self._mavlink.pack(vehicle.heartbeat()), now_s)
        self._send(self._mavlink.tunnel(payload.STATUS, payload.pack_status(status)), now_s)
        if self._autopilot is not None and self.context.wants_pose:
            self._send(self._mavlink.pack(vehicle.time_request(now_s), version_1=self._version_1), now_s)
            self._ask_for_streams(self._autopilot, now_s)

    def _send(self, frame: bytes, now_s: float) -> None:
        if self.channel.ready:
            self.channel.write(frame)
            self._outbox.spend(len(frame), now_s)

    def _send_tracks(self, now_s: float) -> None:
        while self.channel.ready and (messages := self._outbox.take(now_s)):
            self._send(self._mavlink.tunnels(messages), now_s)

    def _adopt(self, heartbeat: Any, now_s: float) -> None:
        system, follow = heartbeat.get_srcSystem(), self.context.settings.follow
        if self.context.settings.system_id not in (None, system):
            return
        log.info("autopilot %d found on %s", system, self.channel.url.text)
        if follow is not None and follow.system_id == system:
            log.warning("link.follow.system_id is the vehicle's own, so the vehicle will ignore the target")
        self._autopilot, self._mavlink.system_id = (system, heartbeat.get_srcComponent()), system
        self._version_1 = heartbeat.get_msgbuf()[0] == _VERSION_1_MARKER
        if self.context.wants_pose:
            self._ask_for_streams(self._autopilot, now_s)

    def _ask_for_streams(self, autopilot: tuple[int, int], now_s: float) -> None:
        """Asks whenever the streams are slow, which also covers lost requests and reboots."""
        elapsed_s = now_s - self._checked_streams_s
        if elapsed_s < REQUEST_INTERVAL_S:
            return
        slow = any(self._heard[kind] < rate_hz * elapsed_s for kind, rate_hz in ENOUGH_RATE_HZ.items())
        self._heard, self._checked_streams_s = dict.fromkeys(ENOUGH_RATE_HZ, 0), now_s
        self._requests = self._requests + 1 if slow else 0
        if slow:
            old_style = self._version_1 and self._requests > REQUESTS_BEFORE_OLD_STYLE and self._requests % 2
            for request in (vehicle.old_stream_requests if old_style else vehicle.stream_requests)(*autopilot):
                self._send(self._mavlink.pack(request, version_1=self._version_1), now_s)

    def _follow(self, follow: FollowSettings, prediction: Prediction, now_s: float) -> None:
        if now_s - self._followed_s < FOLLOW_INTERVAL_S or self._outbox.overdrawn(now_s):
            return
        if (message := vehicle.follow_target(prediction, follow.track_id)) is not None:
            own_id, self._mavlink.system_id = self._mavlink.system_id, follow.system_id
            self._send(self._mavlink.pack(message, version_1=self._version_1), now_s)
            self._mavlink.system_id, self._followed_s = own_id, now_s
