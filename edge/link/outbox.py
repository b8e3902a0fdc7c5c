"""Turns predictions into TUNNEL payloads, and shares a byte budget among the tracks."""

import math
from collections.abc import Callable
from itertools import islice

from noctule.edge.core.predictions import Prediction
from noctule.edge.link import payload
from noctule.edge.link._payload import pack_tracks

BURST_S = 0.25
MAX_DEBT_S = 1.0
NAME_INTERVAL_S = 10.0  # names are repeated for a ground station that joins late
PLACES_INTERVAL_S = 2.0
FORECAST_BYTES_PER_S = 300  # under this budget, a forecast would be past before the next arrives
FRESHER_S = 0.25
BATCH = 7  # so many frames, signed, still fit one datagram on any network

Message = tuple[int, bytes]  # a payload after its type


class Outbox:
    """Holds only each track's newest payload. Tracks take turns, so a tight budget slows all alike."""

    def __init__(self, run_id: int, bytes_per_s: float | None = None) -> None:
        self._run_id = run_id
        self.bytes_per_s = bytes_per_s
        self.free_s = -math.inf  # when the budget allows the next message
        self._waiting: dict[tuple[int, int], bytes] = {}  # by payload type and track id, in order of turn
        self._t = -math.inf
        self._tracks: dict[int, bytes] = {}  # of the latest prediction
        self._ended: list[int] = []
        self._named_at: dict[int, float] = {}
        self._places_at: dict[int, float] = {}  # of the tracks that fit two places

    @property
    def deadline_s(self) -> float:
        return self.free_s if self._waiting else math.inf

    def replace(self, prediction: Prediction, send: Callable[[list[Message]], None] | None = None) -> dict[int, bytes]:
        """Returns the tracks' payloads by their ids. Those that need not wait go to `send`, before any bookkeeping."""
        tracks = pack_tracks(prediction, self._run_id)
        if self.bytes_per_s and self.bytes_per_s < FORECAST_BYTES_PER_S:
            tracks = {track_id: payload.without_forecast(track) for track_id, track in tracks.items()}
        news = tracks if prediction.t != self._t else {key: new for key, new in tracks.items() if self._adds(key, new)}
        if send and 0 < len(news) <= BATCH and not (self.bytes_per_s or self._waiting):
            send([(payload.TRACK, track) for track in news.values()])
        else:
            for track_id, track in news.items():
                self._waiting[payload.TRACK, track_id] = track  # a track that is still waiting keeps its place
        if prediction.names or prediction.ambiguities or self._places_at:
            self._describe(prediction, tracks)
        if ended := [track_id for track_id in self._tracks if track_id not in tracks]:
            self._end(sorted(ended))
        self._t, self._tracks = prediction.t, tracks
        return tracks

    def take(self, now_s: float) -> list[Message]:
        """The next few payloads, if the budget allows any now. Under a budget they go singly, to stay fresh."""
        messages: list[Message] = []
        if now_s >= self.deadline_s:
            for turn in list(islice(self._waiting, 1 if self.bytes_per_s else BATCH)):
                messages.append((turn[0], self._waiting.pop(turn)))
                if turn[0] == payload.ENDED:
                    self._ended = []
        return messages

    def payloads(self, prediction: Prediction) -> list[Message]:
        """All that a prediction adds, where there is no budget to keep."""
        self.replace(prediction)
        return [message for messages in iter(lambda: self.take(0.0), []) for message in messages]

    def spend(self, size_bytes: int, now_s: float) -> None:
        if self.bytes_per_s is not None:
            self.free_s = max(self.free_s, now_s - BURST_S) + size_bytes / self.bytes_per_s

    def over_budget(self, now_s: float) -> bool:
        """Whether even messages that go before the tracks must wait."""
        return self.free_s + BURST_S - now_s > MAX_DEBT_S

    def _adds(self, track_id: int, track: bytes) -> bool:
        """A second sensor's late frame repeats the time. That is worth sending only for a track that had coasted."""
        before = self._tracks.get(track_id)
        if before is None or (payload.TRACK, track_id) in self._waiting:
            return True
        return payload.coasting_s(before) - payload.coasting_s(track) > FRESHER_S

    def _describe(self, prediction: Prediction, tracks: dict[int, bytes]) -> None:
        for track_id, name in prediction.names.items():
            if track_id in tracks and prediction.t - self._named_at.get(track_id, -math.inf) >= NAME_INTERVAL_S:
                self._named_at[track_id] = prediction.t
                self._waiting[payload.NAME, track_id] = payload.pack_name(self._run_id, track_id, name)
        for track_id in self._places_at.keys() - prediction.ambiguities.keys():
            del self._places_at[track_id]
            self._waiting[payload.PLACES, track_id] = payload.pack_places(self._run_id, track_id, None)
        for track_id, ambiguity in prediction.ambiguities.items():
            if track_id in tracks and prediction.t - self._places_at.get(track_id, -math.inf) >= PLACES_INTERVAL_S:
                self._places_at[track_id] = prediction.t
                self._waiting[payload.PLACES, track_id] = payload.pack_places(self._run_id, track_id, ambiguity)

    def _end(self, track_ids: list[int]) -> None:
        for track_id in track_ids:
            self._waiting.pop((payload.TRACK, track_id), None)
            self._waiting.pop((payload.NAME, track_id), None)
            self._waiting.pop((payload.PLACES, track_id), None)
            self._named_at.pop(track_id, None)
        self._ended = (self._ended + track_ids)[-payload.MAX_IDS :]  # the ground lets any others time out
        self._waiting[payload.ENDED, 0] = payload.pack_ended(self._run_id, self._ended)
