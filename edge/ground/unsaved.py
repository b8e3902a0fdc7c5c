"""News on its way into the history's file, dated in Unix time. It stays here for as long as the disk fails."""

import math
import sqlite3
from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

import msgspec

from noctule.edge.core.finds import Find
from noctule.edge.ground.news import Batch, HeardEvent, HeardFind, News, Plan, Pose, Run
from noctule.edge.ground.picture import REPEAT_S
from noctule.edge.link import records

MAX_WAITING = 100_000  # of each kind

_Record = TypeVar("_Record", HeardFind, HeardEvent)
_encode = msgspec.msgpack.encode


class Unsaved:
    def __init__(self) -> None:
        self.batches: list[tuple[float, Batch]] = []
        self.poses: deque[Pose] = deque(maxlen=MAX_WAITING)
        self._runs: dict[int, Run] = {}
        self._plans: dict[int, Plan] = {}
        self._finds: dict[str, HeardFind] = {}
        self._events: dict[str, HeardEvent] = {}
        self._acknowledged: dict[str, float] = {}
        self._kinds = (self._runs, self._plans, self._finds, self._events, self._acknowledged)
        self._lost_nodes, self._lost_saved_s = b"", -math.inf

    def __bool__(self) -> bool:
        return bool(self.batches or self.poses or any(self._kinds))

    def add(self, news: Iterable[News], shift_s: float, unix_s: float) -> None:
        def dated(at_s: float | None, t: float, utc_offset_s: float | None) -> float:
            return at_s + shift_s if at_s is not None else unix_s if utc_offset_s is None else t + utc_offset_s

        for each in news:
            if isinstance(each, Batch):
                self.batches.append((each.at_s + shift_s, each))
            elif isinstance(each, Pose):
                self.poses.append(each._replace(at_s=each.at_s + shift_s))
            elif isinstance(each, Run):
                self._runs[each.run] = each._replace(at_s=each.at_s + shift_s)
            elif isinstance(each, Plan):
                self._plans[each.run] = each._replace(at_s=each.at_s + shift_s)
            elif isinstance(record := each.record, Find):
                last_s = dated(each.at_s, record.last_t, record.utc_offset_s)
                _keep_newer(self._finds, HeardFind(record, last_s - (record.last_t - record.first_t), last_s))
            else:
                event = HeardEvent(record, dated(each.at_s, record.t, record.utc_offset_s))
                self._events.setdefault(event.key, event)
        for waiting in self._kinds:
            for key in list(islice(waiting, max(len(waiting) - MAX_WAITING, 0))):
                del waiting[key]  # type: ignore[arg-type]

    def acknowledge(self, keys: Iterable[str], unix_s: float) -> None:
        for key in keys:
            self._acknowledged.setdefault(key, unix_s)

    def with_finds(self, saved: list[HeardFind]) -> list[HeardFind]:
        finds = {each.key: each for each in saved}
        for each in self._finds.values():
            _keep_newer(finds, each)
        return list(map(self._annotated, finds.values()))

    def with_events(self, saved: list[HeardEvent]) -> list[HeardEvent]:
        return list(map(self._annotated, (self._events | {each.key: each for each in saved}).values()))

    def write(self, connection: sqlite3.Connection) -> None:
        """The caller commits, and then calls `clear`."""
        insert = connection.executemany
        for unix_s, (clock_s, origin, nodes, lost_nodes, points, details) in self.batches:
            row = connection.execute("INSERT INTO moments VALUES (NULL, ?, ?, ?)", (unix_s, clock_s, points)).lastrowid
            connection.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", (row, _encode(origin), nodes, details))
            if self._is_news(unix_s, lost_nodes):
                connection.execute("REPLACE INTO lost_nodes VALUES (?, ?)", (unix_s, lost_nodes))
        insert("REPLACE INTO runs VALUES (?, ?, ?)", self._runs.values())
        insert(
            "REPLACE INTO plans VALUES (?, ?, ?)", [(*each[:2], _encode(each.plan)) for each in self._plans.values()]
        )
        insert(f"REPLACE INTO poses VALUES ({', '.join('?' * len(Pose._fields))})", self.poses)
        insert(
            """INSERT INTO finds VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
            SET (serial, unix_s, payload) = (excluded.serial, excluded.unix_s, excluded.payload),
                first_unix_s = min(first_unix_s, excluded.first_unix_s)
            WHERE excluded.serial > serial""",
            [
                (key, find.run, find.serial, first_s, last_s, records.pack_find(find))
                for key, (find, first_s, last_s, _, _) in self._finds.items()
            ],
        )
        insert(
            "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)",
            [(key, each.run, each.at_s, records.pack_event(each.logged)) for key, each in self._events.items()],
        )
        insert("INSERT OR IGNORE INTO acknowledgements VALUES (?, ?)", self._acknowledged.items())

    def clear(self) -> None:
        for unix_s, batch in self.batches:
            if self._is_news(unix_s, batch.lost_nodes):
                self._lost_nodes, self._lost_saved_s = batch.lost_nodes, unix_s
        for waiting in (self.batches, self.poses, *self._kinds):
            waiting.clear()

    def _is_news(self, unix_s: float, lost_nodes: bytes) -> bool:
        return lost_nodes != self._lost_nodes or unix_s - self._lost_saved_s > REPEAT_S

    def _annotated(self, each: _Record) -> _Record:
        run, acknowledged_s = self._runs.get(each.run), each.acknowledged_s or self._acknowledged.get(each.key)
        return each._replace(node=run.name if run else each.node, acknowledged_s=acknowledged_s)


def _keep_newer(finds: dict[str, HeardFind], heard: HeardFind) -> None:
    known = finds.setdefault(heard.key, heard)
    if heard.find.serial > known.find.serial:
        finds[heard.key] = known._replace(find=heard.find, last_s=heard.last_s)
