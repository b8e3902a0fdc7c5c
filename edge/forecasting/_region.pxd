from noctule.edge.forecasting._bank cimport Bank, Blend
from noctule.edge.forecasting._features cimport History
from noctule.edge.forecasting._models cimport Models


cdef struct Region:
    double differences  # seen so far
    double noise[3]  # variance of a measurement
    double errors  # seen so far
    double log_level[3]  # makes each axis's variance match its errors
    double log_reach  # makes 95% of the errors fall inside


cdef struct Doubt:
    double variances[3]  # of the error along, across and above the path
    double reach  # widens them for errors whose tails are not Gaussian


cdef void measure_noise(Region* region, const History* history, const double* frame) noexcept nogil
cdef void expect(const Region* region, const Bank* bank, const Models* models, int ahead, const double* weights,
                 const Blend* forecast, Doubt* doubt) noexcept nogil
cdef void write(const Doubt* doubt, const double* frame, double* covariance) noexcept nogil
cdef void calibrate(Region* region, const Doubt* doubt, const double* errors, int dimensions) noexcept nogil
