"""The live ground station: a thread that keeps the picture current."""

import select
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from noctule.edge.ground.picture import HistoryEntry, Picture
from noctule.edge.ground.receivers import open_receiver
from noctule.edge.ground.view import View, view
from noctule.edge.link.settings import LinkSettings

TICK_S = 0.25


class Station:
    """A context manager. `overlay` adds to each view; `observer` is told every payload and its type."""

    def __init__(
        self,
        settings: LinkSettings,
        overlay: Callable[[], dict[str, Any]] = dict,
        observer: Callable[[int, bytes], None] | None = None,
    ) -> None:
        self._overlay, self._observer = overlay, observer
        self._picture = Picture()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        with ExitStack() as opening:
            self.receivers = []
            for url in settings.urls:
                self.receivers.append(open_receiver(url, settings))
                opening.callback(self.receivers[-1].close)
            self._opened = opening.pop_all()

    def __enter__(self) -> "Station":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._opened.close()

    def view(self, t: float | None = None) -> View:
        """The present, whatever `t` asks for."""
        with self._lock:
            shown = view(self._picture, time.monotonic())
        shown.links = [
            dict(zip(("url", "down", "bad_frames"), (each.url.text, *each.health()), strict=True))
            for each in self.receivers
        ]
        shown.overlay = self._overlay()
        return shown

    def history(self) -> list[HistoryEntry]:
        with self._lock:
            return list(self._picture.history)

    def _listen(self) -> None:
        expired_s = 0.0
        while not self._stopping.is_set():
            select.select([fd for each in self.receivers if (fd := each.fileno()) is not None], [], [], TICK_S)
            now_s = time.monotonic()
            payloads = [payload for receiver in self.receivers for payload in receiver.receive(now_s)]
            with self._lock:
                for payload in payloads:
                    self._picture.add(*payload, now_s)
                    if self._observer is not None:
                        self._observer(*payload)
                if now_s - expired_s >= TICK_S:
                    self._picture.expire(now_s)
                    expired_s = now_s
