from noctule.edge.forecasting._models cimport CELLS, FILTERS, ORDER, Models

cdef enum:
    TRIANGLE = 10  # cells on and below the diagonal of P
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
    # The filter is the last index wherever it can be, so that loops over filters become vector code.
    double x[3][ORDER][FILTERS]
    double P[FILTERS][CELLS]  # the same for each axis
    double triangle[TRIANGLE][FILTERS]  # of P, row by row, with twice the entries off its diagonal
    double gain[ORDER][FILTERS]
    double precision[FILTERS]  # of the innovation

    double frame[9]  # along, across and above the path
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


cdef void start(Bank* bank, const Models* models, const double* position) noexcept nogil
cdef bint is_wild(Bank* bank, const Models* models, const double* position) noexcept nogil
cdef void advance(Bank* bank, const Models* models, const double* position, double silent_s) noexcept nogil
cdef void judge(Bank* bank, const Blend* forecast, const double* observed) noexcept nogil
cdef void weigh(Bank* bank, const Models* models) noexcept nogil
cpdef double nearness(int ahead, int steps) noexcept nogil
cdef void blend(const Bank* bank, const Models* models, int ahead, double* weights, Blend* forecast) noexcept nogil
cdef void disagreement(const Blend* forecast, const double* weights, double* variances) noexcept nogil
cdef void expect_errors(const Bank* bank, const Models* models, int ahead, const double* weights,
                        double* variances) noexcept nogil
cdef void average(const double* weights, const double* values, double* means) noexcept nogil
cdef void shift(const Bank* bank, double span_s, double* position) noexcept nogil
