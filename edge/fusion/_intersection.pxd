from noctule.edge.fusion._local cimport LocalTrack


cdef double weight_of(LocalTrack track) noexcept
cdef void intersect(list group, double* state, double* covariance) noexcept
