"""The files of `noctule simulate`: what a user would record or note down for each job, and the truth."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from noctule.edge.core.geodesy import world_at
from noctule.edge.sim import gnss, points, search_flight
from noctule.edge.sim.fusion import RoomMoment, TwoRadarRoom
from noctule.edge.sim.rssi import Hall, Packet
from noctule.firmware_bridge.frames import Floats, PointFrame, RssiReading
from noctule.firmware_bridge.protocols import ti

LOOPS_S, VISIT_S, WALK_S, SURVEY_S, LATER_S = 60, 60, 120, 600, 60


class Sample(NamedTuple):
    name: str
    about: str
    content: bytes


def walk(seed: int) -> list[Sample]:
    moments = list(points.walkers(WALK_S, seed, count=3, rate_hz=10, points_each=10))
    return [
        Sample("walk.dat", f"a TI radar's bytes: three people for {WALK_S} s", _capture(m[:2] for m in moments)),
        Sample("walk-truth.csv", "where they really were", _truth((each.t, each.truth) for each in moments)),
    ]


def room(seed: int) -> list[Sample]:
    scene = TwoRadarRoom(seed)
    loops = list(scene.moments(LOOPS_S, ["walker"]))
    visit = list(scene.moments(VISIT_S, ["badge", "guest"], tags=("badge",)))
    heard = ((each.t, reading) for each in visit for reading in each.readings)
    (east_m, north_m, _), yaw_deg = scene.RADARS[1]
    return [
        Sample("loops-a.dat", f"the first radar: one person walks about for {LOOPS_S} s", _radar(loops, 0)),
        Sample("loops-b.dat", f"the second radar, at ({east_m:g}, {north_m:g}) m, yaw {yaw_deg:g}°", _radar(loops, 1)),
        Sample("visit-a.dat", f"the first radar: two people for {VISIT_S} s", _radar(visit, 0)),
        Sample("visit-b.dat", "the second radar", _radar(visit, 1)),
        Sample("visit-tag.csv", "what the anchors heard of the badge that one of them wears", _log(heard)),
        Sample("visit-truth.csv", "where the two really were", _truth((each.t, each.truth) for each in visit)),
        _anchors(scene.hall),
    ]


def survey(seed: int) -> list[Sample]:
    hall = Hall(seed, anchors=8, shadow_db=4)
    surveyed, later = list(hall.packets(SURVEY_S, tags=1)), list(hall.packets(LATER_S, tags=2, walk=1))
    return [
        _anchors(hall),
        Sample("survey.csv", f"what they heard of a tag that was carried about for {SURVEY_S} s", _heard(surveyed)),
        Sample("survey-truth.csv", "where it was carried", _carried(surveyed)),
        Sample("later.csv", f"two tags on other paths, for {LATER_S} s", _heard(later)),
        Sample("later-truth.csv", "where those really were", _carried(later)),
    ]


def search(seed: int) -> list[Sample]:
    beacon_m, flight = search_flight.lap_and_crossing(seed)
    world = world_at(gnss.ORIGIN)
    rows = [
        (t, "drone", search_flight.BEACON, dbm, *world.to_geodetic(at_m[None])[0].round(7)) for t, at_m, dbm in flight
    ]
    lat, lon, _ = world.to_geodetic(beacon_m[None])[0]
    about = f"what a drone heard, and where, of a beacon at {lat:.5f}, {lon:.5f}"
    return [Sample("flight.csv", about, _table("t,anchor,tag,rssi,lat,lon,alt", rows))]


def _capture(frames: Iterable[tuple[float, PointFrame]]) -> bytes:
    return b"".join(ti.encode(frame, time_s=t) for t, frame in frames)


def _radar(moments: Sequence[RoomMoment], number: int) -> bytes:
    return _capture((each.t, each.frames[number]) for each in moments)


def _anchors(hall: Hall) -> Sample:
    about = "the places of {} anchors, in {:g} by {:g} m".format(len(hall.anchors), *hall.size_m)
    return Sample("anchors.csv", about, _table("anchor,x,y,z", ((name, *m) for name, m in hall.anchors.items())))


def _log(readings: Iterable[tuple[float, RssiReading]]) -> bytes:
    return _table("t,anchor,tag,rssi", ((round(t, 2), each.anchor, each.tag, each.dbm) for t, each in readings))


def _heard(packets: Sequence[Packet]) -> bytes:
    return _log(packet[:2] for packet in packets)


def _carried(packets: Sequence[Packet]) -> bytes:
    """A row for each transmission."""
    return _truth({t: {reading.tag: truth[reading.tag]} for t, reading, truth in packets}.items())


def _truth(moments: Iterable[tuple[float, Mapping[Any, Floats]]]) -> bytes:
    rows = ((round(t, 2), name, *at_m.round(2)) for t, truth in moments for name, at_m in truth.items())
    return _table("t,id,x,y,z", rows)


def _table(header: str, rows: Iterable[Sequence[Any]]) -> bytes:
    lines = (",".join(f"{cell:.9g}" if isinstance(cell, float) else str(cell) for cell in row) for row in rows)
    return "\n".join([header, *lines, ""]).encode()
