"""Packets in, one track for each tag out."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.core.tracks import TrackTable
from noctule.edge.inference.guard import GuardHealth
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.measurements import MAX_LATE_S
from noctule.edge.rssi._particle_set import Scratch
from noctule.edge.rssi._particles import ParticleFilter
from noctule.edge.rssi._site import Anchor
from noctule.edge.rssi.anchor_watch import AnchorWatch
from noctule.edge.rssi.cadence import Cadence, LastPlace
from noctule.edge.rssi.course import Course
from noctule.edge.rssi.names import radio_key
from noctule.edge.rssi.radio_map import RESIDUALS, RadioMap
from noctule.edge.rssi.search import Search
from noctule.edge.rssi.settings import MAX_COORDINATE_M, MAX_DBM, RssiSettings
from noctule.edge.rssi.site import MAX_ANCHORS, Site
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.edge.inference.model import Model
    from noctule.edge.rssi._carrier import CarrierTest
    from noctule.edge.rssi.locator import Locator, NetworkState

log = logging.getLogger(__name__)

Place = tuple[float, float, float]

FIRST_EXPIRY = 70  # times the usual, after a first transmission where no tag is heard often: 35 minutes
LONGEST_GAP = 3000  # times the expiry, which is over a day: a rare tag that is back within this keeps its id
SEARCH_EXPIRY = 20  # times the usual: a searcher often flies out of earshot, and the beacon stays
SAME_PLACE_M = 1.0
MAX_WAITING_TAGS = MAX_ABSENT_TAGS = 4096
CARRIER_PACKETS = 64  # that may come between two of a radar's frames
START_CANDIDATES = 4  # for each particle. A tag on a known course keeps as many
FIXING_ANCHORS = 3  # so many can follow a tag that moves
HEIGHT_SIGMA_M, CLIMB_SIGMA_MPS = 0.5, 0.05


@dataclass(slots=True)
class _Tag:
    id: int
    name: str  # as it was first spelt
    cadence: Cadence
    shown: bool = False  # has been in a report
    estimator: ParticleFilter | Search | None = None
    network: "NetworkState | None" = None
    last_place: LastPlace | None = None  # reported in the estimator's stead, past `expire_s` of silence
    anchors: set[str] = field(default_factory=set)  # that have heard it, up to FIXING_ANCHORS
    packets: deque[tuple[int, Anchor, float]] | None = None  # the latest, numbered, once a carrier is being sought


class RssiTracker:
    """`add` every packet, and ask for `tracks` whenever they are wanted."""

    def __init__(
        self,
        settings: RssiSettings,
        inference: InferenceSettings | None = None,
        *,
        radio_map: RadioMap | None = None,
        model: "Model | None" = None,
        world: WorldFrame | None = None,
        seed: int = 0,
    ) -> None:
        """`radio_map` and `model` stand in for the files that the settings name."""
        self.settings = settings
        self.site = Site(settings, radio_map, world)
        self.names: dict[int, str] = {}  # of the living tracks, and of ended ones whose tags would get their ids back
        self.dropped = 0
        self.latest_s = -math.inf
        self.refused = 0  # packets of tags for which there was no room
        self.watch = AnchorWatch(self.site)
        self._tags: dict[str, _Tag] = {}  # by radio key, as the next three are
        self._waiting: dict[str, set[str]] = {}  # the anchors that have heard each tag for which there is no room
        self._absent: dict[str, tuple[int, Cadence]] = {}  # the ids of ended tracks whose tags may be rare ones
        self._wanted = {radio_key(name): name for name in settings.tags}
        self._last_id = 0
        self._often_heard_s = -math.inf  # when a tag that is heard often was last heard
        self._overdue: list[str] = []  # tags that were heard once, over `expire_s` before `_crowded_s`
        self._crowded_s = -math.inf
        self._roamers: set[str] = set()  # anchors that give their own positions
        self._roamed_m = np.full((2, 3), math.nan)  # the corners of a box around those
        self._warned: set[str] = set()
        factors = np.array([settings.region_scale] * 2 + [1.0] * 4)
        self._widening = np.outer(factors, factors)
        candidates = START_CANDIDATES * settings.particles
        self._scratch = Scratch(candidates, RESIDUALS, self.site.log_density, seed)
        self._candidates = ParticleFilter(self._scratch, candidates, self.site.field, None, 0.0)
        self._locator: Locator | None = None
        if settings.method == "conv-bilstm":
            if not self.site.calibrated:
                raise NoctuleError("the method conv-bilstm needs the anchors' laws; run `noctule calibrate rssi`")
            from noctule.edge.rssi.locator import open_locator  # the filter alone needs no inference runtime

            self._locator = open_locator(self.site, inference, model)

    @property
    def network_health(self) -> GuardHealth:
        return self._locator.guard.health if self._locator else GuardHealth()

    @property
    def searches(self) -> dict[int, Search]:
        """By track id."""
        return {tag.id: tag.estimator for tag in self._tags.values() if isinstance(tag.estimator, Search)}

    def carrier_test(self, track_id: int) -> "CarrierTest | None":
        """For fusion. A site without listed anchors may lie in another frame than its tracks are reported in."""
        tag = self._tags.get(radio_key(self.names[track_id]))
        if tag is None or not self.site.positions_m or isinstance(tag.estimator, Search):
            return None
        from noctule.edge.rssi._carrier import CarrierTest

        if tag.packets is None:
            tag.packets = deque(maxlen=CARRIER_PACKETS)
        return CarrierTest(self.site.field, self.site.centre_m, tag.packets)

    def quiet_until_s(self) -> float:
        """When the first track ends, if all wait for a rare tag's next packet. Otherwise minus infinity."""
        tags = self._tags.values()
        if all(tag.last_place or tag.cadence.rare for tag in tags):
            return min((self._end_s(tag) for tag in tags), default=math.inf)
        return -math.inf

    def add(self, t: float, anchor: str, tag: str, dbm: float, position_m: Place | None = None) -> bool:
        """Whether the packet was used. An anchor that moves gives its `position_m`, with NaN for an unknown height."""
        anchor, key = self.site.spelling(anchor), radio_key(tag)
        if self._wanted and key not in self._wanted:
            self.watch.hear(t, anchor, key, dbm)
            return False
        if not (self.latest_s - MAX_LATE_S <= t < math.inf and abs(dbm) <= MAX_DBM):
            return self.drop("packets that are over %g s late, or whose level is no number", MAX_LATE_S)
        if (listed_m := self.site.positions_m.get(anchor)) is not None:
            if position_m is not None and math.dist(position_m[:2], listed_m[:2]) > SAME_PLACE_M:
                self._warn("ignoring the positions in packets of anchors that the site places, such as %r", anchor)
            position_m = None
        elif position_m is None:
            known = list(islice(self.site.positions_m, 3))
            return self.drop("packets of anchors without a position, such as %r; the site's begin %s", anchor, known)
        elif not self._note(anchor, position_m):
            return self.drop("packets with impossible positions, or from anchors past the first %d", MAX_ANCHORS)
        self.watch.hear(t, anchor, key, dbm)
        state = self._hear(key, tag, t, anchor)
        if state is None:
            self.refused += 1
            return self.drop(
                "the least heard of over %d tags; raise 'rssi.max_tags', or list 'rssi.tags'", len(self._tags)
            )
        if position_m is not None and (search := self._search(state)):
            search.add(position_m, dbm)
            return True
        if state.estimator is None or isinstance(state.estimator, Search):
            state.estimator = ParticleFilter(
                self._scratch, self.settings.particles, self.site.field, self._candidates, t
            )
            state.network = self._locator.new_state(state.estimator) if self._locator else None
        heard_by = self.site.anchors[anchor] if position_m is None else self.site.place(anchor, *position_m)
        state.estimator.add(t, heard_by, dbm)
        if (network := state.network) and (column := network.columns.get(anchor)) is not None:
            network.window.add(t, column, dbm - heard_by.drift_db)
        if (packets := state.packets) is not None:
            packets.append((packets[-1][0] + 1 if packets else 1, heard_by, dbm))
        return True

    def expect(self, t: float, tag: str, course: Course) -> None:
        """Starts a tag on a course that is known at `t`."""
        if not self.site.placed:
            raise NoctuleError("a course needs a site with anchors")
        if state := self._hear(radio_key(tag), tag, t):
            particles = START_CANDIDATES * self.settings.particles
            state.estimator = ParticleFilter(self._scratch, particles, self.site.field, self._candidates, t)
            state.network = self._locator.new_state(state.estimator) if self._locator else None
            state.estimator.follow(course, *(course.position_m - self.site.centre_m))

    def tracks(self, t: float) -> TrackTable:
        """The tracks at `t`, which is no earlier than the latest packet."""
        for key, tag in list(self._tags.items()):
            tag.shown = True
            if self._expired(tag, t):
                self._forget(key)
        if self._locator:
            self._locator.measure([tag.network for tag in self._tags.values() if tag.network], self.watch.dead)
        for tag in self._tags.values():
            if tag.estimator:
                tag.estimator.settle()
            if tag.last_place is None and t - tag.cadence.heard_s > self.settings.expire_s:
                tag.last_place = self._last_place(tag)
                if tag.last_place and not tag.cadence.gaps_s:
                    tag.estimator = tag.network = None  # it may be a passer-by, and a filter is large
        table = self.carried(t)
        self.watch.review(t, table)
        return table

    def carried(self, t: float) -> TrackTable:
        """The tracks of the last call of `tracks`, at `t`. Unlike that, this has no effect on later results."""
        tags = [tag for tag in self._tags.values() if tag.shown and not self._expired(tag, t)]
        count = len(tags)
        states, covariances = np.zeros((count, 6)), np.zeros((count, 6, 6))
        covariances[:, 2, 2], covariances[:, 5, 5] = HEIGHT_SIGMA_M**2, CLIMB_SIGMA_MPS**2
        origin_m = (*self.site.centre_m.tolist(), self.site.height_m)
        for row, tag in enumerate(tags):
            if isinstance(tag.estimator, Search):
                tag.estimator.report(states, covariances, row)
                states[row, :3] -= origin_m
                continue
            if t - tag.cadence.heard_s > self.settings.expire_s and (place := tag.last_place or self._last_place(tag)):
                place.report(t, states, covariances, row)
            elif estimator := tag.last_place or tag.estimator:
                estimator.report(t, states, covariances, row)
            if self.settings.region_scale != 1:
                covariances[row] *= self._widening
        states[:, :3] += origin_m
        ids = np.array([tag.id for tag in tags], np.int64)
        coasting_s = np.array([t - tag.cadence.heard_s for tag in tags])
        return TrackTable(ids, states, covariances, np.full((count, 3), math.nan), np.maximum(coasting_s, 0.0))

    def _hear(self, key: str, name: str, t: float, anchor: str | None = None) -> _Tag | None:
        if t > self.latest_s:
            self.latest_s = t
        tag = self._tags.get(key)
        if tag is not None and t > tag.cadence.heard_s and self._expired(tag, t):
            self._forget(key)
            tag = None
        if tag is None:
            if len(self._tags) >= self.settings.max_tags and not self._make_room(key, anchor):
                return None
            tag = self._start(key, name, t, anchor)
        tag.cadence.hear(t, anchor)
        tag.last_place = None
        if tag.cadence.often:
            self._often_heard_s = t
        if anchor is not None and len(tag.anchors) < FIXING_ANCHORS:
            tag.anchors.add(anchor)
        return tag

    def _start(self, key: str, name: str, t: float, anchor: str | None) -> _Tag:
        track_id, cadence = self._absent.pop(key, (0, None))
        if cadence is None or t - cadence.heard_s > LONGEST_GAP * self.settings.expire_s:
            self.names.pop(track_id, None)
            track_id, cadence = self._last_id + 1, Cadence(t, anchor)
            self._last_id = track_id
        name = self.names.setdefault(track_id, self._wanted.get(key, name))
        tag = _Tag(track_id, name, cadence, anchors=self._waiting.pop(key, set()))
        self._tags[key] = tag
        if track_id < self._last_id:  # a table's ids ascend
            self._tags = dict(sorted(self._tags.items(), key=lambda item: item[1].id))
        return tag

    def _make_room(self, key: str, anchor: str | None) -> bool:
        """A tag takes the place of a likely passer-by: one heard once and not since, or one that fewer anchors hear."""
        if self._crowded_s != self.latest_s // 1:  # look once a second, for a crowd sends many packets
            self._crowded_s, overdue_s = self.latest_s // 1, self.latest_s - self.settings.expire_s
            self._overdue = [other for other, tag in self._tags.items() if tag.cadence.only_before(overdue_s)]
        while self._overdue:
            other = self._overdue.pop(0)
            if other in self._tags and not self._tags[other].cadence.gaps_s:
                self._forget(other)
                return True
        anchors = self._waiting[key] = self._waiting.pop(key, set())
        if len(self._waiting) > MAX_WAITING_TAGS:
            del self._waiting[next(iter(self._waiting))]
        if anchor is None or anchor in anchors or len(anchors) >= FIXING_ANCHORS:
            return False
        anchors.add(anchor)
        if len(anchors) == 1:
            return False
        weakest = min(self._tags, key=lambda other: (len(self._tags[other].anchors), self._tags[other].cadence.heard_s))
        if has_room := len(self._tags[weakest].anchors) < len(anchors):
            self._forget(weakest)
        return has_room

    def _note(self, anchor: str, position_m: Place) -> bool:
        east, north, up = position_m
        if not (abs(east) + abs(north) <= MAX_COORDINATE_M) or abs(up) > MAX_COORDINATE_M:
            return False
        if anchor not in self._roamers and len(self._roamers) >= MAX_ANCHORS:
            return False
        self._roamers.add(anchor)
        if not self.site.positions_m:  # so the area is all the ground that such anchors have covered
            before_m, (low_m, high_m) = self._roamed_m, self._roamed_m
            self._roamed_m = np.array([np.fmin(low_m, position_m), np.fmax(high_m, position_m)])
            grown = not self.site.placed or self._roamed_m.tobytes() != before_m.tobytes()
            if grown and len(self._roamers) >= FIXING_ANCHORS:
                self.site.cover(self._roamed_m)
        return True

    def _search(self, tag: _Tag) -> Search | None:
        """The tag's search, for as long as only a receiver or two on the move have heard it."""
        if tag.estimator is None:
            tag.estimator = Search(self.settings.height_m)
        return tag.estimator if isinstance(tag.estimator, Search) and len(tag.anchors) < FIXING_ANCHORS else None

    def _last_place(self, tag: _Tag) -> LastPlace | None:
        if tag.estimator is None or isinstance(tag.estimator, Search):
            return None
        t, states, covariances = tag.cadence.heard_s + self.settings.expire_s, np.zeros((1, 6)), np.zeros((1, 6, 6))
        tag.estimator.report(t, states, covariances, 0)
        field = self.site.field
        diagonal_m = math.hypot(field.east - field.west, field.north - field.south)
        return LastPlace(t, states[0, :2], covariances[0, :2, :2], field.speed_mps, diagonal_m)

    def _end_s(self, tag: _Tag) -> float:
        cadence, expire_s = tag.cadence, self.settings.expire_s
        patience_s = expire_s * (SEARCH_EXPIRY if (is_sought := isinstance(tag.estimator, Search)) else 1)
        # One transmission may be a rare tag's or a passer-by's, and lone packets may be another tag's, with its name
        # damaged. The site's other tags tell which is likelier.
        is_busy = self._often_heard_s >= cadence.heard_s - FIRST_EXPIRY * expire_s
        if not (cadence.gaps_s or is_busy):
            patience_s = FIRST_EXPIRY * expire_s
        if is_sought or not (cadence.lone and is_busy):
            patience_s = max(patience_s, cadence.patience_s)
        return cadence.heard_s + patience_s

    def _expired(self, tag: _Tag, t: float) -> bool:
        return t - tag.cadence.heard_s > self.settings.expire_s and t >= self._end_s(tag)

    def _forget(self, key: str) -> None:
        tag = self._tags.pop(key)
        if tag.cadence.often:
            del self.names[tag.id]
            return
        self._absent[key] = tag.id, tag.cadence
        if len(self._absent) > MAX_ABSENT_TAGS:
            del self.names[self._absent.pop(next(iter(self._absent)))[0]]

    def drop(self, what: str, *details: object) -> bool:
        """Counts a packet that is left out, and says why at the first of its kind."""
        self.dropped += 1
        self._warn(f"leaving out {what}", *details)
        return False

    def _warn(self, message: str, *details: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message, *details)
