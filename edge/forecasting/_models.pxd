cdef enum:
    FILTERS = 40
    ORDER = 4  # position and three derivatives
    CELLS = 16  # of an ORDER x ORDER matrix
    TERMS = 18  # of the Taylor series of a step
    NEAR_TERMS = 3  # of the series around a span that is already known
    EVIDENCE = 6  # kinds of recent error that weigh a filter
    MAX_STEPS = 200
    COLUMNS = 22  # of the table of filters


cdef struct Step:
    double F[CELLS]
    double Q[CELLS]


cdef struct Outlook:
    # What each filter makes of its state at one time ahead.
    double row[ORDER][FILTERS]  # of the transition, for position
    double noise[FILTERS]  # the variance that the position gains meanwhile


cdef struct Votes:
    float prior[3][FILTERS]
    float exponent[EVIDENCE][FILTERS]


cdef struct Models:
    Step series[FILTERS][TERMS]
    double start_variance[FILTERS][ORDER]
    Votes far, near  # for the last step, and for the first

    # Inside a filter, time is counted in units, and variance in multiples of the measurement's.
    double unit_s
    double interval_s
    double step_s
    double lead_s  # to the last step
    int steps
    Outlook* outlooks  # now, then each step
    double elapsed  # units since the last sample
    double transition[CELLS][FILTERS]  # over that time, for states
    double span  # units, which differ from `elapsed` by jitter at most
    Step advance[FILTERS]  # over that time, for covariances
    double near_series[NEAR_TERMS][CELLS][FILTERS]


cdef void define(Models* models, const double[:, ::1] table) noexcept
cpdef double unit_for(double interval_s) noexcept nogil
cdef void retime(Models* models, double interval_s, double step_s) noexcept nogil
cdef void elapse(Models* models, double elapsed_s) noexcept nogil
