"""An IMM (Blom and Bar-Shalom, 1988) that mixes several kinds of motion, under one colour and size of noise."""

from libc.math cimport INFINITY, M_PI, exp, fabs, log, sqrt
from libc.string cimport memset

from noctule.edge.estimation cimport _axis, _ekf

cdef enum:
    STILL, CRUISING

# Still, cruising, in a steady manoeuvre, and manoeuvring gently, briskly and violently: Singer models.
cdef double[MODES] ACCELERATION_MPS2 = [0.002, 0.045, 0.45, 0.5, 2.6, 18.0]
cdef double[MODES] MEMORY_S = [0.1, 0.3, 40.0, 2.8, 5.5, 2.7]
# Switches a second, from the row's mode to the column's.
cdef double[MODES][MODES] TRANSITION_RATES = [
    [0, 0.0015, 0, 0.08, 0.006, 0.00002],
    [0.004, 0, 0, 0.008, 0.009, 0.00001],
    [0.002, 0.07, 0, 0.03, 0.027, 0.00002],
    [0.007, 0.016, 0.043, 0, 0.02, 0.00006],
    [0.012, 0.036, 0.085, 0.06, 0, 0.004],
    [0.001, 0.02, 0.017, 0.03, 0.12, 0],
]
cdef double[MODES] PRIOR_GAIN = [1.3, 2, 2.3, 2.7, 5.6, 160]  # how much a mode's prior speeds up switches into it
cdef double PRIOR_MEMORY_S = 45
cdef double[MODES] FIRST_PROBABILITIES = [0.15, 0.2, 0.1, 0.34, 0.14, 0.07]
cdef double[MODES] FIRST_SPEED_MPS = [0.01, 100, 100, 30, 100, 300]
cdef double FAST_MPS = 30  # above this speed, manoeuvres grow with it
cdef double LEAST_PROBABILITY = 1e-12
cdef double TURNING_MPS = 1  # below this speed an acceleration does not turn with the heading

cdef double[N] H = [1, 0, 0, 1, 1]


cdef void discretise(ModeTransitions* step, double dt) noexcept nogil:
    cdef int i
    step.dt = dt
    for i in range(MODES):
        _axis.singer(dt, MEMORY_S[i], ACCELERATION_MPS2[i] * ACCELERATION_MPS2[i], step.F[i], step.Q[i])
    memset(&step.F[STILL][1], 0, 8 * sizeof(double))


cdef inline void to_moments(const ModeFilter* one, const ModeFilter* about, int axes,
                            MixtureMoments* moments) noexcept nogil:
    cdef int i, j
    for i in range(N):
        moments.mean[0][i] = one.x[0][i] - about.x[0][i]
        moments.mean[1][i] = one.x[1][i] - about.x[1][i]
    for i in range(N):
        for j in range(N):
            moments.square[i * N + j] = one.P[i * N + j] + spread(moments, i, j) / axes


cdef void from_moments(const MixtureMoments* moments, const ModeFilter* about, int axes,
                       ModeFilter* one) noexcept nogil:
    cdef int i, j
    for i in range(N):
        one.x[0][i] = about.x[0][i] + moments.mean[0][i]
        one.x[1][i] = about.x[1][i] + moments.mean[1][i]
        for j in range(N):
            one.P[i * N + j] = moments.square[i * N + j] - spread(moments, i, j) / axes


cdef inline double spread(const MixtureMoments* moments, int i, int j) noexcept nogil:
    return moments.mean[0][i] * moments.mean[0][j] + moments.mean[1][i] * moments.mean[1][j]


cdef inline void add_moments(MixtureMoments* total, const MixtureMoments* part, double weight) noexcept nogil:
    cdef size_t i
    for i in range(sizeof(MixtureMoments) // sizeof(double)):
        (<double*> total)[i] += weight * (<const double*> part)[i]


cdef void add_filters(MixtureMoments* total, const Hypothesis* hypothesis, double weight, const ModeFilter* about,
                      int axes) noexcept nogil:
    cdef MixtureMoments part
    cdef int mode
    for mode in range(MODES):
        to_moments(&hypothesis.filters[mode], about, axes, &part)
        add_moments(total, &part, weight * hypothesis.probabilities[mode])


cdef const ModeFilter* likeliest(const Hypothesis* hypothesis) noexcept nogil:
    cdef int i, best = 0
    for i in range(MODES):
        if hypothesis.probabilities[i] > hypothesis.probabilities[best]:
            best = i
    return &hypothesis.filters[best]


cdef void joint_probabilities(Hypothesis* hypothesis, double dt, double[MODES][MODES] joint) noexcept nogil:
    """The probability of the row's mode now and the column's after `dt`. Recently used modes are favoured."""
    cdef double* priors = hypothesis.mode_priors
    cdef double leaving, probability
    cdef int i, j
    for i in range(MODES):
        priors[i] += (hypothesis.probabilities[i] - priors[i]) * dt / (dt + PRIOR_MEMORY_S)
    for i in range(MODES):
        leaving = 0
        for j in range(MODES):
            joint[i][j] = dt * TRANSITION_RATES[i][j] * (1 + PRIOR_GAIN[j] * priors[j])
            leaving += joint[i][j]
        joint[i][i] = 1
        probability = (hypothesis.probabilities[i] + LEAST_PROBABILITY) / (1 + leaving)
        for j in range(MODES):
            joint[i][j] *= probability


cdef void mix(Hypothesis* hypothesis, const ModeTransitions* step, int axes) noexcept nogil:
    """The IMM's mixing step."""
    cdef ModeFilter about = likeliest(hypothesis)[0]
    cdef MixtureMoments parts[MODES]
    cdef MixtureMoments total
    cdef double joint[MODES][MODES]
    cdef int i, j
    joint_probabilities(hypothesis, step.dt, joint)
    for i in range(MODES):
        to_moments(&hypothesis.filters[i], &about, axes, &parts[i])
    for j in range(MODES):
        memset(&total, 0, sizeof(MixtureMoments))
        hypothesis.probabilities[j] = 0
        for i in range(MODES):
            hypothesis.probabilities[j] += joint[i][j]
        for i in range(MODES):
            add_moments(&total, &parts[i], joint[i][j] / hypothesis.probabilities[j])
        from_moments(&total, &about, axes, &hypothesis.filters[j])


cdef inline double squared_speed(const ModeFilter* one) noexcept nogil:
    return one.x[0][VELOCITY] * one.x[0][VELOCITY] + one.x[1][VELOCITY] * one.x[1][VELOCITY]


cdef inline double half_turn(const ModeFilter* one, double dt) noexcept nogil:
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


cdef void advance(Hypothesis* hypothesis, const ModeTransitions* step, double scale) noexcept nogil:
    cdef double F[N * N]
    cdef double Q[N * N]
    cdef double before[2][N]
    cdef double tangent, kept, noise_scale
    cdef int mode, i, j
    cdef ModeFilter* one
    memset(F, 0, sizeof(F))
    memset(Q, 0, sizeof(Q))
    for i in range(2):
        kept = F[(WANDER + i) * (N + 1)] = exp(-step.dt / hypothesis.colour.wander_s[i])
        Q[(WANDER + i) * (N + 1)] = scale * hypothesis.variance * hypothesis.colour.wander[i] * (1 - kept * kept)
    for mode in range(MODES):
        one = &hypothesis.filters[mode]
        noise_scale = max(1.0, squared_speed(one) / (FAST_MPS * FAST_MPS)) if mode > CRUISING else 1
        for i in range(3):
            for j in range(3):
                F[i * N + j], Q[i * N + j] = step.F[mode][i * 3 + j], noise_scale * step.Q[mode][i * 3 + j]
        tangent = half_turn(one, min(step.dt, MEMORY_S[mode]))
        turn(one, tangent)
        before = one.x
        for i in range(2):
            _ekf.multiply(N, N, 1, F, before[i], one.x[i])
        turn(one, tangent)
        _ekf.propagate(N, one.P, F, Q)


cdef void predict(Hypothesis* hypothesis, const ModeTransitions* step, double scale, int axes) noexcept nogil:
    mix(hypothesis, step, axes)
    advance(hypothesis, step, scale)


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
        hypothesis.probabilities[mode] = hypothesis.mode_priors[mode] = FIRST_PROBABILITIES[mode]


cdef void copy_motion(Hypothesis* hypothesis, const Hypothesis* other, double scale) noexcept nogil:
    """Takes over another's motion, but not its noise."""
    cdef int mode
    for mode in range(MODES):
        hypothesis.probabilities[mode] = other.probabilities[mode]
        hypothesis.mode_priors[mode] = other.mode_priors[mode]
        hypothesis.filters[mode] = other.filters[mode]
        reset_wander(hypothesis, &hypothesis.filters[mode], scale)
