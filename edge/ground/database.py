"""The history's SQLite file: where it lies, its schema, and who may open it."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError

APPLICATION_ID = int.from_bytes(b"Noct", "big")
VERSION = 1
PAGE_BYTES = 8192  # a small batch wastes less of it, and a moment takes fewer reads
LOG_BYTES = 16_000_000  # to which SQLite cuts its write-ahead log back

_SCHEMA = f"""
BEGIN;
CREATE TABLE moments (id INTEGER PRIMARY KEY, unix_s REAL NOT NULL, clock_s REAL NOT NULL, points BLOB);
CREATE INDEX moments_by_time ON moments (unix_s);
CREATE TABLE batches (id INTEGER PRIMARY KEY, origin BLOB, nodes BLOB, details BLOB);
CREATE TABLE lost_nodes (unix_s REAL PRIMARY KEY, nodes BLOB);
CREATE TABLE runs (run INTEGER PRIMARY KEY, unix_s REAL NOT NULL, node TEXT);
CREATE TABLE plans (run INTEGER, unix_s REAL, plan BLOB, PRIMARY KEY (run, unix_s));
CREATE TABLE poses (
    run INTEGER, unix_s REAL, origin_lat REAL, origin_lon REAL, origin_alt REAL, east_m REAL, north_m REAL, up_m REAL,
    heading_deg REAL, tilt_deg REAL, field_of_view_deg REAL, range_m REAL, PRIMARY KEY (run, unix_s)
) WITHOUT ROWID;
CREATE TABLE finds (
    key TEXT PRIMARY KEY, run INTEGER, serial INTEGER, first_unix_s REAL NOT NULL, unix_s REAL NOT NULL, payload BLOB
);
CREATE INDEX finds_by_time ON finds (first_unix_s);
CREATE TABLE events (key TEXT PRIMARY KEY, run INTEGER, unix_s REAL NOT NULL, payload BLOB);
CREATE INDEX events_by_time ON events (unix_s);
CREATE TABLE acknowledgements (key TEXT PRIMARY KEY, unix_s REAL NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


def default_path() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "noctule", "history.sqlite")


def open_temporary() -> sqlite3.Connection:
    """SQLite keeps it in memory, and beyond its cache in a private file that ends with the process."""
    connection = _connect("")
    connection.executescript(_SCHEMA)
    return connection


def open_to_read(path: Path) -> sqlite3.Connection:
    """Also while a station writes to it."""
    path.stat()
    with ExitStack() as opening:
        connection = opening.enter_context(closing(_connect(f"{path.resolve().as_uri()}?mode=ro")))
        if _is_new(connection):
            raise NoctuleError("it holds no history")
        opening.pop_all()
    return connection


def open_to_write(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """For one station at a time, until `stack` closes. A file that is not a history is left as it is."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock_path = path.with_name(f"{path.name}-lock")
    for each in (path, lock_path):
        if not each.exists():
            each.touch(mode=0o600)
    try:
        lock = stack.enter_context(closing(sqlite3.connect(lock_path, timeout=0, check_same_thread=False)))
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        raise NoctuleError("another ground station has it open" if "locked" in str(error) else str(error)) from None
    connection = stack.enter_context(closing(_connect(path.resolve().as_uri())))
    if is_new := _is_new(connection):
        path.chmod(0o600)  # SQLite gives its log the same
    connection.executescript(
        f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        f"PRAGMA journal_size_limit = {LOG_BYTES}; PRAGMA secure_delete = ON"
    )
    if is_new:
        connection.executescript(_SCHEMA)
    return connection


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=1, uri=True, check_same_thread=False)


def _is_new(connection: sqlite3.Connection) -> bool:
    owner, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise NoctuleError("it is another program's database")
    if version > VERSION:
        raise NoctuleError(f"it has version {version}, and this Noctule reads up to {VERSION}; upgrade Noctule")
    return not tables
