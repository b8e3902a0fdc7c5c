"""The live ground station: a thread that keeps the picture current, and saves it to the history."""

import math
import select
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from noctule.edge.core.site_plan import SitePlan
from noctule.edge.ground.exports import EXPORTS
from noctule.edge.ground.frames import Layout
from noctule.edge.ground.history import BATCH_S, History, Span
from noctule.edge.ground.news import HeardEvent, HeardFind
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.receivers import Receiver, open_receiver
from noctule.edge.ground.site import Site, site
from noctule.edge.ground.view import HistoryView, View, view
from noctule.edge.ground.worker import Worker
from noctule.edge.link.settings import LinkSettings

TICK_S = 0.25


class Station(Worker):
    """A context manager. `overlay` adds to each view; `observer` is told every payload and its type.

    Without a file for its `history`, that ends with the station.
    """

    def __init__(
        self,
        settings: LinkSettings,
        overlay: Callable[[], dict[str, Any]] = dict,
        observer: Callable[[int, bytes], None] | None = None,
        *,
        history: Path | None = None,
        keep_s: float = math.inf,
    ) -> None:
        self.ended = ""  # why the nodes have fallen silent, if that is as it should be
        self.troubles: list[str] = []  # of what runs beside it, for the alarms
        self._overlay, self._observer = overlay, observer
        self._lock, self._saving = threading.Lock(), threading.Lock()
        with ExitStack() as opening:
            self.receivers = []
            for url in settings.urls:
                self.receivers.append(open_receiver(url, settings))
                opening.callback(self.receivers[-1].close)
            self.history = opening.enter_context(History(history, keep_s=keep_s))
            self._picture = Picture(self.history.picture_at(time.time())[0].origin)
            super().__init__(opening.pop_all())

    def view(self, t: float | None = None) -> View:
        """The present, or the moment at Unix time `t`. The links and the history are always as they are now."""
        if t is None:
            with self._lock:
                shown = view(self._picture, time.monotonic())
            shown.overlay = self._overlay()
        else:
            shown = view(*self.history.picture_at(t))
        shown.unix_s, shown.ended = time.time() if t is None else t, self.ended
        shown.links = list(map(_link_view, self.receivers))
        shown.history = HistoryView(self.history.span_s(), self.history.error)
        own = [f"link {link['url']}: {link['health']}" for link in shown.links if link["health"]]
        shown.alarms = [] if self.ended else [*own, *filter(None, [shown.history.error]), *self.troubles, *shown.alarms]
        return shown

    def site(self, t: float | None = None) -> Site:
        if t is not None:
            return site(Layout(self.history.picture_at(t)[0]), self.history, t)
        with self._lock:
            layout, plans = Layout(self._picture), {run: each.plan() for run, each in self._picture.plans.items()}
        return site(layout, self.history, math.inf, lambda run: plans.get(run, SitePlan()))

    def latest(self, most: int) -> tuple[list[HeardFind], list[HeardEvent]]:
        return self.history.finds(Span(), most), self.history.events(Span(), most)

    def acknowledge(self, keys: Iterable[str]) -> None:
        self.history.acknowledge(keys, time.time())
        self.history.save([], time.monotonic(), time.time())

    def export(self, name: str, span: Span) -> Iterator[bytes]:
        self._save()
        return EXPORTS[name](self.history, span)

    def _work(self) -> None:
        saved_s = -math.inf
        while not self._stopping.is_set():
            wait_s = min(max(saved_s + BATCH_S - time.monotonic(), 0), TICK_S)
            select.select([fd for each in self.receivers if (fd := each.fileno()) is not None], [], [], wait_s)
            now_s = time.monotonic()
            payloads = [payload for receiver in self.receivers for payload in receiver.receive(now_s)]
            with self._lock:
                for payload in payloads:
                    self._picture.add(*payload, now_s)
                    if self._observer is not None:
                        self._observer(*payload)
            if now_s - saved_s >= BATCH_S:
                saved_s = now_s
                self._save()
                for receiver in self.receivers:
                    receiver.acknowledge(now_s)  # only now, as a node then forgets its finds
        self._save()

    def _save(self) -> None:
        with self._saving:
            with self._lock:
                now_s, unix_s = time.monotonic(), time.time()
                news = self._picture.take_news(now_s)
            self.history.save(news, now_s, unix_s)


def _link_view(receiver: Receiver) -> dict[str, Any]:
    down, bad_frames = receiver.health()
    health = "down" if down else receiver.problem(time.monotonic())
    return {"url": receiver.url.text, "down": down, "bad_frames": bad_frames, "health": health}
