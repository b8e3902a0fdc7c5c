"""What a sensor learns of its room: where targets and ghosts have been, and where targets come and go."""

from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t, uint32_t

from noctule.edge.tracking._grid cimport cell_key

cdef enum:
    PLACE_BITS = 11
    PLACE_COUNT = 1 << PLACE_BITS


cdef struct Place:
    uint32_t key
    float target_s, ghost_s
    float passages  # how many targets were first or last seen here
    # The last track here, whose share is kept apart so that it is not judged by its own traces
    float visitor_target_s, visitor_ghost_s
    int64_t visitor
    double t


cdef struct Room:
    Place places[PLACE_COUNT]


cdef inline uint32_t _key(double east_m, double north_m) noexcept nogil:
    cdef double cell_m = 0.7
    return cell_key(east_m / cell_m, north_m / cell_m, 0)


cdef inline Place* place_at(const Room* room, const double* position) noexcept nogil:
    """Valid after a `visit` there."""
    return <Place*> &room.places[_key(position[0], position[1]) >> (32 - PLACE_BITS)]


cdef inline Place* visit(Room* room, const double* position, double t, int64_t serial) noexcept nogil:
    cdef double memory_s = 600, most_s = 20, kept, share, target_s, ghost_s
    cdef uint32_t key = _key(position[0], position[1])
    cdef Place* place = place_at(room, position)
    if place.key != key or place.visitor != serial:
        kept = exp(min(place.t - t, 0.0) / memory_s) if place.key == key else 0
        target_s, ghost_s = place.target_s + place.visitor_target_s, place.ghost_s + place.visitor_ghost_s
        share = min(kept, most_s / (target_s + ghost_s + 1e-9))  # a day's traces weigh no more than the training's did
        place[0] = Place(key, share * target_s, share * ghost_s, kept * place.passages, 0, 0, serial, t)
    return place


cdef inline void stay(Room* room, const double* position, double seconds, double existence) noexcept nogil:
    cdef Place* place = place_at(room, position)
    place.visitor_target_s += seconds * existence
    place.visitor_ghost_s += seconds * (1 - existence)


cdef inline bint is_door(const Room* room, const double* position) noexcept nogil:
    """Whether, in the four nearest cells, three targets or more have lately come or gone."""
    cdef double half_cell_m = 0.35, passages = 0
    cdef uint32_t key
    cdef int i
    for i in range(4):
        key = _key(position[0] + (2 * (i % 2) - 1) * half_cell_m, position[1] + (2 * (i // 2) - 1) * half_cell_m)
        if room.places[key >> (32 - PLACE_BITS)].key == key:
            passages += room.places[key >> (32 - PLACE_BITS)].passages
    return passages > 2.5


cdef inline void write_places(const Room* room, double* rows) noexcept nogil:
    """PLACE_COUNT rows of key, seconds of targets, seconds of ghosts, and passages."""
    cdef const Place* place
    cdef int i
    for i in range(PLACE_COUNT):
        place = &room.places[i]
        rows[4 * i], rows[4 * i + 3] = place.key, place.passages
        rows[4 * i + 1] = place.target_s + place.visitor_target_s
        rows[4 * i + 2] = place.ghost_s + place.visitor_ghost_s


cdef inline void read_places(Room* room, const double* rows, Py_ssize_t count) noexcept nogil:
    """The time between two runs does not count towards forgetting."""
    cdef uint32_t key
    cdef Py_ssize_t i
    for i in range(count):
        key = <uint32_t> rows[4 * i]
        room.places[key >> (32 - PLACE_BITS)] = Place(key, rows[4 * i + 1], rows[4 * i + 2], rows[4 * i + 3], 0, 0, 0,
                                                      INFINITY)
