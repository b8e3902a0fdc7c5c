"""Finished runs, which can be viewed at any of their times."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground.picture import TRACK_EXPIRY_S, TRAIL_SPACING_S, HistoryEntry, Picture
from noctule.edge.ground.view import View, view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox
from noctule.firmware_bridge.errors import NoctuleError

MAX_PAYLOADS = 5_000_000  # about a gigabyte
MIN_INTERVAL_S = 0.04  # no page shows more
RUN_PAUSE_S = 1.0
ROUNDING_S = 1e-6  # so that a shifted time does not fall just short of its moment


class _Moment(NamedTuple):
    t: float
    payloads: list[tuple[int, bytes]]
    lasting: list[tuple[int, bytes]]  # those that still show once a later moment has come: trails, names and ends


class _Run:
    """Its times are its own node's."""

    def __init__(self, run_id: int) -> None:
        self.moments: list[_Moment] = []
        self._outbox = Outbox(run_id)
        self._trail_t = -math.inf

    def add(self, prediction: Prediction, status: NodeStatus) -> int:
        """Returns the number of payloads kept."""
        t = prediction.t
        if self.moments and t - self.moments[-1].t < MIN_INTERVAL_S:
            return 0
        payloads = [*payload.status_messages(status), *self._outbox.payloads(prediction)]
        if t - self._trail_t >= TRAIL_SPACING_S or any(kind in (payload.NAME, payload.PLACES) for kind, _ in payloads):
            lasting, self._trail_t = payloads, t
        else:
            lasting = [each for each in payloads if each[0] == payload.ENDED]
        self.moments.append(_Moment(t, payloads, lasting))
        return len(payloads)

    def view(self, t: float) -> View:
        start, stop = (bisect_right(self.moments, each, key=attrgetter("t")) for each in (t - TRACK_EXPIRY_S, t))
        recent = self.moments[start:stop]
        return view(_picture((each.t, each.payloads if each is recent[-1] else each.lasting) for each in recent), t)

    def history(self) -> Iterable[HistoryEntry]:
        return _picture((each.t, each.payloads) for each in self.moments).history


class Playback:
    """Runs follow one another on the slider, which begins at the first one's own time."""

    def __init__(self, lines: Iterable[tuple[Prediction, Callable[[], NodeStatus]]]) -> None:
        runs: dict[int, _Run] = {}
        count = 0
        for prediction, get_status in lines:
            status = get_status()
            if status.run_id not in runs:
                runs[status.run_id] = _Run(status.run_id)
            count += runs[status.run_id].add(prediction, status)
            if count > MAX_PAYLOADS:
                raise NoctuleError(
                    f"the recording holds over {MAX_PAYLOADS:,} track reports; "
                    "play fewer of its lines, or some of its files in a folder of their own"
                )
        if not runs:
            raise NoctuleError("the recording holds nothing to show")
        self._runs = list(runs.values())
        self._shifts_s = [0.0]  # from each run's time to the slider's
        for before, run in pairwise(self._runs):
            self._shifts_s.append(self._shifts_s[-1] + before.moments[-1].t + RUN_PAUSE_S - run.moments[0].t)
        self._starts_s = [run.moments[0].t + shift_s for run, shift_s in zip(self._runs, self._shifts_s, strict=True)]

    def view(self, t: float | None = None) -> View:
        t = self._starts_s[0] if t is None else t
        index = max(bisect_right(self._starts_s, t) - 1, 0)
        shown = self._runs[index].view(t - self._shifts_s[index] + (ROUNDING_S if index else 0.0))
        shown.span_s = (self._starts_s[0], self._runs[-1].moments[-1].t + self._shifts_s[-1])
        return shown

    def history(self) -> list[HistoryEntry]:
        return [entry for run in self._runs for entry in run.history()]


def _picture(heard: Iterable[tuple[float, list[tuple[int, bytes]]]]) -> Picture:
    picture = Picture(max_history=None)
    for t, payloads in heard:
        for each in payloads:
            picture.add(*each, t)
    return picture
