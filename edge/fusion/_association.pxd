from noctule.edge.fusion._local cimport LocalTrack


cdef class Pair:
    cdef LocalTrack first, second
    cdef double score
    cdef bint alike, started
    cdef readonly double priority

    cdef void update(self, double elapsed_s) noexcept
    cdef bint joins(self, double t) noexcept
    cdef bint _joined(self) noexcept


cdef bint may_pair(LocalTrack first, LocalTrack second)
