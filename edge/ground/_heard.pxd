from libc.stdint cimport uint32_t

cdef enum:
    TRAIL_POINTS = 20


cdef packed struct Point:
    uint32_t run_id, track_id
    double t
    float position[3]


cdef class HeardTrack:
    cdef public bytes payload
    cdef public double t, heard_s, logged_s, ambiguity_heard_s
    cdef public object name, ambiguity
    cdef float trail_m[TRAIL_POINTS][3]  # a ring, in the node's frame
    cdef Py_ssize_t trail_count  # of all points so far
    cdef double trail_t

    cdef bint extend_trail(self, const Point* point) noexcept
