"""All that the ground has heard from its nodes. No I/O and no clock, so live and recorded runs share it."""

import math
from collections import defaultdict
from itertools import count

from noctule.edge.core.finds import Find, LoggedEvent
from noctule.edge.core.geodesy import world_at
from noctule.edge.core.site_plan import MOST_ZONES
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground._fusing import GroundFusion
from noctule.edge.ground._heard import HeardTrack
from noctule.edge.ground.news import Batch, News, Plan, Pose, Record, Run
from noctule.edge.ground.nodes import TRACK_EXPIRY_S, HeardNode, Origin, encode_nodes
from noctule.edge.link import payload, records, site_payload

MAX_NODES = 1000
MAX_TRACKS_A_NODE = 1000
SAME_SITE_M = 50_000.0
PLAN_INTERVAL_S = 60.0  # learnt paths change all the time
REPEAT_S = 3600.0  # what seldom changes is told again so often, so that it outlasts a limit on the history's age


class Picture:
    def __init__(self, origin: Origin | None = None) -> None:
        """The `origin` serves until a node is heard."""
        self.nodes: dict[int, HeardNode] = {}
        self.origin = origin
        self.refused = 0
        self.plans: defaultdict[int, site_payload.PlanPieces] = defaultdict(site_payload.PlanPieces)
        self.fusion = GroundFusion()  # which each view moves on
        self._news: list[News] = []
        self._log = bytearray(), bytearray()  # the points and details of the next batch
        self._turn = self._batched_turn = 0  # counts the payloads
        self._told_runs: dict[int, Run] = {}
        self._told_poses: dict[int, Pose] = {}
        self._told_plans: dict[int, Plan] = {}

    def shown_nodes(self) -> list[HeardNode]:
        return [node for node in self.nodes.values() if node.status is not None and node.replaced_by is None]

    def add(self, payload_type: int, data: bytes, now_s: float) -> None:
        """Other programs' payloads are ignored. Damaged ones, and those past a limit, are counted."""
        try:
            if payload_type == payload.TRACK:
                self._add_track(data, now_s)
            elif payload_type == payload.STATUS:
                self._add_status(payload.unpack_status(data), now_s)
            elif payload_type == payload.ABOUT:
                self._add_about(payload.unpack_about(data), now_s)
            elif payload_type == payload.DATE:
                run_id, offset_s = payload.unpack_date(data)
                self._node(run_id, now_s).utc_offset_s = offset_s
            elif payload_type == payload.UNHEARD:
                run_id, anchors = payload.unpack_unheard(data)
                node = self._node(run_id, now_s)
                node.unheard_anchors = anchors
                node.judge_health()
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
            elif payload_type == payload.FIND:
                find = records.unpack_find(data)
                self._add_record(find, find.last_t, now_s)
            elif payload_type == payload.EVENT:
                logged = records.unpack_event(data)
                self._add_record(logged, logged.t, now_s)
            elif payload_type == payload.COUNTS:
                run_id, counts = site_payload.unpack_counts(data)
                node = self._node(run_id, now_s)
                node.counts = dict(list((node.counts | counts).items())[-MOST_ZONES:])
            elif payload_type == payload.PLAN:
                self._add_plan(data, now_s)
        except ValueError:
            self.refused += 1

    def expire(self, now_s: float) -> None:
        """A node that was lost stays, so that the loss shows."""
        for node in list(self.nodes.values()):
            oldest_s = now_s - node.expiry_s
            if node.heard_s < oldest_s and (node.status is None or node.replaced_by is not None):
                self._forget(node)
            node.tracks = {key: track for key, track in node.tracks.items() if track.heard_s > oldest_s}

    def take_news(self, now_s: float) -> list[News]:
        """What the history has not had yet."""
        self.expire(now_s)
        self._close_batch(now_s)
        news, self._news = self._news, []
        return news

    def _close_batch(self, now_s: float) -> None:
        if self._turn == self._batched_turn:
            return
        nodes = [node for node in self.nodes.values() if node.status is not None]
        heard = [node for node in nodes if now_s - node.heard_s < node.expiry_s]
        for node in heard:
            node.stalest_s = min([now_s, *[track.logged_s for track in node.tracks.values()]])
        lost = [node for node in nodes if now_s - node.heard_s >= node.expiry_s]
        self._news.append(Batch(now_s, self.origin, encode_nodes(heard), encode_nodes(lost), *map(bytes, self._log)))
        self._log, self._batched_turn = (bytearray(), bytearray()), self._turn

    def _node(self, run_id: int, now_s: float) -> HeardNode:
        node = self.nodes.get(run_id)
        self._turn += 1
        if node is None:
            if len(self.nodes) >= MAX_NODES:
                self._make_room(now_s)
            node = self.nodes[run_id] = HeardNode(run_id, self._turn)
        node.heard_s, node.turn = now_s, self._turn
        if node.replaced_by is not None:  # it only shares its name
            twin, node.replaced_by = self.nodes.get(node.replaced_by), None
            if twin is not None:
                self._identify(twin)
        return node

    def _make_room(self, now_s: float) -> None:
        quietest = min(self.nodes.values(), key=lambda node: (node.replaced_by is None, node.heard_s))
        if quietest.replaced_by is None and now_s - quietest.heard_s < quietest.expiry_s:
            raise ValueError("too many nodes")
        self._forget(quietest)

    def _forget(self, node: HeardNode) -> None:
        for by_run in (self.nodes, self.plans, self._told_runs, self._told_poses, self._told_plans):
            by_run.pop(node.run_id, None)

    def _add_track(self, data: bytes, now_s: float) -> None:
        run_id, track_id, t, _ = payload.track_head(data)
        node = self._node(run_id, now_s)
        track = node.tracks.get(track_id)
        if track is None:
            if len(node.tracks) >= MAX_TRACKS_A_NODE:
                raise ValueError("too many tracks")
            track = node.tracks[track_id] = HeardTrack()
        if t < track.t:  # it came by a slower link
            return
        track.payload, track.t, track.heard_s = data, t, now_s
        if now_s - track.ambiguity_heard_s > TRACK_EXPIRY_S:  # the word that one place is left was lost
            track.ambiguity = None
        if node.status is not None:
            track.keep(*self._log)

    def _add_status(self, status: NodeStatus, now_s: float) -> None:
        node = self._node(status.run_id, now_s)
        before = node.status
        if before is not None and before.origin != status.origin:
            self._close_batch(now_s)  # as its reports so far are in the earlier frame
        is_first = before is None and not any(each.status for each in self.nodes.values())
        node.status, node.clock_offset_s = status, now_s - status.t
        node.judge_health()
        if before is None or before.name != status.name:
            self._identify(node)
        if is_first or (status.origin and status.origin != (before and before.origin) and not self._site_is_held()):
            self.origin = status.origin
        run = self._told_runs.get(node.run_id)
        if run is None or run.name != status.name or now_s - run.at_s > REPEAT_S:
            self._told_runs[node.run_id] = run = Run(node.run_id, now_s, status.name)
            self._news.append(run)
        if (pose := Pose.of(status, node.tilt_deg, now_s)).differs_from(self._told_poses.get(node.run_id)):
            self._told_poses[node.run_id] = pose
            self._news.append(pose)

    def _site_is_held(self) -> bool:
        """The frame stays for as long as any node is near it, so that a restart does not move the view."""
        if self.origin is None:
            return False
        origins = (node.status.origin for node in self.shown_nodes() if node.status and node.status.origin)
        return any(math.hypot(*world_at(self.origin).to_local(*each)) < SAME_SITE_M for each in origins)

    def _add_about(self, about: payload.About, now_s: float) -> None:
        node = self._node(about.run_id, now_s)
        is_news = about.node_id != node.node_id
        node.node_id, node.interval_s, node.stopped = about.node_id, about.status_interval_s, about.stopped
        node.tilt_deg = about.tilt_deg
        if is_news and node.status is not None:
            self._identify(node)

    def _identify(self, node: HeardNode) -> None:
        """A run takes the place of a namesake that has been silent since before it began, or else gets a number."""
        assert node.status is not None
        name = node.status.name
        namesakes = [each for each in self.nodes.values() if each.status and each.status.name == name]
        namesakes.remove(node)
        for each in namesakes:
            each.replaced_by = None if each.replaced_by == node.run_id else each.replaced_by
        shown = [each for each in namesakes if each.replaced_by is None]
        if earlier := [each for each in shown if each.may_precede(node)]:
            node.follow(min(earlier, key=lambda each: each.turn))
        else:
            taken = {each.label for each in shown}
            labels = (f"{name} ({number})" if number > 1 else name for number in count(1))
            node.label, node.earlier_runs = next(label for label in labels if label not in taken), ()

    def _add_record(self, record: Find | LoggedEvent, t: float, now_s: float) -> None:
        node = self.nodes.get(record.run)
        self._news.append(Record(record, min(t + node.clock_offset_s, now_s) if node and node.status else None))

    def _add_plan(self, data: bytes, now_s: float) -> None:
        run_id = self._node(site_payload.plan_run_id(data), now_s).run_id
        is_news, told = self.plans[run_id].add(data), self._told_plans.get(run_id)
        if is_news or told is None or now_s - told.at_s >= PLAN_INTERVAL_S:
            plan, age_s = self.plans[run_id].plan(), now_s - told.at_s if told else math.inf
            is_due = age_s >= (REPEAT_S if told and plan == told.plan else PLAN_INTERVAL_S)
            if told is None or is_due or plan.zones != told.plan.zones:
                self._told_plans[run_id] = Plan(run_id, now_s, plan)
                self._news.append(self._told_plans[run_id])
