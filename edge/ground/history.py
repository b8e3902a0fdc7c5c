"""What a ground station has heard, kept so that any moment can be shown again. Any thread may use it."""

import logging
import math
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from noctule.edge.core.site_plan import SitePlan
from noctule.edge.ground import database
from noctule.edge.ground._heard import restore
from noctule.edge.ground.news import Batch, HeardEvent, HeardFind, News, Pose
from noctule.edge.ground.nodes import Origin, decode_nodes, encode_nodes
from noctule.edge.ground.picture import REPEAT_S, Picture
from noctule.edge.ground.unsaved import Unsaved
from noctule.edge.link import records
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

BATCH_S = 0.5  # how often a station saves, and so the step between moments
TRAIL_S = 10.0
RETRY_S = 5.0
TRIM_INTERVAL_S = 60.0
MAX_POSES = 10_000  # of one run that are shown
DAMAGE = (sqlite3.Error, ValueError, TypeError, msgspec.DecodeError)

_decode_origin = msgspec.msgpack.Decoder(Origin | None).decode
_NO_NODES = encode_nodes([])
_FIRST_HEARD = attrgetter("first_turn")
_MOMENT = """SELECT id, unix_s, clock_s, origin, nodes,
    (SELECT nodes FROM lost_nodes AS lost WHERE lost.unix_s <= moments.unix_s ORDER BY lost.unix_s DESC LIMIT 1)
    FROM moments JOIN batches USING (id) WHERE unix_s <= ? ORDER BY unix_s DESC LIMIT 1"""
# By id, as those rows lie together. Their number is bounded, should the computer's clock have been set back.
_RECENT_REPORTS = """SELECT points, CASE WHEN clock_s >= ?3 THEN (SELECT details FROM batches WHERE id = moments.id) END
    FROM moments WHERE id <= ?2
    AND id >= (SELECT max(id, ?2 - 1000) FROM moments WHERE unix_s > ?1 ORDER BY unix_s LIMIT 1)"""
_BATCH = "SELECT unix_s, clock_s, nodes, points, details FROM moments JOIN batches USING (id) WHERE id = ?"
_NOTES = "LEFT JOIN runs USING (run) LEFT JOIN acknowledgements USING (key)"


class Span(NamedTuple):
    start_s: float = -math.inf
    end_s: float = math.inf


class History:
    """A context manager. If its file cannot be used, `error` says why, and a temporary one stands in."""

    def __init__(self, path: Path | None = None, *, keep_s: float = math.inf, read_only: bool = False) -> None:
        self.error = self._file_error = ""
        self._keep_s, self._lock, self._opened = keep_s, threading.RLock(), ExitStack()
        self._unsaved = Unsaved()
        self._failed_s = self._trimmed_s = -math.inf
        self._connection = self._open(path, read_only)

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    def save(self, news: Iterable[News], now_s: float, unix_s: float) -> None:
        """`now_s` is the present on the clock of the news. While the disk fails, all but the batches wait in memory."""
        with self._lock:
            self._unsaved.add(news, unix_s - now_s, unix_s)
            is_trim_due = self._keep_s < math.inf and now_s - self._trimmed_s >= TRIM_INTERVAL_S
            if now_s - self._failed_s >= RETRY_S and (self._unsaved or is_trim_due):
                try:
                    with self._connection:
                        if is_trim_due:
                            self._trim(unix_s - self._keep_s)
                            self._trimmed_s = now_s
                        self._unsaved.write(self._connection)
                except sqlite3.Error as error:
                    self._failed_s = now_s
                    self._say(f"history stopped: {error}")
                else:
                    self._unsaved.clear()
                    self._say(self._file_error)
            self._unsaved.batches.clear()

    def acknowledge(self, keys: Iterable[str], unix_s: float) -> None:
        """It is stored with the next save."""
        with self._lock:
            self._unsaved.acknowledge(keys, unix_s)

    def span_s(self) -> tuple[float, float] | None:
        rows = self._rows("SELECT (SELECT min(unix_s) FROM moments), (SELECT max(unix_s) FROM moments)")
        return rows[0] if rows and rows[0][0] is not None else None

    def picture_at(self, unix_s: float) -> tuple[Picture, float]:
        """The picture as it was then, and the time on its clock."""
        for number, saved_s, clock_s, origin, nodes, lost_nodes in self._rows(_MOMENT, unix_s):
            try:
                picture, heard = Picture(_decode_origin(origin)), decode_nodes(nodes)
                stalest_s = min([node.stalest_s for node in heard], default=clock_s)
                logs = self._rows(_RECENT_REPORTS, saved_s - (clock_s - stalest_s) - TRAIL_S, number, stalest_s)
                restore({node.run_id: node.tracks for node in heard}, logs)
                heard += [msgspec.structs.replace(node, tracks={}) for node in decode_nodes(lost_nodes or _NO_NODES)]
            except DAMAGE as error:
                self._say(f"history is damaged: {error}")
                break
            picture.nodes = {node.run_id: node for node in sorted(heard, key=_FIRST_HEARD)}
            now_s = clock_s + (unix_s - saved_s)
            if unix_s - saved_s > 2 * BATCH_S:
                picture.expire(now_s)
            return picture, now_s
        return Picture(), 0.0

    def batches(self, span: Span) -> Iterator[tuple[float, Batch]]:
        """Those with reports in the span, each after its Unix time. The station goes on saving meanwhile."""
        query = "SELECT id FROM moments WHERE unix_s BETWEEN ? AND ?"
        for (number,) in self._query(query, span.start_s, span.end_s + RETRY_S):
            for unix_s, clock_s, nodes, points, details in self._query(_BATCH, number):
                yield unix_s, Batch(clock_s, None, nodes, b"", points, details)

    def finds(self, span: Span, most: int = -1) -> list[HeardFind]:
        """Those seen within the span, the newest first."""
        query = f"""SELECT payload, first_unix_s, finds.unix_s, ifnull(node, ''), acknowledgements.unix_s
            FROM finds {_NOTES} WHERE finds.unix_s >= ? AND first_unix_s <= ? ORDER BY first_unix_s DESC LIMIT ?"""
        with self._lock:
            rows, unsaved = self._rows(query, *span, most), self._unsaved
            finds = unsaved.with_finds([HeardFind(records.unpack_find(data), *rest) for data, *rest in rows])
        finds = [each for each in finds if each.last_s >= span.start_s and each.first_s <= span.end_s]
        return sorted(finds, key=attrgetter("first_s"), reverse=True)[: None if most < 0 else most]

    def events(self, span: Span, most: int = -1) -> list[HeardEvent]:
        query = f"""SELECT payload, events.unix_s, ifnull(node, ''), acknowledgements.unix_s
            FROM events {_NOTES} WHERE events.unix_s BETWEEN ? AND ? ORDER BY events.unix_s DESC LIMIT ?"""
        with self._lock:
            rows, unsaved = self._rows(query, *span, most), self._unsaved
            events = unsaved.with_events([HeardEvent(records.unpack_event(data), *rest) for data, *rest in rows])
        events = [each for each in events if span.start_s <= each.at_s <= span.end_s]
        events.sort(key=lambda each: (each.at_s, each.logged.serial), reverse=True)
        return events[: None if most < 0 else most]

    def poses(self, runs: Sequence[int], end_s: float) -> list[tuple[Any, ...]]:
        """The fields of each `Pose`, in order of run and time."""
        query = f"SELECT * FROM poses WHERE run = ? AND unix_s <= ? ORDER BY unix_s DESC LIMIT {MAX_POSES}"
        with self._lock:
            unsaved: list[Pose] = [each for each in self._unsaved.poses if each.run in runs and each.at_s <= end_s]
            return [*(row for run in runs for row in reversed(self._rows(query, run, end_s))), *unsaved]

    def plan(self, run: int, end_s: float) -> SitePlan:
        rows = self._rows(
            "SELECT plan FROM plans WHERE run = ? AND unix_s <= ? ORDER BY unix_s DESC LIMIT 1", run, end_s
        )
        return msgspec.msgpack.decode(rows[0][0], type=SitePlan) if rows else SitePlan()

    def _open(self, path: Path | None, read_only: bool) -> sqlite3.Connection:
        try:
            if path is not None and read_only:
                return self._opened.enter_context(closing(database.open_to_read(path)))
            if path is not None:
                return database.open_to_write(path, self._opened)
        except (OSError, sqlite3.Error, NoctuleError) as error:
            self._opened.close()
            reason = f"{path}: {getattr(error, 'strerror', None) or error}"
            if read_only:
                raise NoctuleError(reason) from None
            self._file_error = f"history is not kept in {reason}"
            self._say(self._file_error)
        return self._opened.enter_context(closing(database.open_temporary()))

    def _trim(self, oldest_s: float) -> None:
        execute = self._connection.execute
        execute("DELETE FROM batches WHERE id IN (SELECT id FROM moments WHERE unix_s < ?)", (oldest_s,))
        for table in ("moments", "poses", "finds", "events"):
            execute(f"DELETE FROM {table} WHERE unix_s < ?", (oldest_s,))
        for table in ("runs", "plans", "lost_nodes"):  # which hold until they are repeated
            execute(f"DELETE FROM {table} WHERE unix_s < ?", (oldest_s - 2 * REPEAT_S,))
        execute(
            "DELETE FROM acknowledgements WHERE key NOT IN (SELECT key FROM finds UNION ALL SELECT key FROM events)"
        )

    def _query(self, sql: str, *values: float) -> list[Any]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    def _rows(self, sql: str, *values: float) -> list[Any]:
        """For the page, which goes on without what cannot be read."""
        try:
            return self._query(sql, *values)
        except sqlite3.ProgrammingError:  # it was closed during a request
            return []
        except sqlite3.Error as error:
            self._say(f"history is damaged: {error}")
            return []

    def _say(self, error: str) -> None:
        if error != self.error:
            log.warning("%s", error or "history goes on")
        self.error = error
