from noctule.edge.rssi._site cimport Field, RecentAnchors


cdef struct Centroid:
    double x, y, spread2


cdef Centroid weighted_centroid(const RecentAnchors* recent, Field field, double t) noexcept
cdef void add_steady_error(const RecentAnchors* recent, Field field, const double* state, double* covariance) noexcept
cdef double misfit_since(const RecentAnchors* recent, double since_s, double x, double y, double power_db) noexcept
