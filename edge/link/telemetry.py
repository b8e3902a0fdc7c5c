"""The node's MAVLink link: tracks and status out within a byte budget, the autopilot's messages in."""

import itertools
import logging
import math
from typing import TYPE_CHECKING, Any

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.link import payload, vehicle
from noctule.edge.link.autopilots import ANSWER_S, Autopilot, Autopilots
from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.link.outbox import NAME_INTERVAL_S, Outbox
from noctule.edge.link.streams import LEAST_RATE_HZ, StreamRequests
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.edge.pose.samples import AutopilotMessage

if TYPE_CHECKING:
    from noctule.edge.link.following import Follower, Target

log = logging.getLogger(__name__)

RADIO_BYTES_PER_S = 1000
PROBE_INTERVAL_S = 10.0


class _Shared:
    """What a node's MAVLink links must agree on."""

    def __init__(self, context: LinkContext) -> None:
        follow = context.settings.follow
        self.link_numbers = itertools.count()
        self.autopilots = Autopilots(context.settings.system_id, needs_attitude=context.wants_pose)
        self.needs_one_autopilot = context.wants_pose or (follow is not None and follow.within_m is not None)
        self.follower: Follower | None = None
        if follow is not None:
            from noctule.edge.link import following

            self.follower = following.Follower(follow)


class MavlinkLink(ChannelLink):
    tracks_expire = True

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        settings = context.settings
        self._mavlink = Mavlink(settings.system_id or 1, settings.signing_key_file)
        super().__init__(url, context)
        self._budget = settings.bytes_per_s or (RADIO_BYTES_PER_S if url.transport == "serial" else None)
        self._outbox = Outbox(context.run_id, self._budget)
        self._shared: _Shared = context.shared.get(_Shared) or context.shared.setdefault(_Shared, _Shared(context))
        self._autopilots, self._number = self._shared.autopilots, next(self._shared.link_numbers)
        self._streams: StreamRequests | None = None  # while this link leads to the node's autopilot
        self._version_1 = False
        self._time_asked_ns: int | None = None
        self._probed_s = self._dated_s = -math.inf
        self._followed: Target | None = None
        self._follow_state = ""

    @property
    def deadline_s(self) -> float:
        return min(self.channel.deadline_s, self._outbox.deadline_s if self.channel.ready else math.inf)

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        inputs = super().service(now_s)
        self._send_tracks(now_s)
        return inputs

    def receive(self, data: bytes, now_s: float) -> list[tuple[float, Input]]:
        passed_on = []
        for message in self._mavlink.parse(data, datagram=self.channel.datagrams):
            self.channel.answer_sender()
            kind = message.get_type()
            if kind == "TIMESYNC" and message.ts1 != self._time_asked_ns:  # a request, or another asker's answer
                continue
            chosen = self._autopilots.chosen
            passed_on += self._autopilots.hear(self._number, message, now_s)
            if kind == "HEARTBEAT" or self._autopilots.chosen is not chosen:
                self._adopt(now_s)
            if self._streams is not None and _sent_by(message, self._streams.autopilot):
                self._streams.hear(message)
        self.bad_frames = self._mavlink.bad_frames
        if self._autopilots.several and self._shared.needs_one_autopilot:
            self.faults = (Fault.SEVERAL_AUTOPILOTS,)
        return [(now_s, AutopilotMessage(message)) for message in passed_on] if self.context.wants_pose else []

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if self._shared.follower is not None:
            self._follow(self._shared.follower, prediction, now_s)
        self._outbox.replace(prediction)
        self._send_tracks(now_s)

    def announce(self, status: NodeStatus, now_s: float) -> None:
        self._adopt(now_s)
        self._send(self._mavlink.pack(vehicle.heartbeat()), now_s)
        if dated := status.unix_s is not None and now_s - self._dated_s >= NAME_INTERVAL_S:
            self._dated_s = now_s
        self._send(self._mavlink.tunnels(payload.status_messages(status, with_date=dated)), now_s)
        if self.context.wants_pose and not self._autopilots.several:
            self._probe(now_s)
        if self.context.wants_pose and self._streams is not None:
            request = vehicle.time_request(now_s)
            self._time_asked_ns = request.ts1
            self._tell(request, now_s)
        follower = self._shared.follower
        if follower is not None and follower.state != self._follow_state and self._streams is not None:
            self._follow_state = follower.state
            self._tell(vehicle.notice(f"Follow: {follower.state}"), now_s)

    def _send(self, frame: bytes, now_s: float) -> None:
        if self.channel.ready:
            self.channel.write(frame)
            self._outbox.spend(len(frame), now_s)

    def _tell(self, message: Any, now_s: float) -> None:
        self._send(self._mavlink.pack(message, version_1=self._version_1), now_s)

    def _send_tracks(self, now_s: float) -> None:
        while self.channel.ready and (messages := self._outbox.take(now_s)):
            self._send(self._mavlink.tunnels(messages), now_s)

    def _adopt(self, now_s: float) -> None:
        """Brings this link into line with what is known of the autopilots."""
        autopilots, follow = self._autopilots, self.context.settings.follow
        if self._budget is None and any(each.present for each in self._heard_here()):
            self._budget = RADIO_BYTES_PER_S  # an autopilot forwards the tracks to its radio
            self._outbox = Outbox(self.context.run_id, self._budget)
        if self._shared.follower is not None and autopilots.chosen is not None:
            self._shared.follower.set_mode(vehicle.in_follow_mode(autopilots.chosen.heartbeat))
        autopilot = autopilots.only_one(now_s)
        if len(systems := {each.system for each in self._heard_here() if autopilot in (None, each)}) == 1:
            self._mavlink.system_id = systems.pop()
        if autopilot is None or autopilot.link(now_s) != self._number:
            self._streams = None
            return
        if self._streams is None or self._streams.autopilot is not autopilot:
            self._streams = StreamRequests(autopilot)
            if follow is not None and follow.system_id == autopilot.system:
                log.warning("link.follow.system_id is the vehicle's own, so ArduPilot will ignore the target")
        self._version_1 = vehicle.is_version_1(autopilot.heartbeat)
        for request in self._streams.due(now_s) if self.context.wants_pose else ():
            self._tell(request, now_s)

    def _heard_here(self) -> list[Autopilot]:
        return [each for each in self._autopilots.heard.values() if self._number in each.heartbeat_s]

    def _probe(self, now_s: float) -> None:
        """The node's own autopilot may stream nothing until it is asked. Another's radio must not be flooded."""
        again = now_s - self._probed_s >= PROBE_INTERVAL_S
        self._probed_s = now_s if again else self._probed_s
        only_one = self._autopilots.only_one(now_s)
        for each in self._heard_here():
            silent = not each.attitude_s and each is not only_one and each.link(now_s) is not None
            if silent and (again or now_s - each.first_s < ANSWER_S):
                (request,) = vehicle.stream_requests(each.system, each.component, {"ATTITUDE": LEAST_RATE_HZ})
                self._send(self._mavlink.pack(request, version_1=vehicle.is_version_1(each.heartbeat)), now_s)

    def _follow(self, follower: "Follower", prediction: Prediction, now_s: float) -> None:
        autopilots, follow = self._autopilots, self.context.settings.follow
        if follow is None or (autopilots.several and self._shared.needs_one_autopilot):
            return
        target = follower.step(prediction, autopilots.chosen.place(now_s) if autopilots.chosen else None)
        if target is not None and target is not self._followed and not self._outbox.over_budget(now_s):
            own_id, self._mavlink.system_id = self._mavlink.system_id, follow.system_id
            self._tell(vehicle.follow_target(target), now_s)
            self._mavlink.system_id, self._followed = own_id, target


def _sent_by(message: Any, autopilot: Autopilot) -> bool:
    return bool(message.get_srcSystem() == autopilot.system and message.get_srcComponent() == autopilot.component)
