"""One hypothesis of a receiver's noise, and the filters that follow the motion under it."""

cdef enum:
    POSITION, VELOCITY, ACCELERATION, WANDER  # an axis's state ends in two Gauss-Markov errors
    N = 5
    MODES = 5


cdef struct ModeFilter:
    double x[2][N]
    double P[N * N]  # the axes share it


cdef struct Colour:
    double white  # shares of the variance
    double wander[2]
    double wander_s[2]
    double kept[2]  # of each wander, over the present step


cdef struct Hypothesis:
    bint active
    double log_odds, odds
    double variance, log_variance  # at an HDOP of 1; a `scale` is the square of the HDOP
    Colour* colour
    double probabilities[MODES]
    ModeFilter filters[MODES]


cdef struct ModeTransitions:
    double dt
    double switches[MODES][MODES]  # probabilities, from the row's mode to the column's
    double F[MODES][9]
    double Q[MODES][9]


cdef void discretise(ModeTransitions* step, double dt) noexcept nogil
cdef void initiate(Hypothesis* hypothesis, const double* fix, double scale) noexcept nogil
cdef void copy_motion(Hypothesis* hypothesis, const Hypothesis* other, double scale) noexcept nogil
cdef void predict(Hypothesis* hypothesis, const ModeTransitions* step, double scale, int axes) noexcept nogil
cdef double log_likelihood(const Hypothesis* hypothesis, const double* fix, double scale, int axes,
                           double* probabilities) noexcept nogil
cdef double update(Hypothesis* hypothesis, const double* fix, double scale, int axes) noexcept nogil
