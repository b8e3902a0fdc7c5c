"""A finished run, which can be viewed at any of its times."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from noctule.edge.ground.picture import TRACK_EXPIRY_S, TRAIL_SPACING_S, Picture, Sighting
from noctule.edge.ground.view import View, view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox
from noctule.edge.predictions import Prediction
from noctule.edge.status import NodeStatus
from noctule.firmware_bridge.errors import NoctuleError

MAX_PAYLOADS = 5_000_000  # about a gigabyte
MIN_INTERVAL_S = 0.04  # no page shows more


class _Moment(NamedTuple):
    t: float
    payloads: list[tuple[int, bytes]]
    lasting: list[tuple[int, bytes]]  # those that still show once a later moment has come: trails, names and ends


class Playback:
    def __init__(self, run: Iterable[tuple[Prediction, Callable[[], NodeStatus]]]) -> None:
        self._moments: list[_Moment] = []
        outbox, count, trail_t = Outbox(run_id=0), 0, -math.inf
        for prediction, status in run:
            t = prediction.t
            if self._moments and t - self._moments[-1].t < MIN_INTERVAL_S:
                continue
            payloads = [(payload.STATUS, payload.pack_status(status())), *outbox.payloads(prediction)]
            if t - trail_t >= TRAIL_SPACING_S or any(kind == payload.NAME for kind, _ in payloads):
                lasting, trail_t = payloads, t
            else:
                lasting = [each for each in payloads if each[0] == payload.ENDED]
            self._moments.append(_Moment(t, payloads, lasting))
            count += len(payloads)
            if count > MAX_PAYLOADS:
                raise NoctuleError(f"the recording holds over {MAX_PAYLOADS:,} track reports; play a part of it")
        if not self._moments:
            raise NoctuleError("the recording holds nothing to show")

    def view(self, t: float | None = None) -> View:
        moments = self._moments
        t = moments[0].t if t is None else t
        start, stop = (bisect_right(moments, each, key=attrgetter("t")) for each in (t - TRACK_EXPIRY_S, t))
        recent = moments[start:stop]
        heard = [(each.t, each.payloads if each is recent[-1] else each.lasting) for each in recent]
        shown = view(_picture(heard), t)
        shown.span_s = (moments[0].t, moments[-1].t)
        return shown

    def history(self) -> list[Sighting]:
        return list(_picture((each.t, each.payloads) for each in self._moments).history)


def _picture(heard: Iterable[tuple[float, list[tuple[int, bytes]]]]) -> Picture:
    picture = Picture(max_history=None)
    for t, payloads in heard:
        for each in payloads:
            picture.add(*each, t)
    return picture
