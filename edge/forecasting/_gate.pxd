cimport cython

from noctule.edge.forecasting._bank cimport AXIS_FEATURES, EXPERTS, MOVING, RECORDS, SHARED_FEATURES, STRAIGHT, Bank

cdef enum:
    LEADS = 8  # 0, 1, 2, 4 ... 64 of the bank's units of time
    FIRST = 64
    SECOND = 48
    BENDING = MOVING - STRAIGHT
    ANSWERS = EXPERTS + BENDING + 2


cdef struct Weights:
    float shared[SHARED_FEATURES][FIRST]
    float own[AXIS_FEATURES][FIRST]
    float axis[3][FIRST]
    float second[FIRST + 1][SECOND]  # the last row is the bias
    float answers[SECOND + 1][ANSWERS * LEADS]
    float direct[RECORDS + 1][LEADS]  # from each expert's own errors to its logit, and from its best gain to its gain


cdef struct Path:  # from the bank's origin
    double frame[9]  # along, across and above the forecast's first second
    float mean[3][LEADS]
    float sigma[3][LEADS]
    double unit_s
    int leads  # those that lie within the training's reach


@cython.final
cdef class Gate:
    cdef Weights weights

    cdef void forecast(self, const Bank* bank, Path* path) noexcept nogil


cdef adopt(Path* path, const double* origin, const double* start, ahead)
cdef void interpolate(const Path* path, double ahead_s, double* mean, double* sigma) noexcept nogil
