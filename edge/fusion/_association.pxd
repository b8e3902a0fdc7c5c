from noctule.edge.fusion._local cimport LocalTrack


cdef class Pair:
    cdef LocalTrack first, second
    cdef object path_test  # of the first, if its source has one
    cdef double score
    cdef bint alike, started
    cdef double priority

    cdef void begin(self, LocalTrack first, LocalTrack second)
    cdef void update(self, double t, double elapsed_s)
    cdef bint joins(self) noexcept
    cdef bint _joined(self) noexcept


cdef bint may_pair(LocalTrack first, LocalTrack second)
