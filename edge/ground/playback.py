"""A finished run, which can be viewed at any of its times."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from noctule.edge.ground.picture import TRACK_EXPIRY_S, Picture, Sighting
from noctule.edge.ground.view import View, view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox
from noctule.edge.predictions import Prediction
from noctule.edge.status import NodeStatus
from noctule.firmware_bridge.errors import NoctuleError

MAX_PAYLOADS = 5_000_000  # about a gigabyte
MIN_INTERVAL_S = 0.04  # no page shows more


class Playback:
    def __init__(self, run: Iterable[tuple[Prediction, NodeStatus]]) -> None:
        self._times: list[float] = []
        self._payloads: list[list[tuple[int, bytes]]] = []
        outbox, count = Outbox(run_id=0), 0
        for prediction, status in run:
            if self._times and prediction.t - self._times[-1] < MIN_INTERVAL_S:
                continue
            self._times.append(prediction.t)
            self._payloads.append([(payload.STATUS, payload.pack_status(status)), *outbox.payloads(prediction)])
            count += len(self._payloads[-1])
            if count > MAX_PAYLOADS:
                raise NoctuleError(f"the recording holds over {MAX_PAYLOADS:,} track reports; play a part of it")
        if not self._times:
            raise NoctuleError("the recording holds nothing to show")

    def view(self, t: float | None = None) -> View:
        t = self._times[0] if t is None else t
        picture = self._picture(bisect_left(self._times, t - TRACK_EXPIRY_S), bisect_right(self._times, t))
        shown = view(picture, t)
        shown.span_s = (self._times[0], self._times[-1])
        return shown

    def history(self) -> list[Sighting]:
        return list(self._picture(0, len(self._times)).history)

    def _picture(self, start: int, stop: int) -> Picture:
        picture = Picture(max_history=None)
        for t, payloads in zip(self._times[start:stop], self._payloads[start:stop], strict=True):
            for each in payloads:
                picture.add(*each, t)
        return picture
