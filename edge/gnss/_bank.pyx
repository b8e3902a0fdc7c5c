"""Kalman filters that learn a receiver's noise while they follow its motion.

A hypothesis is one colour and size of noise. Under each, an IMM (Blom and Bar-Shalom, 1988) mixes several kinds of
motion. Most hypotheses sleep; they are woken in turn, and stay awake while they explain the fixes.
The state of an axis is position, velocity, acceleration and two Gauss-Markov errors. The axes share one covariance.
Vectors are complex: east + i north, or the height alone.
"""

from libc.math cimport INFINITY, M_PI, exp, fabs, log, pow, sqrt
from libc.string cimport memset

from noctule.edge.tracking cimport _axis, _ekf

cdef enum:
    POSITION, VELOCITY, ACCELERATION, WANDER
    N = 5
    MOTIONS = 6
    STILL = 0
    CRUISING = 1
    LEVELS = 15  # of the noise's size, each twice the last
    MAX_COLOURS = 5
    WAKING_STRIDE = 7  # shares no factor with the number of hypotheses, so that each has its turn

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

cdef double LEAST_NOISE_M = 0.002
cdef double FORGETTING = 0.99  # of the evidence for a hypothesis, at each fix
cdef double EXCESS_COST = 0.024  # at each fix, for each factor of e by which a variance exceeds the expected
cdef double WAKING_LOG_ODDS = -9  # against the best hypothesis
cdef double SLEEPING_LOG_ODDS = -16
cdef double FIRST_LOG_ODDS_A_LEVEL = -0.8  # until the fixes show noise, they are believed

cdef double[N] H = [1, 0, 0, 1, 1]


cdef struct Filter:
    double x[2][N]
    double P[N * N]


cdef struct Colour:
    double white  # shares of the variance
    double wander[2]
    double wander_s[2]


cdef struct Hypothesis:
    bint awake
    double log_odds
    double variance  # at an HDOP of 1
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


cdef inline void from_moments(const Moments* moments, const Filter* about, int axes, Filter* one) noexcept nogil:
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


cdef inline int likeliest(const Hypothesis* hypothesis) noexcept nogil:
    cdef int i, best = 0
    for i in range(MOTIONS):
        if hypothesis.odds[i] > hypothesis.odds[best]:
            best = i
    return best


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
    cdef Filter about = hypothesis.filters[likeliest(hypothesis)]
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


cdef inline double expected(const double* x) noexcept nogil:
    return x[POSITION] + x[WANDER] + x[WANDER + 1]


cdef double weigh(const Hypothesis* hypothesis, const double* fix, double scale, int axes, double* odds) noexcept nogil:
    """The log density of a fix, and each motion's odds after it."""
    cdef double white = scale * hypothesis.variance * hypothesis.colour.white
    cdef double variances[MOTIONS]
    cdef double east, north, nearest = INFINITY, total = 0
    cdef int i
    for i in range(MOTIONS):
        _ekf.transform(1, N, H, hypothesis.filters[i].P, NULL, &variances[i])
        variances[i] = 2 * (fabs(variances[i]) + white)
        east, north = fix[0] - expected(hypothesis.filters[i].x[0]), fix[1] - expected(hypothesis.filters[i].x[1])
        odds[i] = (east * east + north * north) / variances[i]
        nearest = min(nearest, odds[i])
    for i in range(MOTIONS):
        odds[i] = hypothesis.odds[i] * exp(nearest - odds[i])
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


cdef class Bank:
    """The attributes hold the latest mean over all hypotheses. Variances are those of one axis."""

    cdef readonly double complex position, velocity, acceleration, wander, slow_wander
    cdef readonly double position_variance, cross_covariance, velocity_variance, noise_variance, white_variance
    cdef Colour colours[MAX_COLOURS]
    cdef Hypothesis hypotheses[MAX_COLOURS * LEVELS]
    cdef Step step
    cdef int axes, count, best, next_woken
    cdef double scale  # the square of the HDOP

    def __cinit__(self, int axes, colours):
        """`colours` holds (white share, wander shares, wander times in s); the shares are of the variance."""
        if axes not in (1, 2) or not 0 < len(colours) <= MAX_COLOURS:
            raise ValueError(f"a bank has 1 or 2 axes, and 1 to {MAX_COLOURS} colours")
        self.axes, self.count = axes, len(colours) * LEVELS
        for index, (white, wander, wander_s) in enumerate(colours):
            self.colours[index] = {"white": white, "wander": wander, "wander_s": wander_s}
        for index in range(self.count):
            self.hypotheses[index].colour = &self.colours[index // LEVELS]
            self.hypotheses[index].variance = LEAST_NOISE_M * LEAST_NOISE_M * pow(4, index % LEVELS)

    def start(self, double complex fix, double hdop):
        """Forgets all that came before this fix."""
        cdef double[2] z = [fix.real, fix.imag]
        cdef int i
        self.scale = hdop * hdop
        for i in range(self.count):
            self.hypotheses[i].awake = True
            self.hypotheses[i].log_odds = FIRST_LOG_ODDS_A_LEVEL * (i % LEVELS)
            begin(&self.hypotheses[i], z, self.scale)
        self.summarise()

    def predict(self, double dt, double hdop):
        """Moves on to a fix `dt` seconds after the last."""
        cdef int i
        self.scale = hdop * hdop
        with nogil:
            if dt != self.step.dt:
                plan(&self.step, dt)
            self.wake_one()
            for i in range(self.count):
                if self.hypotheses[i].awake:
                    mix(&self.hypotheses[i], &self.step, self.axes)
                    advance(&self.hypotheses[i], &self.step, self.scale)
            self.summarise()

    def log_density(self, double complex fix):
        """How well the prediction explains a fix, under the hypothesis that does so best for its odds."""
        cdef double[2] z = [fix.real, fix.imag]
        cdef double odds[MOTIONS]
        cdef double density, found = -INFINITY
        cdef int i
        for i in range(self.count):
            if self.hypotheses[i].awake:
                density = weigh(&self.hypotheses[i], z, self.scale, self.axes, odds)
                found = max(found, self.hypotheses[i].log_odds + density)
        return found

    def update(self, double complex fix, double error_m):
        """Uses a fix whose whole error is expected to be `error_m`."""
        cdef double[2] z = [fix.real, fix.imag]
        cdef double odds[MOTIONS]
        cdef int i, motion
        cdef Hypothesis* each
        with nogil:
            for i in range(self.count):
                each = &self.hypotheses[i]
                if each.awake:
                    each.log_odds = FORGETTING * each.log_odds + weigh(each, z, self.scale, self.axes, odds)
                    each.log_odds -= EXCESS_COST * max(0.0, log(self.scale * each.variance / (error_m * error_m)))
                    each.odds = odds
                    for motion in range(MOTIONS):
                        correct(&each.filters[motion], z, self.scale * each.variance * each.colour.white)
            self.summarise()

    def shift(self, double complex offset, double variance):
        """Moves the position by an offset that is known to within `variance`."""
        cdef int i, motion
        cdef Filter* one
        for i in range(self.count):
            for motion in range(MOTIONS):
                one = &self.hypotheses[i].filters[motion]
                one.x[0][POSITION] += offset.real
                one.x[1][POSITION] += offset.imag
                one.P[POSITION * (N + 1)] += variance
        self.summarise()

    cdef void wake_one(self) noexcept nogil:
        """Gives the next hypothesis in turn the best one's motion."""
        cdef Hypothesis* woken = &self.hypotheses[self.next_woken]
        cdef int motion
        self.next_woken = (self.next_woken + WAKING_STRIDE) % self.count
        if not woken.awake:
            woken.awake, woken.log_odds = True, WAKING_LOG_ODDS
            woken.odds, woken.habits = self.hypotheses[self.best].odds, self.hypotheses[self.best].habits
            for motion in range(MOTIONS):
                woken.filters[motion] = self.hypotheses[self.best].filters[motion]
                reset_wander(woken, &woken.filters[motion], self.scale)

    cdef double rank(self) noexcept nogil:
        """Measures all odds against the best, and puts the hopeless to sleep. Returns the sum of the odds."""
        cdef double highest = -INFINITY, total = 0
        cdef int i
        cdef Hypothesis* each
        for i in range(self.count):
            if self.hypotheses[i].awake and self.hypotheses[i].log_odds > highest:
                highest, self.best = self.hypotheses[i].log_odds, i
        for i in range(self.count):
            each = &self.hypotheses[i]
            if each.awake:
                each.log_odds -= highest
                each.awake = each.log_odds > SLEEPING_LOG_ODDS
                total += exp(each.log_odds) if each.awake else 0
        return total

    cdef void summarise(self) noexcept nogil:
        cdef double total_odds = self.rank(), weight
        cdef const Filter* about = &self.hypotheses[self.best].filters[likeliest(&self.hypotheses[self.best])]
        cdef Moments part, total
        cdef Filter mean
        cdef Hypothesis* each
        cdef int i, motion
        memset(&total, 0, sizeof(Moments))
        self.noise_variance = self.white_variance = 0
        for i in range(self.count):
            each = &self.hypotheses[i]
            if each.awake:
                weight = exp(each.log_odds) / total_odds
                self.noise_variance += weight * self.scale * each.variance
                self.white_variance += weight * self.scale * each.variance * each.colour.white
                for motion in range(MOTIONS):
                    to_moments(&each.filters[motion], about, self.axes, &part)
                    add_moments(&total, &part, weight * each.odds[motion])
        from_moments(&total, about, self.axes, &mean)
        self.position = vector(&mean, POSITION)
        self.velocity = vector(&mean, VELOCITY)
        self.acceleration = vector(&mean, ACCELERATION)
        self.slow_wander = vector(&mean, WANDER + 1)
        self.wander = vector(&mean, WANDER) + self.slow_wander
        self.position_variance = fabs(mean.P[POSITION * (N + 1)])
        self.cross_covariance = mean.P[POSITION * N + VELOCITY]
        self.velocity_variance = fabs(mean.P[VELOCITY * (N + 1)])


cdef inline double complex vector(const Filter* one, int entry) noexcept nogil:
    return one.x[0][entry] + 1j * one.x[1][entry]
