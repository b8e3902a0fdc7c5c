from noctule.edge.forecasting._bank cimport Bank, Blend
from noctule.edge.forecasting._models cimport Models

cdef enum:
    FEATURES = 57
    WINDOW = 32  # units of history
    KEPT = 48  # samples, at least three quarters of a unit apart


cdef struct History:
    int count
    int newest
    double times_s[KEPT]
    double positions[KEPT][3]


cdef bint remember(History* history, const Models* models, double t, const double* position) noexcept nogil
cdef void describe(const Bank* bank, const History* history, const Models* models, const Blend* forecast, double t,
                   float* features, double[WINDOW]* window, double* scales) noexcept nogil
