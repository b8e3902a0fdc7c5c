"""Packets in, one track for each tag out."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from noctule.edge.core.tracks import TrackTable
from noctule.edge.inference.settings import InferenceSettings
from noctule.edge.rssi._kalman import Follower
from noctule.edge.rssi._particles import Cloud
from noctule.edge.rssi._swarm import Workshop
from noctule.edge.rssi.anchor_watch import AnchorWatch
from noctule.edge.rssi.course import Course
from noctule.edge.rssi.names import radio_key
from noctule.edge.rssi.radio_map import RESIDUALS, RadioMap
from noctule.edge.rssi.search import Search
from noctule.edge.rssi.settings import MAX_COORDINATE_M, MAX_DBM, RssiSettings
from noctule.edge.rssi.site import MAX_ANCHORS, Site
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    from noctule.edge.rssi.locator import Locator

log = logging.getLogger(__name__)

Place = tuple[float, float, float]

MAX_LATE_S = 2.0
MISSED_PACKETS = 3  # a tag that is heard rarely expires only after so many of its usual gaps
LONGEST_GAP = 10  # times the expiry: a tag that is back within this is taken to be heard rarely
GAP_MEMORY = 0.98  # of the longest gap, from packet to packet
SEARCH_EXPIRY = 20  # times the usual: a searcher often flies out of earshot, and the beacon stays
SAME_PLACE_M = 1.0
MAX_WAITING_TAGS = 4096
FIXING_ANCHORS = 3  # so many can follow a tag that moves
HEIGHT_SIGMA_M, CLIMB_SIGMA_MPS = 0.5, 0.05


@dataclass(slots=True)
class _Tag:
    id: int
    name: str  # as it was first spelt
    heard_s: float
    gap_s: float = 0.0
    shown: bool = False  # has been in a report
    estimator: Cloud | Follower | Search | None = None
    anchors: set[str] = field(default_factory=set)  # that have heard it, up to FIXING_ANCHORS


class RssiTracker:
    """`add` every packet, and ask for `tracks` whenever they are wanted."""

    def __init__(
        self,
        settings: RssiSettings,
        inference: InferenceSettings | None = None,
        *,
        radio_map: RadioMap | None = None,
        seed: int = 0,
    ) -> None:
        self.settings = settings
        self.site = Site(settings, radio_map)
        self.names: dict[int, str] = {}  # of the living tracks
        self.dropped = 0
        self.latest_s = -math.inf
        self.refused = 0  # packets of tags for which there was no room
        self.watch = AnchorWatch(self.site)
        self._tags: dict[str, _Tag] = {}  # by radio key, as the next three are
        self._waiting: dict[str, set[str]] = {}  # the anchors that have heard each tag for which there is no room
        self._gone: dict[str, float] = {}  # when tags that have expired were last heard
        self._wanted = {radio_key(name): name for name in settings.tags}
        self._last_id = 0
        self._roamers: set[str] = set()  # anchors that give their own positions
        self._roamed_m = np.full((2, 3), math.nan)  # the corners of a box around those
        self._warned: set[str] = set()
        factors = np.array([settings.region_scale] * 2 + [1.0] * 4)
        self._widening = np.outer(factors, factors)
        self._new_filter: Callable[[float], Cloud | Follower]
        self._locator: Locator | None = None
        if settings.method == "conv-bilstm":
            if not self.site.calibrated:
                raise NoctuleError("the method conv-bilstm needs the anchors' laws; run `noctule calibrate rssi`")
            from noctule.edge.rssi import locator  # the other method needs no inference runtime

            self._locator = locator.Locator(self.site, inference)
            self._new_filter = self._locator.new_filter
        else:
            shop = Workshop(self.site.field, settings.particles, RESIDUALS, self.site.log_density, seed)
            self._new_filter = partial(Cloud, shop)

    @property
    def network_yielded(self) -> bool:
        return self._locator is not None and self._locator.yielded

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
        state = self._hear(tag, t, anchor)
        if state is None:
            self.refused += 1
            return self.drop(
                "the least heard of over %d tags; raise 'rssi.max_tags', or list 'rssi.tags'", len(self._tags)
            )
        if position_m is not None and (search := self._search(state)):
            search.add(position_m, dbm)
            return True
        if state.estimator is None or isinstance(state.estimator, Search):
            state.estimator = self._new_filter(t)
        heard_by = self.site.anchors[anchor] if position_m is None else self.site.place(anchor, *position_m)
        state.estimator.add(t, heard_by, dbm)
        return True

    def expect(self, t: float, tag: str, course: Course) -> None:
        """Starts a tag on a course that is known at `t`."""
        if not self.site.placed:
            raise NoctuleError("a course needs a site with anchors")
        if state := self._hear(tag, t):
            state.estimator = self._new_filter(t)
            state.estimator.follow(course, *(course.position_m - self.site.centre_m))

    def tracks(self, t: float) -> TrackTable:
        """The tracks at `t`, which is no earlier than the latest packet."""
        for key, tag in list(self._tags.items()):
            tag.shown = True
            if self._expired(tag, t):
                self._forget(key)
            elif isinstance(tag.estimator, Search):
                tag.estimator.settle()
        if self._locator:
            self._locator.settle([tag.estimator for tag in self._tags.values() if isinstance(tag.estimator, Follower)])
        return self.carried(t)

    def carried(self, t: float) -> TrackTable:
        """The tracks of the last call of `tracks`, at `t`. Unlike that, this has no effect on later results."""
        tags = [tag for tag in self._tags.values() if tag.shown and not self._expired(tag, t)]
        count = len(tags)
        states, covariances = np.zeros((count, 6)), np.zeros((count, 6, 6))
        covariances[:, 2, 2], covariances[:, 5, 5] = HEIGHT_SIGMA_M**2, CLIMB_SIGMA_MPS**2
        origin_m = (*self.site.centre_m, self.site.height_m)
        for row, tag in enumerate(tags):
            if isinstance(tag.estimator, Search):
                tag.estimator.report(states, covariances, row)
                states[row, :3] -= origin_m
            elif tag.estimator:
                tag.estimator.report(t, states, covariances, row)
                if self.settings.region_scale != 1:
                    covariances[row] *= self._widening
        states[:, :3] += origin_m
        ids, coasting_s = np.array([tag.id for tag in tags], np.int64), np.array([t - tag.heard_s for tag in tags])
        return TrackTable(ids, states, covariances, np.full((count, 3), math.nan), np.maximum(coasting_s, 0.0))

    def _hear(self, name: str, t: float, anchor: str | None = None) -> _Tag | None:
        if t > self.latest_s:
            self.latest_s = t
        key = radio_key(name)
        tag = self._tags.get(key)
        if tag is not None and t - tag.heard_s > self.settings.expire_s and self._expired(tag, t):
            self._forget(key)
            tag = None
        if tag is None:
            if len(self._tags) >= self.settings.max_tags and not self._make_room(key, anchor):
                return None
            self._last_id += 1
            tag = _Tag(self._last_id, self._wanted.get(key, name), t, anchors=self._waiting.pop(key, set()))
            if (gap_s := t - self._gone.pop(key, -math.inf)) < LONGEST_GAP * self.settings.expire_s:
                tag.gap_s = gap_s
            self._tags[key], self.names[tag.id] = tag, tag.name
        elif t > tag.heard_s:
            tag.gap_s, tag.heard_s = max(t - tag.heard_s, GAP_MEMORY * tag.gap_s), t
        if anchor is not None and len(tag.anchors) < FIXING_ANCHORS:
            tag.anchors.add(anchor)
        return tag

    def _make_room(self, key: str, anchor: str | None) -> bool:
        """A tag that more anchors hear takes the place of one that fewer do, such as a passer-by's."""
        anchors = self._waiting[key] = self._waiting.pop(key, set())
        if len(self._waiting) > MAX_WAITING_TAGS:
            del self._waiting[next(iter(self._waiting))]
        if anchor is None or anchor in anchors or len(anchors) >= FIXING_ANCHORS:
            return False
        anchors.add(anchor)
        if len(anchors) == 1:
            return False
        weakest = min(self._tags, key=lambda other: (len(self._tags[other].anchors), self._tags[other].heard_s))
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

    def _expired(self, tag: _Tag, t: float) -> bool:
        patience_s = self.settings.expire_s * (SEARCH_EXPIRY if isinstance(tag.estimator, Search) else 1)
        return t - tag.heard_s > max(patience_s, MISSED_PACKETS * tag.gap_s)

    def _forget(self, key: str) -> None:
        tag = self._tags.pop(key)
        del self.names[tag.id]
        self._gone[key] = tag.heard_s
        if len(self._gone) > self.settings.max_tags:
            del self._gone[next(iter(self._gone))]

    def drop(self, what: str, *details: object) -> bool:
        """Counts a packet that is left out, and says why at the first of its kind."""
        self.dropped += 1
        self._warn(f"leaving out {what}", *details)
        return False

    def _warn(self, message: str, *details: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message, *details)
