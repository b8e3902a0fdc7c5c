"""The node's MAVLink link: tracks, status, finds and events out within a budget, the autopilot's messages in."""

import itertools
import logging
import math
from typing import TYPE_CHECKING, Any

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import Fault, NodeStatus
from noctule.edge.link import payload, vehicle
from noctule.edge.link.autopilots import ANSWER_S, Autopilot, Autopilots
from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.budget import STATUS_SHARE, Budget
from noctule.edge.link.dispatch import Dispatch
from noctule.edge.link.mavlink import Mavlink, tunnelled
from noctule.edge.link.notices import Notices
from noctule.edge.link.outbox import NAME_INTERVAL_S, Message, Outbox
from noctule.edge.link.streams import LEAST_RATE_HZ, StreamRequests
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.edge.pose.samples import AutopilotMessage

if TYPE_CHECKING:
    from noctule.edge.link.following import Follower, Target

log = logging.getLogger(__name__)

RADIO_BYTES_PER_S = 1000
PROBE_INTERVAL_S = 10.0
TILT_STEP_DEG = 3
STATUSES_TO_A_DATE = 4  # at the least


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
        bytes_per_s = settings.bytes_per_s or (RADIO_BYTES_PER_S if url.transport == "serial" else None)
        self._budget = Budget(bytes_per_s, self._mavlink.tunnel_bytes)
        self._outbox = Outbox(context.run_id, bytes_per_s)
        self._dispatch, self._notices = Dispatch(context, self._budget), Notices(self._budget)
        self._about = payload.About(context.run_id, 0)  # as the ground was last told
        self._status: NodeStatus | None = None  # the latest that was sent
        self._damaged_answers = 0
        self._shared: _Shared = context.shared.get(_Shared) or context.shared.setdefault(_Shared, _Shared(context))
        self._autopilots, self._number = self._shared.autopilots, next(self._shared.link_numbers)
        self._streams: StreamRequests | None = None  # while this link leads to the node's autopilot
        self._version_1 = False
        self._time_asked_ns: int | None = None
        self._probed_s = self._dated_s = self._status_s = -math.inf
        self._followed: Target | None = None
        self._follow_state = ""

    @property
    def deadline_s(self) -> float:
        if not self.channel.ready:
            return self.channel.deadline_s
        due_s = min(self._outbox.deadline_s, self._dispatch.deadline_s, self._notices.deadline_s)
        return min(self.channel.deadline_s, max(due_s, self._outbox.free_s))

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        inputs = super().service(now_s)
        self._send_waiting(now_s)
        return inputs

    def receive(self, data: bytes, now_s: float) -> list[tuple[float, Input]]:
        passed_on = []
        for message in self._mavlink.parse(data, datagram=self.channel.datagrams):
            self.channel.answer_sender()
            kind = message.get_type()
            if kind == "TIMESYNC" and message.ts1 != self._time_asked_ns:  # a request, or another asker's answer
                continue
            if kind == "TUNNEL" and message.payload_type == payload.ACKNOWLEDGED:
                try:
                    self._dispatch.hear(tunnelled(message)[1], now_s)
                except ValueError:
                    self._damaged_answers += 1
            chosen = self._autopilots.chosen
            passed_on += self._autopilots.hear(self._number, message, now_s)
            if kind == "HEARTBEAT" or self._autopilots.chosen is not chosen:
                self._adopt(now_s)
            if self._streams is not None and _sent_by(message, self._streams.autopilot):
                self._streams.hear(message)
        self.bad_frames = self._mavlink.bad_frames + self._damaged_answers
        if self._autopilots.several and self._shared.needs_one_autopilot:
            self.faults = (Fault.SEVERAL_AUTOPILOTS,)
        return [(now_s, AutopilotMessage(message)) for message in passed_on] if self.context.wants_pose else []

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if self._shared.follower is not None:
            self._follow(self._shared.follower, prediction, now_s)
        tracks = self._outbox.replace(prediction, self._send_at_once if self.channel.ready else None)
        if records := self._dispatch.publish(prediction, tracks):
            self._notices.add(records, now_s)
        self._send_waiting(now_s)

    def announce(self, status: NodeStatus, now_s: float) -> None:
        self._adopt(now_s)
        if self._status is None or status.origin != self._status.origin or self._is_status_due(now_s):
            self._send_status(status, now_s)
        if self.context.wants_pose and not self._autopilots.several:
            self._probe(now_s)
        follower = self._shared.follower
        if follower is not None and follower.state != self._follow_state and self._streams is not None:
            self._follow_state = follower.state
            self._tell(vehicle.notice(f"Follow: {follower.state}"), now_s)

    def close(self) -> None:
        if self._status is not None:
            stopped = payload.ABOUT, payload.pack_about(self._about._replace(stopped=True))
            for message in (*self._dispatch.close()[1], stopped):
                self.channel.write(self._mavlink.tunnels([message]))
        super().close()

    def _is_status_due(self, now_s: float) -> bool:
        """It is offered about once a second."""
        return self._budget.bytes_per_s is None or now_s - self._status_s > self._about.status_interval_s - 0.5

    def _send_status(self, status: NodeStatus, now_s: float) -> None:
        """With the heartbeat and the request for the autopilot's time, which a thin radio gets as rarely."""
        self._send(heartbeat := self._mavlink.pack(vehicle.heartbeat()), now_s)
        brief = payload.status_messages(status, brief=True)
        size_bytes = len(heartbeat) + sum(len(data) + self._budget.frame_bytes for _, data in brief)
        interval_s = math.ceil(size_bytes / (STATUS_SHARE * self._budget.shared_bytes_per_s))
        before, about = self._about, payload.about_of(status)._replace(status_interval_s=interval_s)
        newly_dated = status.unix_s is not None and (self._status is None or self._status.unix_s is None)
        in_full = newly_dated or now_s - self._dated_s >= max(NAME_INTERVAL_S, STATUSES_TO_A_DATE * interval_s)
        messages = [each for each in payload.status_messages(status, brief=not in_full) if each[0] != payload.ABOUT]
        if in_full or interval_s != before.status_interval_s or abs(about.tilt_deg - before.tilt_deg) >= TILT_STEP_DEG:
            self._about = about
            messages.append((payload.ABOUT, payload.pack_about(about)))
        self._status, self._status_s, self._dated_s = status, now_s, now_s if in_full else self._dated_s
        self._send(self._mavlink.tunnels(messages), now_s)
        if self.context.wants_pose and self._streams is not None:
            request = vehicle.time_request(now_s)
            self._time_asked_ns = request.ts1
            self._tell(request, now_s)

    def _send(self, frame: bytes, now_s: float) -> None:
        if self.channel.ready:
            self.channel.write(frame)
            self._outbox.spend(len(frame), now_s)

    def _send_at_once(self, messages: list[Message]) -> None:
        self.channel.write(self._mavlink.tunnels(messages))

    def _tell(self, message: Any, now_s: float) -> None:
        self._send(self._mavlink.pack(message, version_1=self._version_1), now_s)

    def _send_waiting(self, now_s: float) -> None:
        while self.channel.ready and now_s >= self._outbox.free_s:
            if now_s >= self._notices.deadline_s and (notice := self._notices.take(now_s)):
                self._tell(vehicle.notice(notice[0], warning=notice[1]), now_s)
            elif message := self._dispatch.take(now_s):
                self._send(self._mavlink.tunnels([message]), now_s)
            elif messages := self._outbox.take(now_s):
                self._send(self._mavlink.tunnels(messages), now_s)
            else:
                break

    def _adopt(self, now_s: float) -> None:
        """Brings this link into line with what is known of the autopilots."""
        autopilots, follow = self._autopilots, self.context.settings.follow
        if self._budget.bytes_per_s is None and any(each.present for each in self._heard_here()):
            # An autopilot forwards the tracks to its radio.
            self._budget.bytes_per_s = self._outbox.bytes_per_s = RADIO_BYTES_PER_S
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
