"""Writes the view's tracks as JSON straight from its rows, as `TrackView` reads them.

Making a Python object of each number would take most of a view's time.
"""

import msgspec

from libc.math cimport isfinite, ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from noctule.edge.core._text cimport decimal, end_list, whole, word
from noctule.edge.ground._heard cimport TRAIL_POINTS, HeardTrack
from noctule.edge.ground._rows cimport Row, Rows, set_ellipse, turn
from noctule.edge.link._payload cimport PackedStep
from noctule.firmware_bridge._arrays cimport new_doubles

cdef extern from "Python.h":
    int PyByteArray_Resize(object data, Py_ssize_t size) except -1

cdef enum:
    USUAL_BYTES = 900
    TRACK_BYTES = 4096  # more than all of a track but its names can take

cdef int COASTING_CS = 60  # a missed frame, or the pause between a tag's packets, is not worth showing
cdef object _encode = msgspec.json.encode


cdef class _Text:
    cdef bytearray data
    cdef char* start
    cdef Py_ssize_t size

    cdef char* room(self, char* at, Py_ssize_t more) except NULL:
        """Where `at` lies once there is room after it for so many bytes, and for a track."""
        cdef Py_ssize_t used = at - self.start
        if used + more + TRACK_BYTES > self.size:
            self.size = 2 * used + more + TRACK_BYTES
            PyByteArray_Resize(self.data, self.size)
            self.start = self.data
        return self.start + used

    cdef char* add(self, char* at, bytes text) except NULL:
        at = self.room(at, len(text))
        memcpy(at, <char*> text, len(text))
        return at + len(text)


def encode_tracks(Rows rows not None, world, ambiguity_view):
    """`ambiguity_view` takes a beacon's two places and the index of its node."""
    cdef list labels = [_encode(node.label) for node in rows.nodes], frames = [_encode(each) for each in rows.frames]
    cdef list on_earth = [world is not None and not frame for frame in rows.frames]
    leads_m = _lead_positions_m(rows)
    cdef const double[:, ::1] places = None if world is None else world.to_geodetic(leads_m)
    cdef Py_ssize_t index, member, target = 0
    cdef const Row* first
    cdef const Row* row
    cdef const double* placing
    cdef HeardTrack track
    cdef bint live
    cdef _Text text = _Text()
    text.data = bytearray()
    cdef char* at = word(text.room(NULL, len(leads_m) * USUAL_BYTES), "[")
    for index in range(rows.count):
        first = rows.rows + index
        if first.first != index:
            continue
        row, track, member, name, live = rows.rows + first.lead, rows.tracks[first.lead], index, None, False
        placing = &rows.placings[row.node, 0, 0]
        at = word(_key(word(text.room(at, 0), '{"key":"'), first.shown_key), '","nodes":[')
        while member >= 0:
            at = word(text.add(at, labels[rows.rows[member].node]), ",")
            name = name or (<HeardTrack> rows.tracks[member]).name
            live = live or rows.rows[member].payload.coasting_cs <= COASTING_CS
            member = rows.rows[member].next
        at = word(end_list(at), '"label":')
        at = text.add(at, _encode(name)) if name else word(whole(word(at, '"'), first.shown_key & 0xFFFFFFFFU), '"')
        at = word(text.add(word(at, ',"frame":'), frames[row.node]), ',"state":')
        at = word(at, '"stale"') if row.stale else word(at, '"live"') if live else word(at, '"coasting"')
        at = end_list(_three(word(at, ',"position":['), row.position_m))
        at = end_list(_three(word(at, '"velocity":['), row.velocity_mps))
        at = end_list(_three(word(at, '"ellipse":['), row.ellipse))
        if on_earth[row.node]:
            at = end_list(_geodetic(word(at, '"geodetic":['), &places[target, 0]))
        else:
            at = word(at, '"geodetic":null,')
        at = end_list(_trail(word(at, '"trail":['), track, placing))
        at = end_list(_forecast(word(at, '"forecast":['), row, placing, rows.turned_rad[row.node]))
        at = word(_number(word(at, '"horizon_s":'), row.payload.steps * <double> row.payload.step_s), '"ambiguity":')
        at = word(at, "null") if track.ambiguity is None else text.add(at, _encode(ambiguity_view(track.ambiguity, row.node)))
        at, target = word(at, "},"), target + 1
    PyByteArray_Resize(text.data, end_list(at) - 1 - text.start)
    return text.data


cdef object _lead_positions_m(Rows rows):
    cdef Py_ssize_t index, count = 0
    cdef double* positions_m
    array = new_doubles(&positions_m, rows.count, 3)
    for index in range(rows.count):
        if rows.rows[index].first == index:
            memcpy(positions_m + 3 * count, rows.rows[rows.rows[index].lead].position_m, 3 * sizeof(double))
            count += 1
    return array[:count]


cdef inline char* _forecast(char* at, const Row* row, const double* placing, double turned_rad) noexcept:
    cdef double scale = ldexp(1, row.payload.offset_exponent)
    cdef double offset[3]
    cdef double ellipse[3]
    cdef const PackedStep* step
    cdef Py_ssize_t index
    for index in range(row.payload.steps):
        step = &row.payload.path[index]
        turn(placing, step.offset[0], step.offset[1], step.offset[2], offset)
        set_ellipse(step.spread, turned_rad, ellipse)
        at = _number(word(at, "["), row.position_m[0] + scale * offset[0])
        at = end_list(_three(_number(at, row.position_m[1] + scale * offset[1]), ellipse))
    return at


cdef inline char* _trail(char* at, HeardTrack track, const double* placing) noexcept:
    cdef Py_ssize_t index
    cdef const float* point
    cdef double turned_m[3]
    for index in range(max(track.trail_count - TRAIL_POINTS, 0), track.trail_count):
        point = track.trail_m[index % TRAIL_POINTS]
        turn(placing, point[0], point[1], point[2], turned_m)
        at = _number(_number(at, turned_m[0] + placing[9]), turned_m[1] + placing[10])
    return at


cdef inline char* _key(char* at, uint64_t key) noexcept:
    cdef const char* hexadecimal = "0123456789abcdef"
    cdef int index
    for index in range(8):
        at[index] = hexadecimal[key >> (60 - 4 * index) & 15]
    return whole(word(at + 8, "-"), key & 0xFFFFFFFFU)


cdef inline char* _number(char* at, double value) noexcept:
    return _rounded(at, value, 1)


cdef inline char* _three(char* at, const double* values) noexcept:
    return _number(_number(_number(at, values[0]), values[1]), values[2])


cdef inline char* _geodetic(char* at, const double* values) noexcept:
    return _rounded(_rounded(_rounded(at, values[0], 3), values[1], 3), values[2], 3)


cdef inline char* _rounded(char* at, double value, int groups) noexcept:
    """The page expects a number, even for what is not finite."""
    return decimal(at, value if isfinite(value) else 0, groups)
