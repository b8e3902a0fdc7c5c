import resource
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from support.ground import NOON_S, Ground, csv_rows, event_message, fetch, find_message, page_address, send
from support.predictions import ZURICH, ambiguous, free_port, prediction
from support.processes import running

from noctule.edge.core.status import NodeStatus
from noctule.edge.ground import database
from noctule.edge.ground.history import RETRY_S, History, Span
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox


def report(t, tracks=1):
    sent = prediction(t, [[t, 10 * each, 0] for each in range(tracks)], origin=ZURICH)
    return [*payload.status_messages(NodeStatus("mast", 1, t, True, ZURICH)), *Outbox(1).payloads(sent)]


def test_any_moment_shows_what_was_shown_then():
    ground, shown = Ground(), {}
    for t in np.arange(0, 40, 0.5).tolist():
        if t < 5:
            ground.hear("drone", 3, ambiguous(t, ZURICH), bad_frames=int(t))
        ids = [1] + [2] * (t < 12) + [3] * (t > 20)
        walkers = prediction(t, [[t, 200 * each, 0] for each in ids], ids=ids, origin=ZURICH, names={3: "cart"})
        ended = [(payload.ENDED, payload.pack_ended(1, [2]))] * (t == 12)
        ground.hear("mast", 1 + (t > 30), walkers, *ended)
        shown[t] = view(ground.picture, t)
    for t, live in shown.items():
        past = view(*ground.history.picture_at(NOON_S + t))
        assert (past.origin, past.nodes, past.tracks, past.alarms) == (
            live.origin,
            live.nodes,
            live.tracks,
            live.alarms,
        )
    assert shown[3].tracks[0].ambiguity
    assert shown[39].alarms == ["node drone: silent for 34 s"]
    assert ground.history.span_s() == (NOON_S, NOON_S + 39.5)
    before, after = (view(*ground.history.picture_at(NOON_S + t)) for t in (-1, 1000))
    assert (before.nodes, after.tracks, [node.stale for node in after.nodes]) == ([], [], [True, True])


def test_finds_and_events_count_once_however_they_come():
    ground = Ground()
    newest = find_message(serial=5, first_t=1, last_t=8, tag="hiker", utc_offset_s=NOON_S)
    for message in (newest, event_message(), find_message(serial=2, first_t=1, last_t=2), newest):
        ground.picture.add(*message, 500)
        ground.save(500)
    ground.history.acknowledge(["find-00000001-1"], NOON_S + 501)
    ground.hear("mast", 1, prediction(502, []), newest, event_message())
    (find,), (event,) = ground.history.finds(Span(NOON_S, NOON_S + 9)), ground.history.events(Span())
    assert (find.node, find.label, find.acknowledged_s) == ("mast", "hiker", NOON_S + 501)
    assert (find.unix_s, event.acknowledged_s) == ((NOON_S + 1, NOON_S + 8), None)


@pytest.mark.parametrize(("keep_s", "kept"), [(np.inf, ["0.0", "900000.0"]), (86_400, ["900000.0"])])
def test_only_a_limit_drops_anything(keep_s, kept, tmp_path):
    with History(tmp_path / "h.sqlite", keep_s=keep_s) as history:
        ground = Ground(history)
        for run, (name, t) in enumerate({"old": 0, "new": 900_000}.items(), 1):
            heard = [find_message(run, first_t=t, last_t=t, tag=f"{name} tag"), event_message(run, t=t)]
            ground.hear(name, run, prediction(t, [1, 2, 0]), *heard)
        assert [row["t"] for row in csv_rows(ground.export("tracks.csv"))] == kept
        assert len(history.finds(Span())) == len(history.events(Span())) == len(kept)
    assert (b"old tag" in (tmp_path / "h.sqlite").read_bytes()) == (len(kept) == 2)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        (None, "not a database"),
        ("CREATE TABLE tiles (x)", "another program's database"),
        (f"PRAGMA application_id = {database.APPLICATION_ID}; PRAGMA user_version = 2", "upgrade Noctule"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone_and_the_station_goes_on(sql, reason, tmp_path):
    path = tmp_path / "h.sqlite"
    with closing(sqlite3.connect(path)) as other:
        other.executescript(sql) if sql else path.write_text("notes\n" * 100)
    before = path.read_bytes()
    with History(path) as history:
        ground = Ground(history)
        ground.hear("mast", 1, prediction(0, [1, 2, 0]))
        assert (reason in history.error, len(csv_rows(ground.export("tracks.csv")))) == (True, 1)
    assert path.read_bytes() == before


def test_two_stations_never_write_to_one_file(tmp_path):
    with History(tmp_path / "h.sqlite") as first, History(tmp_path / "h.sqlite") as second:
        assert (first.error, second.error.endswith("another ground station has it open")) == ("", True)


@pytest.mark.parametrize("place", ["batches.nodes", "batches.details", "batches.origin", "moments.points"])
def test_a_damaged_moment_is_said_to_be(place):
    ground = Ground()
    ground.hear("mast", 1, prediction(0, [1, 2, 0], origin=ZURICH))
    table, column = place.split(".")
    ground.history._connection.execute(f"UPDATE {table} SET {column} = substr({column}, 1, 20)")
    assert not view(*ground.history.picture_at(NOON_S)).tracks
    assert ground.history.error.startswith("history is damaged")


def test_finds_wait_out_a_full_disk():
    ground = Ground()
    ground.history._connection.execute("PRAGMA max_page_count = 1")
    ground.hear("mast", 1, prediction(0, np.zeros((100, 3))), find_message(), event_message())
    ground.history.acknowledge(["find-00000001-1"], NOON_S)
    waiting = ground.history.finds(Span()), ground.history.events(Span())
    assert ground.history.error == "history stopped: database or disk is full"
    assert [(each.node, each.acknowledged_s) for (each,) in waiting] == [("mast", NOON_S), ("mast", None)]
    ground.history._connection.execute("PRAGMA max_page_count = 10000")
    ground.hear("mast", 1, prediction(RETRY_S, [1, 2, 0]))
    assert (ground.history.error, ground.history.span_s()) == ("", (NOON_S + RETRY_S,) * 2)
    assert (ground.history.finds(Span()), ground.history.events(Span())) == waiting


def test_the_history_is_private_outlives_a_kill_and_alone_stops_when_the_disk_fails():
    port = free_port()
    command = "ground", "--link", f"udpin:127.0.0.1:{port}", "--port", 0
    with running(*command, umask=0) as ground:
        page = page_address(ground)
        send(port, [*report(0), find_message(tag="hiker"), event_message()])
        (find,) = ground.until(lambda: fetch(f"{page}site.json")["finds"])
        fetch(f"{page}acknowledge", {"keys": [find["key"]]})
        then_s, folder = time.time(), database.default_path().parent
        assert {each.stat().st_mode & 0o77 for each in (folder, *folder.iterdir())} == {0}
        ground.process.kill()
    with running(*command) as ground:
        page = page_address(ground)
        site = fetch(f"{page}site.json")
        assert (site["finds"], len(site["events"])) == ([find | {"acknowledged": True}], 1)
        assert [len(fetch(f"{page}view.json{query}")["tracks"]) for query in ("", f"?t={then_s}")] == [0, 1]
        ground.until(lambda: "find hiker of mast" in ground.output)

        resource.prlimit(ground.process.pid, resource.RLIMIT_FSIZE, (10_000, 10_000))  # room for its log alone
        send(port, [*report(1, 7), find_message(track_id=2)])
        ground.until(lambda: "history stopped" in ground.log)
        shown = fetch(f"{page}view.json")
        assert (len(shown["tracks"]), shown["alarms"][0][:15]) == (7, "history stopped")
        assert (len(fetch(f"{page}site.json")["finds"]), len(csv_rows(fetch(f"{page}tracks.csv")))) == (2, 1)
