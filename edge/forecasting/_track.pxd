from noctule.edge.forecasting._bank cimport Bank
from noctule.edge.forecasting._gate cimport Belief, Path
from noctule.edge.forecasting._history cimport History
from noctule.edge.forecasting._site cimport CHECKS, Outcome, State

cdef enum:
    PENDING = 12


cdef struct Pending:  # a forecast that waits for its horizon to pass
    Outcome outcome
    double origin[3]
    double frame[9]
    float mean[CHECKS][3]  # the gate's
    float log_scale[2]  # of the region, at the first and last check
    double weight


cdef struct Track:
    Bank bank
    Belief belief
    Path path
    History history
    Pending latest
    Pending pending[PENDING]
    int oldest, waiting
    double kept_s  # when the newest of those was made
    double updated_s  # when its tracker last had news of it
    double caught_up_s  # until then its tracker's forecast serves
    double interval_s
    double scatter_m2[2]  # of its samples about their estimates, along and across the path


cdef void prepare(Track* track, const State* site, const double* covariance) noexcept nogil
cdef int keep(Track* track, double spacing_s) noexcept nogil
cdef int settle(Track* track, State* site) noexcept nogil
cdef void write_path(const Track* track, double ahead_s, double step_s, int steps, double horizon_s,
                     const double* covariance, double* positions, double* covariances) noexcept nogil
cdef void write_line(const double* state, const double* covariance, double step_s, int steps, double* positions,
                     double* covariances) noexcept nogil
