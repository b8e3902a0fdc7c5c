"""A track as the ground has heard it, and the log of its reports that the history stores.

The log is in two columns, so that trails are read without the forecasts, which are most of the bytes. A point is a
TRACK payload from its run id to its position. Its detail is the time of hearing, and the rest of the payload.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from noctule.edge.link._payload cimport MAX_STEPS, PackedStep, Payload

cdef double SPACING_S = 0.5
TRAIL_SPACING_S = SPACING_S

cdef enum:
    LEAD_BYTES = 2  # of a payload, before its point


cdef packed struct Detail:
    double heard_s
    uint8_t version, steps

cdef struct Slot:
    uint64_t key
    void* track
    const Point* point  # the newest
    const Detail* detail


cdef class HeardTrack:
    def __cinit__(self):
        self.t = self.trail_t = -INFINITY
        self.logged_s = INFINITY

    def keep(self, bytearray points not None, bytearray details not None):
        """Adds its payload to the trail and to the log, if the last one is long enough ago."""
        cdef const char* data = self.payload
        if self.extend_trail(<const Point*> (data + LEAD_BYTES)):
            self.logged_s = self.heard_s
            points += data[LEAD_BYTES:LEAD_BYTES + sizeof(Point)]
            details += (<char*> &self.heard_s)[:sizeof(double)] + data[:LEAD_BYTES]
            details += data[LEAD_BYTES + sizeof(Point):len(self.payload)]

    cdef bint extend_trail(self, const Point* point) noexcept:
        if not point.t - self.trail_t >= SPACING_S:
            return False
        memcpy(self.trail_m[self.trail_count % TRAIL_POINTS], point.position, sizeof(point.position))
        self.trail_count, self.trail_t = self.trail_count + 1, point.t
        return True


cdef class _Log:
    cdef bytes points, details
    cdef Py_ssize_t point_at, detail_at
    cdef const Point* point
    cdef const Detail* detail

    cdef int open(self, bytes points, bytes details) except -1:
        if len(points) % sizeof(Point):
            raise ValueError("a damaged log of reports")
        self.points, self.details, self.point_at, self.detail_at, self.detail = points, details, 0, 0, NULL
        return 0

    cdef inline bint next(self) except -1:
        if self.point_at == len(self.points):
            return False
        self.point = <const Point*> (<char*> self.points + self.point_at)
        self.point_at += sizeof(Point)
        if self.details is not None:
            self.detail = <const Detail*> (<char*> self.details + self.detail_at)
            self.detail_at += sizeof(Detail)
            if self.detail_at <= len(self.details):
                self.detail_at += _rest_bytes(self.detail)
            if self.detail_at > len(self.details) or self.detail.steps > MAX_STEPS:
                raise ValueError("a damaged log of reports")
        return True


def restore(dict tracks_by_run, list logs):
    """Gives new tracks their trails and newest payloads, and drops those that have none.

    `logs` are pairs of points and details, oldest first. Those that only add to the trails need no details.
    """
    cdef HeardTrack track
    cdef dict tracks
    cdef Slot* slot
    cdef _Log log = _Log.__new__(_Log)
    cdef size_t size = 2, count = sum(map(len, tracks_by_run.values()))
    while size < 2 * count:
        size *= 2
    cdef bytearray room = bytearray(size * sizeof(Slot))
    cdef Slot* slots = <Slot*> <char*> room
    for run_id, tracks in tracks_by_run.items():
        for track_id, track in tracks.items():
            slot = _slot(slots, size, run_id, track_id)
            slot.key, slot.track = <uint64_t> run_id << 32 | <uint64_t> track_id, <void*> track
    for points, details in logs:
        log.open(points, details)
        while log.next():
            slot = _slot(slots, size, log.point.run_id, log.point.track_id)
            if slot.track != NULL:
                (<HeardTrack> slot.track).extend_trail(log.point)
                slot.point, slot.detail = log.point, log.detail
    for run_id, tracks in tracks_by_run.items():
        for track_id, track in list(tracks.items()):
            slot = _slot(slots, size, run_id, track_id)
            if slot.detail == NULL:
                del tracks[track_id]
            else:
                track.payload, track.t = _payload(slot.point, slot.detail), slot.point.t
                track.heard_s = slot.detail.heard_s


def split(bytes points not None, bytes details not None):
    """Each report's run id, track id, time of hearing and payload."""
    cdef _Log log = _Log.__new__(_Log)
    log.open(points, details)
    reports = []
    while log.next():
        reports.append((log.point.run_id, log.point.track_id, log.detail.heard_s, _payload(log.point, log.detail)))
    return reports


cdef inline Slot* _slot(Slot* slots, size_t size, uint64_t run_id, uint64_t track_id) noexcept:
    """The track's place in a hash table, or the empty one where it belongs. A dict would take most of the time."""
    cdef uint64_t key = run_id << 32 | track_id
    cdef size_t index = (key * 0x9E3779B97F4A7C15ULL) >> 40
    while slots[index & (size - 1)].track != NULL and slots[index & (size - 1)].key != key:
        index += 1
    return slots + (index & (size - 1))


cdef inline Py_ssize_t _rest_bytes(const Detail* detail) noexcept:
    """Of the payload, after its point."""
    return sizeof(Payload) - LEAD_BYTES - sizeof(Point) + (detail.steps - MAX_STEPS) * <Py_ssize_t> sizeof(PackedStep)


cdef inline bytes _payload(const Point* point, const Detail* detail):
    cdef Payload payload
    payload.version, payload.steps = detail.version, detail.steps
    memcpy(<char*> &payload + LEAD_BYTES, point, sizeof(Point))
    memcpy(<char*> &payload + LEAD_BYTES + sizeof(Point), detail + 1, _rest_bytes(detail))
    return (<char*> &payload)[:LEAD_BYTES + sizeof(Point) + _rest_bytes(detail)]
