from noctule.edge.forecasting._models cimport CELLS, FILTERS, ORDER, Models

cdef enum:
    SAMPLES_TO_START = 2  # they fix position and velocity; only later ones say anything about a filter


cdef struct Errors:
    # Mean squared errors of each filter along, across and above the path.
    double count
    double recent[3][FILTERS]
    double lasting[3][FILTERS]


cdef struct Bank:
    double samples
    double unit_s
    double regular  # units since the last missed or ill-timed sample
    double x[FILTERS][ORDER][3]
    double P[FILTERS][CELLS]  # the same for each axis
    double gain[FILTERS][ORDER]
    double precision[FILTERS]  # of the innovation

    double frame[9]
    double scatter[9]  # of the heading, whose flattest direction is "above"
    double origin[3]
    double local[3][ORDER][FILTERS]  # x in the frame, from the origin

    Errors next_sample
    Errors last_step
    double noise[3][FILTERS]  # the measurement variance that would explain a filter's innovations
    double weight[3][FILTERS]  # for the last step
    double near_weight[3][FILTERS]  # for the first


cdef struct Blend:
    # One time ahead, in the bank's frame, from its origin.
    double each[3][FILTERS]
    double mean[3]
    double spread[3]  # variance among the filters
    double variance[3]  # of the error, as the filters themselves expect it


cdef void start(Bank* bank, const Models* models, const double* position) noexcept nogil
cdef bint is_wild(Bank* bank, const Models* models, const double* position) noexcept nogil
cdef void advance(Bank* bank, const Models* models, const double* position, double silent_s) noexcept nogil
cdef void judge(Bank* bank, const Blend* forecast, const double* observed) noexcept nogil
cdef void weigh(Bank* bank, const Models* models) noexcept nogil
cpdef double nearness(int ahead, int steps) noexcept nogil
cdef void blend(const Bank* bank, const Models* models, int ahead, Blend* forecast) noexcept nogil
cdef void average(const double* weights, const double* values, double* means) noexcept nogil
cdef void shift(const Bank* bank, double span_s, double* position) noexcept nogil
