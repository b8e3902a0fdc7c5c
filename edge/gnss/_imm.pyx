"""An IMM (Blom and Bar-Shalom, 1988) that mixes several kinds of motion, under one colour and size of noise."""

from libc.math cimport INFINITY, M_PI, exp, fabs, log, sqrt
from libc.string cimport memset

from noctule.edge.estimation cimport _axis, _ekf

cdef enum:
    STILL, CRUISING

# Still, cruising, in a steady manoeuvre, and manoeuvring gently, briskly and violently: Singer models.
cdef double[MOTIONS] ACCELERATION_MPS2 = [0.002, 0.045, 0.45, 0.5, 2.6, 18.0]
cdef double[MOTIONS] MEMORY_S = [0.1, 0.3, 40.0, 2.8, 5.5, 2.7]
# Changes a second, from the row's motion to the column's.
cdef double[MOTIONS][MOTIONS] CHANGES = [
    [0, 0.0015, 0, 0.08, 0.006, 0.00002],
    [0.004, 0, 0, 0.008, 0.009, 0.00001],
    [0.002, 0.07, 0, 0.03, 0.027, 0.00002],
    [0.007, 0.016, 0.043, 0, 0.02, 0.00006],
    [0.012, 0.036, 0.085, 0.06, 0, 0.004],
    [0.001, 0.02, 0.017, 0.03, 0.12, 0],
]
cdef double[MOTIONS] HABIT_PULL = [1.3, 2, 2.3, 2.7, 5.6, 160]  # how much faster a change is, into a constant habit
cdef double HABIT_S = 45
cdef double[MOTIONS] FIRST_ODDS = [0.15, 0.2, 0.1, 0.34, 0.14, 0.07]
cdef double[MOTIONS] FIRST_SPEED_MPS = [0.01, 100, 100, 30, 100, 300]
cdef double FAST_MPS = 30  # above this speed, manoeuvres grow with it
cdef double LEAST_ODDS = 1e-12
cdef double TURNING_MPS = 1  # below this speed an acceleration does not turn with the heading

cdef double[N] H = [1, 0, 0, 1, 1]


cdef void plan(Step* step, double dt) noexcept nogil:
    cdef int i
    step.dt = dt
    for i in range(MOTIONS):
        _axis.singer(dt, MEMORY_S[i], ACCELERATION_MPS2[i] * ACCELERATION_MPS2[i], step.F[i], step.Q[i])
    memset(&step.F[STILL][1], 0, 8 * sizeof(double))


cdef inline void to_moments(const Filter* one, const Filter* about, int axes, Moments* moments) noexcept nogil:
    cdef int i, j
    for i in range(N):
        moments.mean[0][i] = one.x[0][i] - about.x[0][i]
        moments.mean[1][i] = one.x[1][i] - about.x[1][i]
    for i in range(N):
        for j in range(N):
            moments.square[i * N + j] = one.P[i * N + j] + spread(moments, i, j) / axes


cdef void from_moments(const Moments* moments, const Filter* about, int axes, Filter* one) noexcept nogil:
    cdef int i, j
    for i in range(N):
        one.x[0][i] = about.x[0][i] + moments.mean[0][i]
        one.x[1][i] = about.x[1][i] + moments.mean[1][i]
        for j in range(N):
            one.P[i * N + j] = moments.square[i * N + j] - spread(moments, i, j) / axes


cdef inline double spread(const Moments* moments, int i, int j) noexcept nogil:
    return moments.mean[0][i] * moments.mean[0][j] + moments.mean[1][i] * moments.mean[1][j]


cdef inline void add_moments(Moments* total, const Moments* part, double weight) noexcept nogil:
    cdef size_t i
    for i in range(sizeof(Moments) // sizeof(double)):
        (<double*> total)[i] += weight * (<const double*> part)[i]


cdef void add_filters(Moments* total, const Hypothesis* hypothesis, double weight, const Filter* about,
                      int axes) noexcept nogil:
    cdef Moments part
    cdef int motion
    for motion in range(MOTIONS):
        to_moments(&hypothesis.filters[motion], about, axes, &part)
        add_moments(total, &part, weight * hypothesis.odds[motion])


cdef const Filter* likeliest(const Hypothesis* hypothesis) noexcept nogil:
    cdef int i, best = 0
    for i in range(MOTIONS):
        if hypothesis.odds[i] > hypothesis.odds[best]:
            best = i
    return &hypothesis.filters[best]


cdef void find_flows(Hypothesis* hypothesis, double dt, double[MOTIONS][MOTIONS] flows) noexcept nogil:
    """The odds of being in the row's motion now and in the column's after `dt`. A target returns to its habits."""
    cdef double leaving, odds
    cdef int i, j
    for i in range(MOTIONS):
        hypothesis.habits[i] += (hypothesis.odds[i] - hypothesis.habits[i]) * dt / (dt + HABIT_S)
    for i in range(MOTIONS):
        leaving = 0
        for j in range(MOTIONS):
            flows[i][j] = dt * CHANGES[i][j] * (1 + HABIT_PULL[j] * hypothesis.habits[j])
            leaving += flows[i][j]
        flows[i][i] = 1
        odds = (hypothesis.odds[i] + LEAST_ODDS) / (1 + leaving)
        for j in range(MOTIONS):
            flows[i][j] *= odds


cdef void mix(Hypothesis* hypothesis, const Step* step, int axes) noexcept nogil:
    """Starts each motion's filter from all those that may have come before it."""
    cdef Filter about = likeliest(hypothesis)[0]
    cdef Moments parts[MOTIONS]
    cdef Moments total
    cdef double flows[MOTIONS][MOTIONS]
    cdef int i, j
    find_flows(hypothesis, step.dt, flows)
    for i in range(MOTIONS):
        to_moments(&hypothesis.filters[i], &about, axes, &parts[i])
    for j in range(MOTIONS):
        memset(&total, 0, sizeof(Moments))
        hypothesis.odds[j] = 0
        for i in range(MOTIONS):
            hypothesis.odds[j] += flows[i][j]
        for i in range(MOTIONS):
            add_moments(&total, &parts[i], flows[i][j] / hypothesis.odds[j])
        from_moments(&total, &about, axes, &hypothesis.filters[j])


cdef inline double squared_speed(const Filter* one) noexcept nogil:
    return one.x[0][VELOCITY] * one.x[0][VELOCITY] + one.x[1][VELOCITY] * one.x[1][VELOCITY]


cdef inline double half_turn(const Filter* one, double dt) noexcept nogil:
    """About the tangent of a quarter of the angle through which the heading turns in `dt`."""
    cdef double doubt = TURNING_MPS * TURNING_MPS + 4 * fabs(one.P[VELOCITY * N + VELOCITY])
    cdef double across = one.x[0][VELOCITY] * one.x[1][ACCELERATION] - one.x[1][VELOCITY] * one.x[0][ACCELERATION]
    return across / (squared_speed(one) + doubt) * dt / 4


cdef inline void turn(Filter* one, double tangent) noexcept nogil:
    """Turns the acceleration by twice the angle of `tangent`."""
    cdef double east = one.x[0][ACCELERATION], north = one.x[1][ACCELERATION]
    cdef double cosine = (1 - tangent * tangent) / (1 + tangent * tangent), sine = 2 * tangent / (1 + tangent * tangent)
    one.x[0][ACCELERATION] = cosine * east - sine * north
    one.x[1][ACCELERATION] = sine * east + cosine * north


cdef void advance(Hypothesis* hypothesis, const Step* step, double scale) noexcept nogil:
    cdef double F[N * N]
    cdef double Q[N * N]
    cdef double before[2][N]
    cdef double tangent, kept, agility
    cdef int motion, i, j
    cdef Filter* one
    memset(F, 0, sizeof(F))
    memset(Q, 0, sizeof(Q))
    for i in range(2):
        kept = F[(WANDER + i) * (N + 1)] = exp(-step.dt / hypothesis.colour.wander_s[i])
        Q[(WANDER + i) * (N + 1)] = scale * hypothesis.variance * hypothesis.colour.wander[i] * (1 - kept * kept)
    for motion in range(MOTIONS):
        one = &hypothesis.filters[motion]
        agility = max(1.0, squared_speed(one) / (FAST_MPS * FAST_MPS)) if motion > CRUISING else 1
        for i in range(3):
            for j in range(3):
                F[i * N + j], Q[i * N + j] = step.F[motion][i * 3 + j], agility * step.Q[motion][i * 3 + j]
        tangent = half_turn(one, min(step.dt, MEMORY_S[motion]))
        turn(one, tangent)
        before = one.x
        for i in range(2):
            _ekf.multiply(N, N, 1, F, before[i], one.x[i])
        turn(one, tangent)
        _ekf.propagate(N, one.P, F, Q)


cdef void predict(Hypothesis* hypothesis, const Step* step, double scale, int axes) noexcept nogil:
    mix(hypothesis, step, axes)
    advance(hypothesis, step, scale)


cdef inline double expected(const double* x) noexcept nogil:
    """H x: the fix that a state gives."""
    return x[POSITION] + x[WANDER] + x[WANDER + 1]


cdef double weigh(const Hypothesis* hypothesis, const double* fix, double scale, int axes, double* odds) noexcept nogil:
    """The log density of a fix, and each motion's odds after it."""
    cdef double white = scale * hypothesis.variance * hypothesis.colour.white
    cdef double variances[MOTIONS]
    cdef double misfits[MOTIONS]
    cdef double east, north, nearest = INFINITY, total = 0
    cdef const double* P
    cdef int i
    for i in range(MOTIONS):
        P = &hypothesis.filters[i].P[0]
        variances[i] = 2 * (fabs(expected(P) + expected(P + WANDER * N) + expected(P + (WANDER + 1) * N)) + white)
        east, north = fix[0] - expected(hypothesis.filters[i].x[0]), fix[1] - expected(hypothesis.filters[i].x[1])
        misfits[i] = (east * east + north * north) / variances[i]
        nearest = min(nearest, misfits[i])
    for i in range(MOTIONS):
        odds[i] = hypothesis.odds[i] * exp(nearest - misfits[i])
        odds[i] /= M_PI * variances[i] if axes == 2 else sqrt(M_PI * variances[i])
        total += odds[i]
    for i in range(MOTIONS):
        odds[i] /= total
    return log(total) - nearest


cdef void correct(Filter* one, const double* fix, double white) noexcept nogil:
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
    cdef double log_density = weigh(hypothesis, fix, scale, axes, hypothesis.odds)
    cdef int motion
    for motion in range(MOTIONS):
        correct(&hypothesis.filters[motion], fix, scale * hypothesis.variance * hypothesis.colour.white)
    return log_density


cdef void reset_wander(const Hypothesis* hypothesis, Filter* one, double scale) noexcept nogil:
    cdef int i, j
    for i in range(WANDER, N):
        one.x[0][i] = one.x[1][i] = 0
        for j in range(N):
            one.P[i * N + j] = one.P[j * N + i] = 0
        one.P[i * N + i] = scale * hypothesis.variance * hypothesis.colour.wander[i - WANDER]


cdef void begin(Hypothesis* hypothesis, const double* fix, double scale) noexcept nogil:
    cdef int motion
    cdef Filter* one
    for motion in range(MOTIONS):
        one = &hypothesis.filters[motion]
        memset(one, 0, sizeof(Filter))
        reset_wander(hypothesis, one, scale)
        one.x[0][POSITION], one.x[1][POSITION] = fix[0], fix[1]
        one.P[POSITION * (N + 1)] = 1e6 * scale * hypothesis.variance  # as good as unknown
        one.P[VELOCITY * (N + 1)] = FIRST_SPEED_MPS[motion] * FIRST_SPEED_MPS[motion]
        one.P[ACCELERATION * (N + 1)] = ACCELERATION_MPS2[motion] * ACCELERATION_MPS2[motion]
        correct(one, fix, scale * hypothesis.variance * hypothesis.colour.white)
        hypothesis.odds[motion] = hypothesis.habits[motion] = FIRST_ODDS[motion]


cdef void adopt(Hypothesis* hypothesis, const Hypothesis* other, double scale) noexcept nogil:
    """Takes over another's motion, but not its noise."""
    cdef int motion
    for motion in range(MOTIONS):
        hypothesis.odds[motion], hypothesis.habits[motion] = other.odds[motion], other.habits[motion]
        hypothesis.filters[motion] = other.filters[motion]
        reset_wander(hypothesis, &hypothesis.filters[motion], scale)
