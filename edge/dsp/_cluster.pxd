cdef struct ClusterPoint:
    double x, y, z
    double doppler  # NaN links with any
    double reach_m  # two sites link within the shorter of their reaches
    int index  # the caller's own
    int label


cdef int label_clusters(ClusterPoint* sites, int count, double doppler_reach_mps) noexcept nogil
