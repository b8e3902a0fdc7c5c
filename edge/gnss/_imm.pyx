"""An IMM (Blom and Bar-Shalom, 1988) that mixes several kinds of motion, under one colour and size of noise."""

from libc.math cimport INFINITY, M_PI, exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation cimport _axis, _ekf

cdef enum:
    STILL, CRUISING

# Still, cruising, and manoeuvring gently, briskly and violently: Singer models.
cdef double[MODES] ACCELERATION_MPS2 = [0.002, 0.045, 0.5, 2.6, 18.0]
cdef double[MODES] MEMORY_S = [0.1, 0.3, 2.8, 5.5, 2.7]
# Switches a second, from the row's mode to the column's.
cdef double[MODES][MODES] TRANSITION_RATES = [
    [0, 0.0015, 0.08, 0.006, 0.00002],
    [0.004, 0, 0.008, 0.009, 0.00001],
    [0.007, 0.016, 0, 0.02, 0.00006],
    [0.012, 0.036, 0.06, 0, 0.02],
    [0.001, 0.02, 0.03, 0.12, 0],
]
cdef double[MODES] FIRST_PROBABILITIES = [0.15, 0.25, 0.39, 0.14, 0.07]
cdef double[MODES] FIRST_SPEED_MPS = [0.01, 100, 30, 100, 300]
cdef double FAST_MPS = 30  # above this speed, manoeuvres grow with it
cdef double TURNING_MPS = 1  # below this speed an acceleration does not turn with the heading
cdef double LEAST_PROBABILITY = 1e-12

cdef double[N] H = [1, 0, 0, 1, 1]


cdef void discretise(ModeTransitions* step, double dt) noexcept nogil:
    cdef double staying
    cdef int mode, i
    step.dt = dt
    for mode in range(MODES):
        _axis.singer(dt, MEMORY_S[mode], ACCELERATION_MPS2[mode] * ACCELERATION_MPS2[mode], step.F[mode], step.Q[mode])
        staying = 1
        for i in range(MODES):
            staying += dt * TRANSITION_RATES[mode][i]
        staying = 1 / staying
        for i in range(MODES):
            step.switches[mode][i] = staying if i == mode else staying * dt * TRANSITION_RATES[mode][i]
    memset(&step.F[STILL][1], 0, 8 * sizeof(double))


cdef inline void add_spread(ModeFilter* one, double share) noexcept nogil:
    """Adds to the covariance that share of the square of the mean on each axis."""
    cdef double east, north
    cdef int i, j
    for i in range(N):
        east, north = share * one.x[0][i], share * one.x[1][i]
        for j in range(N):
            one.P[i * N + j] += east * one.x[0][j] + north * one.x[1][j]


cdef inline void move(ModeFilter* one, const ModeFilter* by, double sign) noexcept nogil:
    cdef int axis, i
    for axis in range(2):
        for i in range(N):
            one.x[axis][i] += sign * by.x[axis][i]


cdef inline void mix(Hypothesis* hypothesis, const ModeTransitions* step, int axes) noexcept nogil:
    """The IMM's mixing step. Moments are taken about the likeliest mode, so that the squares do not cancel."""
    cdef ModeFilter moments[MODES]
    cdef double before[MODES]
    cdef double weights[MODES]
    cdef double total
    cdef int i, j, likeliest = 0
    cdef size_t entry
    memcpy(moments, hypothesis.filters, sizeof(moments))
    for i in range(MODES):
        before[i] = hypothesis.probabilities[i] + LEAST_PROBABILITY
        likeliest = i if before[i] > before[likeliest] else likeliest
    cdef ModeFilter about = moments[likeliest]
    for i in range(MODES):
        move(&moments[i], &about, -1)
        add_spread(&moments[i], 1.0 / axes)
    for j in range(MODES):
        total = 0
        for i in range(MODES):
            weights[i] = before[i] * step.switches[i][j]
            total += weights[i]
        hypothesis.probabilities[j] = total
        for i in range(MODES):
            weights[i] *= 1 / total
        for entry in range(sizeof(ModeFilter) // sizeof(double)):
            total = 0
            for i in range(MODES):
                total += weights[i] * (<double*> &moments[i])[entry]
            (<double*> &hypothesis.filters[j])[entry] = total
        add_spread(&hypothesis.filters[j], -1.0 / axes)
        move(&hypothesis.filters[j], &about, 1)


cdef inline double squared_speed(const ModeFilter* one) noexcept nogil:
    return one.x[0][VELOCITY] * one.x[0][VELOCITY] + one.x[1][VELOCITY] * one.x[1][VELOCITY]


cdef inline double quarter_turn(const ModeFilter* one, double dt) noexcept nogil:
    """About the tangent of a quarter of the angle through which the heading turns in `dt`."""
    cdef double floor_m2ps2 = TURNING_MPS * TURNING_MPS + 4 * fabs(one.P[VELOCITY * N + VELOCITY])
    cdef double across = one.x[0][VELOCITY] * one.x[1][ACCELERATION] - one.x[1][VELOCITY] * one.x[0][ACCELERATION]
    return across / (squared_speed(one) + floor_m2ps2) * dt / 4


cdef inline void turn(ModeFilter* one, double tangent) noexcept nogil:
    """Turns the acceleration by twice the angle of `tangent`."""
    cdef double east = one.x[0][ACCELERATION], north = one.x[1][ACCELERATION]
    cdef double cosine = (1 - tangent * tangent) / (1 + tangent * tangent), sine = 2 * tangent / (1 + tangent * tangent)
    one.x[0][ACCELERATION] = cosine * east - sine * north
    one.x[1][ACCELERATION] = sine * east + cosine * north


cdef inline void advance(double* x, int stride, const double* F, const double* kept) noexcept nogil:
    """The transition of a state, or of a row or column of P. As a matrix it would be two thirds zeros."""
    x[0] += F[1] * x[stride] + F[2] * x[2 * stride]
    x[stride] = F[4] * x[stride] + F[5] * x[2 * stride]
    x[2 * stride] *= F[8]
    x[3 * stride] *= kept[0]
    x[4 * stride] *= kept[1]


cdef void predict(Hypothesis* hypothesis, const ModeTransitions* step, double scale, int axes) noexcept nogil:
    cdef Colour colour = hypothesis.colour[0]
    cdef double F[9]  # a copy, which the compiler knows that no store can change
    cdef double tangent, noise_scale
    cdef int mode, i, j
    cdef ModeFilter* one
    mix(hypothesis, step, axes)
    for mode in range(MODES):
        one = &hypothesis.filters[mode]
        memcpy(F, step.F[mode], sizeof(F))
        noise_scale = max(1.0, squared_speed(one) * (1 / (FAST_MPS * FAST_MPS))) if mode > CRUISING else 1
        tangent = quarter_turn(one, min(step.dt, MEMORY_S[mode]))
        turn(one, tangent)
        for i in range(2):
            advance(one.x[i], 1, F, colour.kept)
        turn(one, tangent)
        for i in range(N):
            advance(&one.P[i], N, F, colour.kept)
        for i in range(N):
            advance(&one.P[i * N], 1, F, colour.kept)
        for i in range(3):
            for j in range(3):
                one.P[i * N + j] += noise_scale * step.Q[mode][i * 3 + j]
        for i in range(2):
            one.P[(WANDER + i) * (N + 1)] += scale * hypothesis.variance * colour.wander[i] * (1 - colour.kept[i] ** 2)


cdef inline double expected(const double* x) noexcept nogil:
    """H x: the fix that a state gives."""
    return x[POSITION] + x[WANDER] + x[WANDER + 1]


cdef double log_likelihood(const Hypothesis* hypothesis, const double* fix, double scale, int axes,
                           double* probabilities) noexcept nogil:
    """The log density of a fix, and each mode's posterior probability."""
    cdef double white = scale * hypothesis.variance * hypothesis.colour.white
    cdef double variances[MODES]
    cdef double exponents[MODES]
    cdef double east, north, nearest = INFINITY, total = 0
    cdef const double* P
    cdef int i
    for i in range(MODES):
        P = &hypothesis.filters[i].P[0]
        variances[i] = 2 * (fabs(expected(P) + expected(P + WANDER * N) + expected(P + (WANDER + 1) * N)) + white)
        east, north = fix[0] - expected(hypothesis.filters[i].x[0]), fix[1] - expected(hypothesis.filters[i].x[1])
        exponents[i] = (east * east + north * north) / variances[i]
        nearest = min(nearest, exponents[i])
    for i in range(MODES):
        probabilities[i] = hypothesis.probabilities[i] * exp(nearest - exponents[i])
        probabilities[i] /= M_PI * variances[i] if axes == 2 else sqrt(M_PI * variances[i])
        total += probabilities[i]
    for i in range(MODES):
        probabilities[i] /= total
    return log(total) - nearest


cdef void correct(ModeFilter* one, const double* fix, double white) noexcept nogil:
    cdef double gain[N]
    cdef double residual
    cdef int axis, i
    _ekf.update_covariance(N, one.P, H, white, gain)
    for axis in range(2):
        residual = fix[axis] - expected(one.x[axis])
        for i in range(N):
            one.x[axis][i] += gain[i] * residual


cdef double update(Hypothesis* hypothesis, const double* fix, double scale, int axes) noexcept nogil:
    """Uses a fix, and returns its log density."""
    cdef double log_density = log_likelihood(hypothesis, fix, scale, axes, hypothesis.probabilities)
    cdef int mode
    for mode in range(MODES):
        correct(&hypothesis.filters[mode], fix, scale * hypothesis.variance * hypothesis.colour.white)
    return log_density


cdef void reset_wander(const Hypothesis* hypothesis, ModeFilter* one, double scale) noexcept nogil:
    cdef int i, j
    for i in range(WANDER, N):
        one.x[0][i] = one.x[1][i] = 0
        for j in range(N):
            one.P[i * N + j] = one.P[j * N + i] = 0
        one.P[i * N + i] = scale * hypothesis.variance * hypothesis.colour.wander[i - WANDER]


cdef void initiate(Hypothesis* hypothesis, const double* fix, double scale) noexcept nogil:
    cdef int mode
    cdef ModeFilter* one
    for mode in range(MODES):
        one = &hypothesis.filters[mode]
        memset(one, 0, sizeof(ModeFilter))
        reset_wander(hypothesis, one, scale)
        one.x[0][POSITION], one.x[1][POSITION] = fix[0], fix[1]
        one.P[POSITION * (N + 1)] = 1e6 * scale * hypothesis.variance  # as good as unknown
        one.P[VELOCITY * (N + 1)] = FIRST_SPEED_MPS[mode] * FIRST_SPEED_MPS[mode]
        one.P[ACCELERATION * (N + 1)] = ACCELERATION_MPS2[mode] * ACCELERATION_MPS2[mode]
        correct(one, fix, scale * hypothesis.variance * hypothesis.colour.white)
        hypothesis.probabilities[mode] = FIRST_PROBABILITIES[mode]


cdef void copy_motion(Hypothesis* hypothesis, const Hypothesis* other, double scale) noexcept nogil:
    """Takes over another's motion, but not its noise."""
    cdef int mode
    for mode in range(MODES):
        hypothesis.probabilities[mode] = other.probabilities[mode]
        hypothesis.filters[mode] = other.filters[mode]
        reset_wander(hypothesis, &hypothesis.filters[mode], scale)
