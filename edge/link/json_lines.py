"""Predictions as JSON Lines, to standard output or over a channel."""

import sys
import threading
from collections import deque

from noctule.edge.link.base import ChannelLink, Link, LinkContext
from noctule.edge.link.urls import LinkUrl
from noctule.edge.predictions import Prediction, to_json

MAX_WAITING_LINES = 1000
CLOSE_TIMEOUT_S = 2.0


class JsonLink(ChannelLink):
    def publish(self, prediction: Prediction, now_s: float) -> None:
        if self.channel.ready:
            self.channel.write(to_json(prediction))


class StdoutLink(Link):
    """A thread writes, so a reader that stalls loses the oldest lines and never holds up tracking."""

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        self._lines: deque[bytes] = deque(maxlen=MAX_WAITING_LINES)
        self._wake = threading.Event()
        self._closing = False
        self._error: OSError | None = None
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def publish(self, prediction: Prediction, now_s: float) -> None:
        if self._error is not None:
            raise self._error  # as in any pipe, the end of the reader ends the writer
        self.down = len(self._lines) == MAX_WAITING_LINES
        self._lines.append(to_json(prediction))
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._writer.join(CLOSE_TIMEOUT_S)

    def _write(self) -> None:
        try:
            with open(sys.stdout.fileno(), "wb", closefd=False) as output:
                while not self._closing or self._lines:
                    self._wake.wait()
                    self._wake.clear()
                    while self._lines:
                        output.write(self._lines.popleft())
                    output.flush()
        except OSError as error:
            self._error = error
