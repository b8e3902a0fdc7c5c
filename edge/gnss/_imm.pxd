"""One hypothesis of a receiver's noise, and the filters that follow the motion under it."""

cdef enum:
    POSITION, VELOCITY, ACCELERATION, WANDER  # an axis's state ends in two Gauss-Markov errors
    N = 5
    MOTIONS = 6


cdef struct Filter:
    double x[2][N]
    double P[N * N]  # the axes share it


cdef struct Colour:
    double white  # shares of the variance
    double wander[2]
    double wander_s[2]


cdef struct Hypothesis:
    bint awake
    double log_odds
    double variance  # at an HDOP of 1; a `scale` is the square of the HDOP
    Colour* colour
    double odds[MOTIONS]
    double habits[MOTIONS]  # the share of recent time spent in each motion
    Filter filters[MOTIONS]


cdef struct Step:
    double dt
    double F[MOTIONS][9]
    double Q[MOTIONS][9]


cdef struct Moments:
    # A weighted sum of filters, about a state near them all so that the squares do not cancel.
    double mean[2][N]
    double square[N * N]


cdef void plan(Step* step, double dt) noexcept nogil
cdef void begin(Hypothesis* hypothesis, const double* fix, double scale) noexcept nogil
cdef void adopt(Hypothesis* hypothesis, const Hypothesis* other, double scale) noexcept nogil
cdef void predict(Hypothesis* hypothesis, const Step* step, double scale, int axes) noexcept nogil
cdef double weigh(const Hypothesis* hypothesis, const double* fix, double scale, int axes, double* odds) noexcept nogil
cdef double update(Hypothesis* hypothesis, const double* fix, double scale, int axes) noexcept nogil
cdef const Filter* likeliest(const Hypothesis* hypothesis) noexcept nogil
cdef void add_filters(Moments* total, const Hypothesis* hypothesis, double weight, const Filter* about,
                      int axes) noexcept nogil
cdef void from_moments(const Moments* moments, const Filter* about, int axes, Filter* one) noexcept nogil
