"""A table of several targets' positions as a frame for each time."""

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from noctule.edge.measurements import MAX_LATE_S, TaggedPositions
from noctule.edge.rssi.names import radio_key
from noctule.edge.tables import qualifiers
from noctule.edge.tables.reader import Table
from noctule.edge.tables.times import check_order

MAX_ROWS_AT_ONCE = 5000
MAX_SPELLINGS = 50_000


def names_several(table: Table) -> bool:
    """Reads on until a second name comes, since targets may follow one another."""

    def varies(index: int) -> bool:
        first = ""
        for cells in table.cells():
            if name := radio_key(table.text(index, cells)):
                first = first or name
                if name != first:
                    return True
        return False

    varied = [index for index in qualifiers.target_columns(table) if varies(index)]
    return bool(varied) and qualifiers.target_column(table) in varied


def tagged_frames(table: Table, geodetic: bool) -> Iterator[tuple[float, TaggedPositions]]:
    first, second, height = ("lat", "lon", "alt") if geodetic else ("x", "y", "z")
    spellings: dict[str, str] = {}  # an address keeps the form in which it first came
    for t, rows in _by_time(table, table.rows("t", "target", first, second, optional=(height, "accuracy_m"))):
        tags = [spellings.setdefault(radio_key(row[1]), row[1]) for row in rows]
        if len(spellings) > MAX_SPELLINGS:
            spellings.clear()
        values = np.array([row[2:] for row in rows])
        accuracies_m = np.where(values[:, 3] > 0, values[:, 3], math.nan)
        yield t, TaggedPositions(tags, values[:, :3], accuracies_m, geodetic)


def _by_time(table: Table, rows: Iterator[list[Any]]) -> Iterator[tuple[float, list[list[Any]]]]:
    """The rows of each time, in order. A time is held back for as long as a late row could still join it."""
    waiting: dict[float, list[list[Any]]] = {}
    due: list[float] = []
    latest_t = -math.inf
    for row in rows:
        if (group := waiting.get(t := row[0])) is None:
            check_order(table, t, latest_t)
            latest_t, group = max(latest_t, t), waiting.setdefault(t, [])
            heapq.heappush(due, t)
            while due[0] < latest_t - MAX_LATE_S:
                yield due[0], waiting.pop(heapq.heappop(due))
        group.append(row)
        if len(group) > MAX_ROWS_AT_ONCE:
            raise table.error(f"over {MAX_ROWS_AT_ONCE} rows have one time")
    yield from sorted(waiting.items())
