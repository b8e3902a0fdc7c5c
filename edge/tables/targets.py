"""A table of several targets' positions as a frame for each time."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np

from noctule.edge.measurements import TaggedPositions
from noctule.edge.rssi.names import radio_key
from noctule.edge.tables import qualifiers
from noctule.edge.tables.reader import Table
from noctule.edge.tables.times import check_order
from noctule.firmware_bridge.errors import NoctuleError

MAX_ROWS_AT_ONCE = 5000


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
    """Such tables are often kept target by target, so the rows are sorted, on disk, where memory stays flat."""
    import sqlite3

    with closing(sqlite3.connect("", check_same_thread=False)) as store:  # a temporary file
        try:
            store.execute("CREATE TABLE rows (t, tag, first, second, height, accuracy_m)")
            store.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", _rows(table, geodetic))
            by_time = store.execute("SELECT * FROM rows ORDER BY t, rowid")
        except sqlite3.OperationalError as error:
            raise NoctuleError(
                f"{table.path}: cannot sort its rows in a temporary file ({error}); see TMPDIR"
            ) from None
        for t, group in groupby(by_time, key=itemgetter(0)):
            rows = list(islice(group, MAX_ROWS_AT_ONCE + 1))
            if len(rows) > MAX_ROWS_AT_ONCE:
                raise NoctuleError(f"{table.path}: over {MAX_ROWS_AT_ONCE} rows have the time {t:.15g}")
            values = np.array([row[2:] for row in rows], float)
            accuracies_m = np.where(values[:, 3] > 0, values[:, 3], math.nan)
            yield t, TaggedPositions([row[1] for row in rows], values[:, :3], accuracies_m, geodetic)


def _rows(table: Table, geodetic: bool) -> Iterator[list[Any]]:
    first, second, height = ("lat", "lon", "alt") if geodetic else ("x", "y", "z")
    known: dict[str, tuple[str, float]] = {}  # each target's name as it was first spelt, and its latest time
    for t, name, *values in table.rows("t", "target", first, second, optional=(height, "accuracy_m")):
        tag, latest_t = known.get(key := radio_key(name), (name, t))
        check_order(table, t, latest_t)  # else two runs in one file would be shuffled together
        known[key] = tag, max(t, latest_t)
        yield [t, tag, *values]
