cdef class Witnesses:
    cdef set shared_rooms  # pairs of radars that have seen one target together
    cdef dict reaches_m
    cdef double _reach_m(self, report, list tracks)
    cdef void judge(self, list reports, list tracks_by_report, double elapsed_s)
