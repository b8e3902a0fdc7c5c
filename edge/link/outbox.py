"""Shares a byte budget among tracks."""

import math

from noctule.edge.link import payload
from noctule.edge.link._payload import pack_tracks
from noctule.edge.predictions import Prediction

BURST_S = 0.25
MAX_DEBT_S = 1.0
_ENDED_TURN = -1  # the list of ended tracks takes turns like a track


class Outbox:
    """Holds only each track's newest payload. Tracks take turns, so a tight budget slows all alike."""

    def __init__(self, run_id: int, bytes_per_s: float | None = None) -> None:
        self._run_id = run_id
        self._bytes_per_s = bytes_per_s
        self._free_at_s = -math.inf  # when all that was sent will have left at the budget's rate
        self._waiting: dict[int, bytes] = {}  # in order of turn
        self._live: dict[int, bytes] = {}
        self._ended: list[int] = []

    @property
    def deadline_s(self) -> float:
        return self._free_at_s - BURST_S if self._waiting else math.inf

    def replace(self, prediction: Prediction) -> None:
        payloads = pack_tracks(prediction, self._run_id)
        if ended := sorted(self._live.keys() - payloads.keys()):
            for track_id in ended:
                self._waiting.pop(track_id, None)
            self._ended = (self._ended + ended)[-payload.MAX_ENDED :]  # the ground lets any others time out
            self._waiting[_ENDED_TURN] = payload.pack_ended(self._run_id, self._ended)
        self._waiting.update(payloads)  # a track that is still waiting keeps its place
        self._live = payloads

    def take(self, now_s: float) -> tuple[int, bytes] | None:
        """The next payload and its type, if the budget allows one now."""
        if now_s < self.deadline_s:
            return None
        turn = next(iter(self._waiting))
        if turn == _ENDED_TURN:
            self._ended = []
        return payload.ENDED if turn == _ENDED_TURN else payload.TRACK, self._waiting.pop(turn)

    def spend(self, size_bytes: int, now_s: float) -> None:
        if self._bytes_per_s is not None:
            self._free_at_s = max(self._free_at_s, now_s) + size_bytes / self._bytes_per_s

    def overdrawn(self, now_s: float) -> bool:
        """Whether even messages that go before the tracks must wait."""
        return self._free_at_s - now_s > MAX_DEBT_S
