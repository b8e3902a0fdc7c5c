from libc.stdint cimport int64_t

from noctule.edge.tracking._assignment cimport MAX_ROWS
from noctule.edge.tracking._group cimport Group
from noctule.edge.tracking._imm cimport Bank
from noctule.edge.tracking._sensor cimport Sensor
from noctule.edge.tracking._target cimport Target

cdef enum:
    MAX_TRACKS = 256
    MAX_TARGETS = MAX_ROWS  # tracks and candidates together
    MAX_SEEDS = 128


cdef struct Seed:
    # A lone point of a recent frame. Most are false alarms, and a filter for each would be most of the work.
    double t, east_m, north_m, doppler


cdef struct Roster:
    # Settings
    Bank candidate_bank, track_bank
    double confirm_score, coast_s, hold_s, still_s
    # State
    double t, interval_s
    bint timed  # whether the interval has been measured
    Target* targets[MAX_TARGETS]  # the first `count` are in use, oldest first; the rest are free
    int count
    Seed seeds[MAX_SEEDS]  # a ring
    int64_t seed_count
    int64_t last_id
    long long refused_tracks
    Target storage[MAX_TARGETS]


cdef inline const Bank* bank_of(const Roster* roster, const Target* target) noexcept nogil:
    return &roster.track_bank if target.id else &roster.candidate_bank


cdef int configure(Roster* roster, settings) except -1
cdef void advance(Roster* roster, double t) noexcept nogil
cdef void expire(Roster* roster, double t) noexcept nogil
cdef void bear(Roster* roster, const Sensor* sensor, const Group* group) noexcept nogil
cdef void hit(Roster* roster, const Sensor* sensor, Target* target, const Group* group, double evidence) noexcept nogil
cdef void review(Roster* roster, const Sensor* sensor, double dt) noexcept nogil
